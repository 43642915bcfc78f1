"""How far away each box's object is, by a depth camera."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evdata.core import progress
from evdata.core.boxes import OUTWARD, centres, clip, corners, sides
from evdata.core.camera import Floats
from evdata.core.samples import Rows
from evdata.label.depth import measured_depths, seen_from
from evdata.label.geometry.mapping import placed_camera
from evdata.store.recording import Recording

_IN_FRONT = 0.9
_MIN_OBJECT_SHARE, _MIN_FLAT_SHARE = 0.04, 0.5
_SURROUND_SIZES = 0.3


class Distances(NamedTuple):
    nearness: Floats
    """One over metres, or NaN."""
    stands_out: NDArray[np.bool_]
    """If not, the depth may be that of what lies behind a thing too thin for the camera."""
    inputs: tuple[str, ...] = ()


def from_depth(recording: Recording, boxes: Rows, stream: str) -> Distances:
    """Of boxes on a calibrated stream, by the first depth stream that is synced and placed."""
    nearness, stands_out = np.full(len(boxes), np.nan), np.zeros(len(boxes), bool)
    name = next((n for n in measured_depths(recording) if _is_usable(recording, n, stream)), None)
    if name is None:
        # Depth that arrives or is synced later makes the labels stale.
        devices = (recording.record.streams[n].device for n in measured_depths(recording))
        return Distances(nearness, stands_out, ("streams/depth", *(f"clocks/{d}" for d in devices)))
    depth, seen = recording.depth(name), lru_cache(1)(seen_from(recording, name, stream))
    edges = corners(boxes)
    for row in progress.track(np.argsort(boxes["t"]), "read depth"):
        if (number := depth.nearest(int(boxes["t"][row]))) is not None:
            units, stands_out[row] = _object_depth(seen(number), edges[row])
            nearness[row] = 1 / (units * depth.scale)
    rays = recording.rig[placed_camera(recording, stream) or stream].unproject(centres(edges))
    inputs = f"streams/{name}", *recording.clocks_between(name, stream)
    return Distances(nearness * rays[:, 2], stands_out, inputs)


def _is_usable(recording: Recording, depth: str, stream: str) -> bool:
    streams = recording.record.streams
    is_synced = streams[depth].device == streams[stream].device or recording.clock(depth).is_synced
    return is_synced and placed_camera(recording, depth) is not None


def _object_depth(units: NDArray[np.uint16], edges: Floats) -> tuple[float, bool]:
    """Most of a drone's box is background, so look for what lies before the surroundings."""
    size = units.shape[1], units.shape[0]
    wider = edges + OUTWARD * (2 + _SURROUND_SIZES * sides(edges).min())
    (left, top, right, bottom), (x0, y0, x1, y1) = np.rint(
        clip(np.array([edges, wider]), size)
    ).astype(int)
    inside = units[top:bottom, left:right]
    if not inside.any():
        return np.nan, False
    rim = np.r_[units[y0, x0:x1], units[y1 - 1, x0:x1], units[y0:y1, x0], units[y0:y1, x1 - 1]]
    behind = np.median(np.where(rim > 0, rim, np.inf))
    known = inside[inside > 0]
    front = known[known < _IN_FRONT * behind]
    if len(front) >= _MIN_OBJECT_SHARE * inside.size:
        return float(np.percentile(front, 35)), True
    return float(np.median(known)) if len(known) > _MIN_FLAT_SHARE * inside.size else np.nan, False
