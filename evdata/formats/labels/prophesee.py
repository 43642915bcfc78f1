"""Prophesee's `_bbox.npy`: a structured array of boxes, with times in microseconds.

Old files say `ts` and `confidence` for `t` and `class_confidence`. Class names are in a
`label_map_dictionary.json` in the same folder or the one above, if anywhere.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np

from evdata.core.boxes import NO_TRACK
from evdata.core.errors import FormatError, one_line
from evdata.core.samples import Rows
from evdata.formats.files import existing
from evdata.formats.labels.documents import numbered_classes, parse, read_json
from evdata.formats.labels.label_file import (
    MAX_BOXES,
    LabelFile,
    Target,
    checked_boxes,
)

LABEL_MAP = "label_map_dictionary.json"
BBOX = np.dtype(
    {
        "names": ["t", "x", "y", "w", "h", "class_id", "track_id", "class_confidence"],
        "formats": ["<i8", "<f4", "<f4", "<f4", "<f4", "<u4", "<u4", "<f4"],
        "itemsize": 40,
    }
)
_OUR_NAMES = {name: name for name in ("t", *"xywh", "class_id", "track_id")} | {
    "ts": "t",
    "class_confidence": "score",
    "confidence": "score",
}
_NO_TRACK = 2**32 - 1


def read_prophesee(path: Path, target: Target | None = None) -> LabelFile:
    """Only instants with a box count as labelled, since the file can mark none as empty."""
    boxes, counts = read_box_array(path)
    maps = label_map_beside(path)
    return LabelFile(boxes, _read_label_map(maps[0]) if maps else (), counts=counts)


def read_box_array(path: Path) -> tuple[Rows, dict[str, int]]:
    try:
        # Mapping the file checks its length against its header before anything is allocated.
        array = np.lib.format.open_memmap(existing(path), "r")
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:
        raise FormatError(f"{path} is not a whole .npy file of boxes: {one_line(error)}") from None
    columns = {_OUR_NAMES[n]: array[n] for n in array.dtype.names or () if n in _OUR_NAMES}
    if missing := [name for name in ("t", *"xywh") if name not in columns]:
        raise FormatError(f"{path} has no field {missing[0]!r}; boxes need t, x, y, w and h")
    if any(column.ndim != 1 or column.dtype.kind not in "iuf" for column in columns.values()):
        raise FormatError(f"{path} is not a list of boxes with one number in each field")
    if len(array) > MAX_BOXES:
        raise FormatError(f"{path} has over {MAX_BOXES:,} boxes; split it by recording")
    if "track_id" in columns and columns["track_id"].dtype == np.uint32:
        ids = columns["track_id"].astype(np.int64)
        columns["track_id"] = np.where(ids == _NO_TRACK, NO_TRACK, ids)
    return checked_boxes(path, **columns)


def label_map_beside(path: Path) -> list[Path]:
    places = (folder / LABEL_MAP for folder in path.absolute().parents[:2])
    return [place for place in places if place.is_file()][:1]


def as_bbox_array(boxes: Rows) -> Rows:
    array = np.zeros(len(boxes), BBOX)
    for name in BBOX.names or ():
        array[name] = boxes[_OUR_NAMES[name]]
    return array


def write_prophesee(path: Path, boxes: Rows) -> None:
    np.save(path, as_bbox_array(boxes))


def write_label_map(folder: Path, classes: Sequence[str]) -> None:
    (folder / LABEL_MAP).write_text(json.dumps(dict(enumerate(classes)), indent=2))


def _read_label_map(path: Path) -> tuple[str, ...]:
    return numbered_classes(path, parse(path, dict[int, str], read_json(path)))
