"""MOT Challenge boxes: `frame, id, left, top, width, height[, score[, class, visibility]]`.

Frames, pixels and classes count from 1. In the ten-column layout, the last three columns are a
world position and there is no class.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from evdata.core.boxes import BOX, NO_TRACK
from evdata.core.errors import FormatError
from evdata.core.model import Size
from evdata.core.samples import Rows, Times
from evdata.formats.files import existing
from evdata.formats.labels.documents import read_class_list, write_class_list
from evdata.formats.labels.label_file import LabelFile, Target, checked_boxes
from evdata.formats.number_table import NumberTable

IMAGES = "img1"
_TRUTH, _CLASS_LIST = "gt.txt", "labels.txt"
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


def read_mot(path: Path, target: Target) -> LabelFile:
    """Every frame counts as looked at, unless the file is blank."""
    table = NumberTable(existing(path), min_columns=6)
    if table.is_blank:
        return LabelFile(np.empty(0, BOX))
    if not table.columns:
        raise FormatError(f"{path} is not a MOT file: it has no rows of frame, id, x, y, w, h")
    values, count = table.floats(), target.frame_count(path)
    frame, track, x, y, w, h, score, class_number = (
        np.ones(len(values)) if column is None else values[:, column] for column in _columns(table)
    )
    for wrong, problem in (
        (np.any([v != np.rint(v) for v in (frame, track, class_number)], 0), "a fractional id"),
        (frame < 1, "a frame below 1, where MOT starts"),
        (frame > count, f"a frame past the stream's {count}"),
        (np.minimum(w, h) < 0, "a size below zero"),
        (class_number == 0, "class 0, where MOT classes count from 1"),
    ):
        if wrong.any():
            row = ",".join(f"{value:g}" for value in values[wrong.argmax()])
            raise FormatError(f"{path}: the row {row} has {problem}; check the file and its stream")
    boxes, counts = checked_boxes(
        path,
        t=target.frame_times[frame.astype(int) - 1],
        x=x - 1,
        y=y - 1,
        w=w,
        h=h,
        class_id=np.maximum(class_number - 1, 0),
        track_id=track,
        score=np.where(score == -1, 1, score),
    )
    lists, is_ignored = class_list_beside(path), boxes["score"] == 0
    classes = read_class_list(lists[0]) if lists else ()
    counts["rows_marked_ignore"] = int(is_ignored.sum())
    return LabelFile(boxes[~is_ignored], classes, target.frame_times, True, counts)


def class_list_beside(path: Path) -> list[Path]:
    """CVAT names the classes of a `gt.txt` in a `labels.txt`."""
    beside = path.with_name(_CLASS_LIST)
    return [beside] if path.name == _TRUTH and beside.is_file() else []


def write_mot(path: Path, boxes: Rows, frame_times: Times) -> None:
    """As ground truth, whose seventh column is a flag: scorers round a score down to `ignore`."""
    ids, is_loose = boxes["track_id"].astype(np.int64), boxes["track_id"] == NO_TRACK
    ids += (ids == 0).any()
    ids[is_loose] = ids.max(initial=0) + 1 + np.arange(is_loose.sum())
    frames, ones = np.searchsorted(frame_times, boxes["t"]) + 1, np.ones(len(boxes))
    x, y, w, h = (boxes[side].astype(float) for side in "xywh")
    rows = np.stack([frames, ids, x + 1, y + 1, w, h, ones, boxes["class_id"] + 1, ones], -1)
    np.savetxt(path, rows, "%d,%d,%.3f,%.3f,%.3f,%.3f,%d,%d,%d")


def write_sequence(
    folder: Path, boxes: Rows, times: Times, classes: Sequence[str], size: Size, suffix: str
) -> None:
    """All of a sequence's folder but its images, which go in `IMAGES`."""
    (folder / "gt").mkdir(parents=True)
    write_mot(folder / "gt" / _TRUTH, boxes, times)
    write_class_list(folder / "gt" / _CLASS_LIST, classes)
    np.savetxt(folder / "times_us.txt", times, "%d")
    info = {
        "name": folder.name,
        "imDir": IMAGES,
        "frameRate": max(round(1e6 / np.median(np.diff(times))), 1) if len(times) > 1 else 1,
        "seqLength": len(times),
        "imWidth": size[0],
        "imHeight": size[1],
        "imExt": suffix,
    }
    lines = ["[Sequence]", *(f"{key}={value}" for key, value in info.items()), ""]
    (folder / "seqinfo.ini").write_text("\n".join(lines), encoding="utf-8")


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
