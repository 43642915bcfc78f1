"""Label Studio's regions as boxes: rectangles on an image, and tracks on a video.

Positions are percentages, and a box turns clockwise about its top-left corner. Frames count from
1. A track moves linearly from an enabled keyframe to the next, and holds to the video's end after
a last enabled one. A keyframe that is not enabled shows, and ends its span.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from evdata.core.boxes import BOX, NO_TRACK, Origin, sort_boxes
from evdata.core.camera import Floats
from evdata.core.errors import FormatError
from evdata.core.model import Size
from evdata.core.samples import Rows
from evdata.formats.labels.documents import Foreign, parse
from evdata.formats.labels.label_file import MAX_BOXES, checked_boxes

TRACK = "videorectangle"
RECTANGLES = ("rectangle", "rectanglelabels")
UNNAMED = "object"

Numbers = NDArray[np.int64]


class Regions(NamedTuple):
    boxes: Rows
    """`t` is the frame, counted from 0. A track's `track_id` is its place in `ids`."""
    classes: tuple[str, ...]
    ids: list[str | None]
    """Label Studio's id of each region that is a track or a rectangle."""
    counts: dict[str, int]


class _Shape(Foreign):
    x: float = Field(ge=-1e6, le=1e6)
    y: float = Field(ge=-1e6, le=1e6)
    width: float = Field(ge=-1e6, le=1e6)
    height: float = Field(ge=-1e6, le=1e6)
    rotation: float | None = Field(None, ge=-1e6, le=1e6)
    score: float | None = None


class _Keyframe(_Shape):
    frame: int = Field(ge=0, lt=2**31)
    enabled: bool = False


class _Value(Foreign):
    labels: list[str] | None = None
    rectanglelabels: list[str] | None = None
    sequence: list[_Keyframe] = []


class _Region(Foreign):
    type: str
    id: str | None = None
    score: float | None = None
    value: dict[str, Any] = {}


def region_boxes(
    result: Any,
    size: Size,
    frame_count: int = 1,
    source: Path | str = "Label Studio",
    frames_of: Callable[[Numbers], Numbers] = lambda numbers: numbers - 1,
) -> Regions:
    """The upright boxes of an annotation's or a prediction's `result`, in pixels.

    `frames_of` turns Label Studio's frame numbers into the stream's.
    """
    regions = parse(source, list[_Region], result)
    drawn = [region for region in regions if region.type in (TRACK, *RECTANGLES)]
    # With separate Labels and Rectangle tags, the class comes as a second region of the same id.
    named: dict[str | None, list[str] | None] = {
        region.id: parse(source, _Value, region.value).labels
        for region in regions
        if region.type == "labels" and region.id
    }
    classes: dict[str, int] = {}
    pieces, total, flat = [np.empty(0, BOX)], 0, 0
    for number, region in enumerate(drawn):
        value = parse(f"{source}, region {region.id or number + 1}", _Value, region.value)
        name = (value.labels or value.rectanglelabels or named.get(region.id) or [UNNAMED])[0]
        keys = value.sequence
        if region.type != TRACK:
            keys = [parse(source, _Keyframe, region.value | {"frame": 1})]
        if not keys:
            continue
        frames, shapes, is_key = _expanded(keys, frames_of, frame_count, region.score)
        if (total := total + len(frames)) > MAX_BOXES:
            raise FormatError(f"{source} expands to over {MAX_BOXES:,} boxes; split the video")
        boxes, counts = checked_boxes(
            source,
            t=frames,
            **_hulls(shapes, size),
            score=shapes[:, 5],
            class_id=classes.setdefault(name, len(classes)),
            track_id=number if region.type == TRACK else NO_TRACK,
            origin=np.where(is_key, Origin.IMPORTED, Origin.INTERPOLATED),
        )
        pieces.append(boxes)
        flat += counts["flat_boxes_left_out"]
    ids = [region.id for region in drawn]
    others = _count_others(source, regions, set(filter(None, ids)))
    counts = {"flat_boxes_left_out": flat, "other_regions_left_out": others}
    return Regions(sort_boxes(np.concatenate(pieces)), tuple(classes), ids, counts)


def _count_others(source: Path | str, regions: list[_Region], box_ids: set[str]) -> int:
    """Of the regions that are no box. One with a box's id, such as its class, is a part of that."""
    others = [r for r in regions if r.type not in (TRACK, *RECTANGLES) and r.id not in box_ids]
    for region in others:
        if "sequence" in region.value or "height" in region.value:
            raise FormatError(
                f"{source} has a box of the type {region.type[:40]!r}; "
                f"evdata reads {TRACK}, {' and '.join(RECTANGLES)}"
            )
    return len(others)


def _expanded(
    keys: list[_Keyframe], frames_of: Callable[[Numbers], Numbers], count: int, score: float | None
) -> tuple[Numbers, Floats, NDArray[np.bool_]]:
    """The frames that a track shows in, its shape and score in each, and which are keyframes."""
    keys = sorted(keys, key=lambda key: key.frame)
    numbers = frames_of(np.array([key.frame for key in keys]))
    by_frame = dict(zip(numbers.tolist(), keys, strict=True))
    at, keys = np.array(list(by_frame)), list(by_frame.values())
    usual = 1.0 if score is None else score
    values = np.array(
        [
            (k.x, k.y, k.width, k.height, k.rotation or 0, usual if k.score is None else k.score)
            for k in keys
        ]
    )
    values[:, 4] = np.unwrap(values[:, 4], period=360)  # it turns the short way round
    frames = np.arange(max(at[0], 0), count if keys[-1].enabled else min(at[-1] + 1, count))
    before = np.searchsorted(at, frames, "right") - 1
    is_key = at[before] == frames
    shown = is_key | np.array([key.enabled for key in keys])[before]
    shapes = np.stack([np.interp(frames[shown], at, column) for column in values.T], -1)
    return frames[shown], shapes, is_key[shown]


def _hulls(shapes: Floats, size: Size) -> dict[str, Floats]:
    x, y, w, h = (shapes[:, :4] * (size * 2) / 100).T
    turn = np.exp(1j * np.radians(shapes[:, 4]))
    corners = x + 1j * y + turn * np.stack([0 * w, w, 1j * h, w + 1j * h])
    across, down = corners.real, corners.imag
    return {"x": across.min(0), "y": down.min(0), "w": np.ptp(across, 0), "h": np.ptp(down, 0)}
