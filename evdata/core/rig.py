"""Cameras that are bolted together."""

import numpy as np
from numpy.typing import ArrayLike

from evdata.core.camera import Camera, Floats
from evdata.core.errors import not_found
from evdata.core.model import Model


class Rig(Model):
    """Cameras by stream name, with their poses."""

    cameras: dict[str, Camera]
    camera_from_rig: dict[str, list[list[float]]]
    """4x4 transforms, in metres."""
    revision: int = 1
    """Counts this rig's calibrations. The earlier ones stay in earlier dataset versions."""

    def __getitem__(self, stream: str) -> Camera:
        return self.cameras[self._known(stream)]

    def __contains__(self, stream: str) -> bool:
        return stream in self.cameras

    def transform(self, source: str, target: str) -> Floats:
        """The 4x4 `target_from_source`."""
        return self._pose(target) @ np.linalg.inv(self._pose(source))

    def warp(self, source: str, target: str, pixels: ArrayLike, distance: float = np.inf) -> Floats:
        """Where `target` sees the points that `source` sees at `pixels`, `distance` metres away."""
        target_from_source = self.transform(source, target)
        rays = self[source].unproject(pixels) @ target_from_source[:3, :3].T
        return self[target].project(rays + target_from_source[:3, 3] / distance)

    def replacing(self, earlier: "Rig | None") -> "Rig":
        """This calibration as the next revision, unless it is the earlier one again."""
        if earlier is None:
            return self
        same = (self.cameras, self.camera_from_rig) == (earlier.cameras, earlier.camera_from_rig)
        return earlier if same else self.model_copy(update={"revision": earlier.revision + 1})

    def _pose(self, stream: str) -> Floats:
        return np.array(self.camera_from_rig[self._known(stream)])

    def _known(self, stream: str) -> str:
        if stream not in self.cameras:
            raise not_found("camera", stream, self.cameras, "the rig")
        return stream
