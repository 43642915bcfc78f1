"""Where one camera's boxes lie in another, by the best that the recording knows of the two."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from evdata.core.alignment import Alignment
from evdata.core.boxes import centres, sides
from evdata.core.camera import Floats
from evdata.core.errors import NotReadyError
from evdata.core.labels import Labels
from evdata.core.rig import Rig
from evdata.label.geometry.self_alignment import aligned_by_objects
from evdata.store.recording import Recording

_ALONG_EDGE = np.linspace(0, 1, 9)
_OUTLINE = np.array([point for s in _ALONG_EDGE for point in ((s, 0), (s, 1), (0, s), (1, s))])


class PixelMap(NamedTuple):
    by: Literal["shared pixels", "rig", "alignment"]
    points: Callable[[Floats, Floats], Floats]
    """From (n, k, 2) pixels, and (n,) reciprocals of their distances, to the other's pixels."""
    inputs: tuple[str, ...] = ()

    def boxes(self, edges: Floats, nearness: Floats) -> Floats:
        """Whole outlines are warped, because distortion bends a box's edges past its corners."""
        if self.by == "shared pixels":
            return edges
        outlines = edges[:, None, :2] + _OUTLINE * sides(edges)[:, None]
        points = self.points(outlines - 0.5, nearness) + 0.5
        return np.hstack([np.fmin.reduce(points, axis=1), np.fmax.reduce(points, axis=1)])

    def parallax(self, edges: Floats) -> Floats:
        """(n, 2): how far each box shifts between infinity and one metre."""
        middles, near = centres(edges)[:, None] - 0.5, np.full(len(edges), 0.1)
        return (
            np.nan_to_num(self.points(middles, near) - self.points(middles, 0 * near))[:, 0] / 0.1
        )


def pixel_map(recording: Recording, source: Labels, target: str) -> PixelMap:
    streams = source.stream, target
    if recording.share_pixels(*streams):
        return PixelMap("shared pixels", lambda pixels, nearness: pixels)
    known = recording.known_rig
    if known and all(placed_camera(recording, n) or n in known.camera_from_rig for n in streams):
        first, second = cameras(recording, *streams)
        return PixelMap("rig", lambda *each: _warped(known, first, second, *each), ("rig",))
    if aligned := _by_sync(recording, *streams) or _by_objects(recording, source, target):
        return aligned
    raise NotReadyError(
        f"nothing tells where the pixels of {source.stream} lie in {target} of {recording.name}; "
        "run `evdata calibrate` or `evdata rig import`"
    )


def placed_camera(recording: Recording, stream: str) -> str | None:
    """The rig's camera with this stream's pixels. Aligned depth, for one, has the video's."""
    twins = (name for name in (stream, *recording) if recording.share_pixels(stream, name))
    return next((name for name in twins if recording.is_calibrated(name)), None)


def cameras(recording: Recording, *streams: str) -> list[str]:
    """Each stream's camera in the rig, or an error that says why there is none."""
    rig, names = recording.rig, [placed_camera(recording, name) or name for name in streams]
    for name in names:
        if name not in rig.cameras:
            raise NotReadyError(
                f"the rig of {recording.name} has no calibration of {name}; run `evdata calibrate` "
                "or `evdata rig import`"
            )
        if rig[name].size != recording[name].size:
            raise NotReadyError(
                "{} of {} is {}x{}, but its rig was calibrated at {}x{}; tie it to another with "
                "`evdata rig assign`".format(
                    name, recording.name, *recording[name].size, *rig[name].size
                )
            )
    return names


def _warped(rig: Rig, source: str, target: str, pixels: Floats, nearness: Floats) -> Floats:
    """An outline lies in the plane that faces the source camera, and not on a sphere."""
    target_from_source, rays = rig.transform(source, target), rig[source].unproject(pixels)
    ahead = np.maximum(rays[..., 2:], 0.1)
    weights = nearness[:, None, None] * ahead / np.fmax.reduce(ahead, axis=1, keepdims=True)
    return rig[target].project(
        rays @ target_from_source[:3, :3].T + weights * target_from_source[:3, 3]
    )


def _by_sync(recording: Recording, source: str, target: str) -> PixelMap | None:
    """Sync aligns streams onto one event camera, so the way may lead through that."""
    known = recording.record.alignments
    out, back = known.get(source), known.get(target)
    if (out.onto if out else source) != (back.onto if back else target):
        return None
    steps = [out] if out else []
    if back:
        grid = np.stack(np.meshgrid(*(np.linspace(0, n, 16) for n in recording[target].size)), -1)
        grid = grid.reshape(-1, 2)
        steps.append(Alignment.fit(target, back.warp(grid), grid))

    def points(pixels: Floats, nearness: Floats) -> Floats:
        for step in steps:
            pixels = step.warp(pixels)
        return pixels

    return PixelMap("alignment", points, _would_be_better(source, target))


def _by_objects(recording: Recording, source: Labels, target: str) -> PixelMap | None:
    if target not in recording.names("events"):
        return None
    inputs = _would_be_better(source.stream, target)
    if not len(source.boxes):
        return PixelMap("alignment", lambda pixels, nearness: pixels, inputs)
    if (affine := aligned_by_objects(source.boxes, recording.events(target))) is None:
        return None
    return PixelMap("alignment", lambda pixels, _: pixels @ affine[:, :2].T + affine[:, 2], inputs)


def _would_be_better(*streams: str) -> tuple[str, ...]:
    """Entries that make the labels stale when they change, and also when they first appear."""
    return ("rig", *(f"alignments/{name}" for name in streams))
