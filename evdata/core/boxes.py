"""Boxes: top-left x, y, w, h in the raw image, with pixel edges on integers."""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evdata.core.camera import Floats
from evdata.core.errors import FormatError, suggest
from evdata.core.model import Size
from evdata.core.samples import Rows


class Origin(IntEnum):
    WRITTEN = 0
    IMPORTED = 1
    DETECTED = 2
    INTERPOLATED = 3
    TRANSFERRED = 4
    SIMULATED = 5
    REVIEWED = 6


BOX = np.dtype(
    [
        ("t", "<i8"),
        *((side, "<f4") for side in "xywh"),
        ("class_id", "<i4"),
        ("track_id", "<i4"),
        ("score", "<f4"),
        ("origin", "u1"),
        ("doubt", "<f4"),
        ("support", "<i4"),
    ]
)
"""`doubt` runs from 0 to 1. `support` counts the events in a box during one frame period."""
NO_TRACK = NOT_COUNTED = -1
OUTWARD = np.array([-1, -1, 1, 1])
"""The direction in which each corner coordinate leaves its box."""
_DEFAULTS = {
    "class_id": 0,
    "track_id": NO_TRACK,
    "score": 1.0,
    "origin": Origin.WRITTEN,
    "doubt": 0.0,
    "support": NOT_COUNTED,
}


def make_boxes(**fields: ArrayLike) -> Rows:
    """Boxes from columns or single values. `t`, `x`, `y`, `w` and `h` are required."""
    names = BOX.names or ()
    columns = {**_DEFAULTS, **fields}
    for name in [*fields, *names]:
        if name not in names:
            raise FormatError(f"boxes have no field {name!r}; {suggest(name, names)}")
        if name not in columns:
            raise FormatError(f"boxes need the field {name!r}")
    t = np.asarray(columns["t"])
    if t.dtype.kind == "f" and (t != np.rint(t)).any():
        raise FormatError("box times have fractions; give whole microseconds")
    arrays = np.broadcast_arrays(*(np.atleast_1d(columns[name]) for name in names))
    boxes = np.empty(len(arrays[0]), BOX)
    for name, array in zip(names, arrays, strict=True):
        boxes[name] = array
    return boxes


def corners(boxes: Rows) -> Floats:
    """(n, 4) left, top, right, bottom."""
    x, y, w, h = (boxes[side].astype(float) for side in "xywh")
    return np.stack([x, y, x + w, y + h], -1)


def from_corners(edges: ArrayLike, **fields: ArrayLike) -> Rows:
    left, top, right, bottom = np.reshape(edges, (-1, 4)).T
    return make_boxes(x=left, y=top, w=right - left, h=bottom - top, **fields)


def with_corners(boxes: Rows, edges: Floats) -> Rows:
    return from_corners(edges, **{name: boxes[name] for name in ("t", *_DEFAULTS)})


def area(edges: NDArray[Any]) -> Floats:
    return np.maximum(edges[..., 2:] - edges[..., :2], 0).prod(-1)


def centres(edges: Floats) -> Floats:
    return (edges[..., :2] + edges[..., 2:]) / 2


def sides(edges: Floats) -> Floats:
    return edges[..., 2:] - edges[..., :2]


def clip(edges: Floats, size: Size) -> Floats:
    return np.clip(edges, 0, size * 2)


def around(middles: Floats, sizes: Floats) -> Floats:
    """Corners from centres and sides."""
    return np.concatenate([middles - sizes / 2, middles + sizes / 2], -1)


def shared_area(a: Floats, b: Floats) -> Floats:
    top_left, bottom_right = np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:])
    return area(np.concatenate([top_left, bottom_right], -1))


def paired_iou(a: Floats, b: Floats) -> Floats:
    """Intersection over union of each of `a` with its partner in `b`."""
    shared = shared_area(a, b)
    return shared / np.maximum(area(a) + area(b) - shared, 1e-12)


def iou(a: Floats, b: Floats) -> Floats:
    """(len(a), len(b)) intersection over union of two sets of corners."""
    return paired_iou(a[:, None], b[None])


def blended(first: Rows, second: Rows, t: ArrayLike) -> Rows:
    """The boxes at `t`, on the straight line from each of `first` to its partner in `second`."""
    share = ((t - first["t"]) / np.maximum(second["t"] - first["t"], 1))[:, None]
    boxes = with_corners(first, corners(first) * (1 - share) + corners(second) * share)
    boxes["t"], boxes["origin"], boxes["support"] = t, Origin.INTERPOLATED, NOT_COUNTED
    boxes["score"] = np.minimum(first["score"], second["score"])
    boxes["doubt"] = np.maximum(first["doubt"], second["doubt"])
    return boxes


def sort_boxes(boxes: Rows) -> Rows:
    return boxes[np.lexsort((boxes["track_id"], boxes["t"]))]


def tracks(boxes: Rows) -> list[NDArray[np.intp]]:
    """The row numbers of each track, in time order. A box with no track is one of its own."""
    order = np.lexsort((boxes["t"], boxes["track_id"]))
    ids = boxes["track_id"][order]
    starts = np.flatnonzero((ids[1:] != ids[:-1]) | (ids[1:] == NO_TRACK)) + 1
    return np.split(order, starts) if len(boxes) else []
