"""Cameras that are bolted together."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, PositiveFloat

from evdata.core.camera import Camera, Floats
from evdata.core.errors import NotReadyError, not_found
from evdata.core.model import Model


class Rig(Model):
    """Cameras by stream name, with their poses."""

    cameras: dict[str, Camera]
    camera_from_rig: dict[str, list[list[float]]]
    """4x4 transforms, in metres. A camera of which only the lens is known has none."""
    world_from_rig: list[list[float]] | None = None
    """Set by `evdata rig world`, for cameras that stand still."""
    table_m: tuple[PositiveFloat, PositiveFloat] | None = Field(
        None, exclude_if=lambda size: size is None
    )
    """The length and width of the table, where its corners set the world frame."""
    frame: str = ""
    """Names the rig's frame where files of one camera each share it, so that they can be joined."""
    revision: int = 1
    """Counts this rig's calibrations. The earlier ones stay in earlier dataset versions."""

    def __getitem__(self, stream: str) -> Camera:
        return self.cameras[self._known(stream)]

    def __contains__(self, stream: str) -> bool:
        return stream in self.cameras

    def transform(self, source: str, target: str) -> Floats:
        """The 4x4 `target_from_source`."""
        return self._pose(target) @ np.linalg.inv(self._pose(source))

    def world_from(self, stream: str) -> Floats:
        """The 4x4 `world_from_camera`. Without a world frame, the world is the rig's own frame."""
        return np.array(self.world_from_rig or np.eye(4)) @ np.linalg.inv(self._pose(stream))

    def warp(self, source: str, target: str, pixels: ArrayLike, distance: float = np.inf) -> Floats:
        """Where `target` sees the points that `source` sees at `pixels`, `distance` metres away."""
        target_from_source = self.transform(source, target)
        rays = self[source].unproject(pixels) @ target_from_source[:3, :3].T
        return self[target].project(rays + target_from_source[:3, 3] / distance)

    def replacing(self, earlier: "Rig | None") -> "Rig":
        """This calibration as the next revision, unless it is the earlier one again."""
        if earlier is None:
            return self
        same = self.model_dump(exclude={"revision"}) == earlier.model_dump(exclude={"revision"})
        return earlier if same else self.model_copy(update={"revision": earlier.revision + 1})

    def joined(self, other: "Rig") -> "Rig":
        """With the cameras that only `other` has, placed through a camera that both have placed."""
        placed = self if self.camera_from_rig else other
        poses = placed.camera_from_rig
        if self.frame and self.frame == other.frame:
            poses = poses | other.camera_from_rig | poses
        elif link := next(
            (name for name in self.camera_from_rig if name in other.camera_from_rig), ""
        ):
            added = (name for name in other.camera_from_rig if name not in poses)
            poses = poses | {
                n: (other.transform(link, n) @ self._pose(link)).tolist() for n in added
            }
        cameras = self.cameras | other.cameras | self.cameras
        update = {"cameras": cameras, "camera_from_rig": poses, "revision": self.revision}
        return placed.model_copy(update=update)

    def renamed(self, names: Mapping[str, str]) -> "Rig":
        """With only the cameras in `names`, under their new names."""
        cameras = {new: self.cameras[old] for old, new in names.items() if old in self}
        poses = {names[n]: pose for n, pose in self.camera_from_rig.items() if n in names}
        return self.model_copy(update={"cameras": cameras, "camera_from_rig": poses})

    def _pose(self, stream: str) -> Floats:
        if self._known(stream) not in self.camera_from_rig:
            raise NotReadyError(
                f"the rig knows the lens of {stream} but not where it is; run `evdata calibrate` "
                "or `evdata rig import`"
            )
        return np.array(self.camera_from_rig[stream])

    def _known(self, stream: str) -> str:
        if stream not in self.cameras:
            raise not_found("camera", stream, self.cameras, "the rig")
        return stream
