"""MOT Challenge boxes: `frame, id, left, top, width, height[, score[, class, visibility]]`.

Frames, pixels and classes count from 1. In the ten-column layout, the last three columns are a
world position and there is no class.
"""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evdata.core.boxes import BOX, NO_TRACK, Origin, make_boxes
from evdata.core.errors import FormatError
from evdata.core.samples import Rows, Times
from evdata.formats.files import existing
from evdata.formats.number_table import NumberTable

_HEADERS = (
    "frame.*",
    "(track|object|target)?[ _]?id|track",
    "(bb_)?(left|x)",
    "(bb_)?(top|y)",
    "(bb_)?(width|w)",
    "(bb_)?(height|h)",
    "conf.*|score|flag|consider|not[ _]ignored",
    "class.*|category.*",
)


class MotFile(NamedTuple):
    boxes: Rows
    ignored: int
    """Rows that the file itself marks as not to be counted, with a score of 0."""


def read_mot(path: Path, frame_times: Times, allow_empty: bool = False) -> MotFile:
    table = NumberTable(existing(path), min_columns=6)
    if table.is_blank:
        if not allow_empty:
            raise FormatError(f"{path} is empty; if nothing is in view, say so with --allow-empty")
        return MotFile(np.empty(0, BOX), 0)
    if not table.columns:
        raise FormatError(f"{path} is not a MOT file: it has no rows of frame, id, x, y, w, h")
    values = table.floats()
    frame, track, x, y, w, h, score, class_number = (
        np.ones(len(values)) if column is None else values[:, column] for column in _columns(table)
    )
    for wrong, problem in (
        (np.any([v != np.rint(v) for v in (frame, track, class_number)], 0), "a fractional id"),
        (frame < 1, "a frame below 1, where MOT starts"),
        (frame > len(frame_times), f"a frame past the stream's {len(frame_times)}"),
        (np.minimum(w, h) <= 0, "a size of zero or less"),
        (class_number == 0, "class 0, where MOT classes count from 1"),
        (np.abs(values[:, 1:6]).max(axis=1) >= 2**31, "a value out of range"),
    ):
        if wrong.any():
            row = ",".join(f"{value:g}" for value in values[wrong.argmax()])
            raise FormatError(f"{path}: the row {row} has {problem}; check the file and its stream")
    boxes = make_boxes(
        t=frame_times[frame.astype(int) - 1],
        x=x - 1,
        y=y - 1,
        w=w,
        h=h,
        class_id=np.clip(class_number - 1, 0, 2**31 - 1),
        track_id=np.maximum(track, NO_TRACK),
        score=np.where(score == -1, 1, score),
        origin=Origin.IMPORTED,
    )
    return MotFile(boxes[score != 0], int((score == 0).sum()))


def _columns(table: NumberTable) -> list[int | None]:
    named = [
        next((i for i, name in enumerate(table.header or ()) if re.fullmatch(pattern, name)), None)
        for pattern in _HEADERS
    ]
    if None not in named[:6]:
        if texts := [i for i in named if i is not None and i >= table.columns]:
            raise FormatError(f"{table.path}: column {texts[0] + 1} must hold numbers, not text")
        return named
    present = 7 if table.columns >= 10 else table.columns
    return [i if i < present else None for i in range(len(_HEADERS))]
