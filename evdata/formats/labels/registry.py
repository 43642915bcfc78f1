"""Recognises label files by their content.

A format's reader takes a path and a `Target`, and returns a `LabelFile`.
"""

import re
from collections.abc import Iterator
from importlib.metadata import entry_points
from pathlib import Path

from evdata.core.errors import FormatError
from evdata.core.lazy import load
from evdata.formats.files import existing
from evdata.formats.format import Format

ENTRY_POINTS = "evdata.label_formats"
_HEAD_BYTES = 1 << 16
_HERE = "evdata.formats.labels"

FORMATS = (
    Format("YOLO", None, f"{_HERE}.yolo:read_yolo", companions=f"{_HERE}.yolo:class_file_near"),
    Format("DSEC", rb"\x93NUMPY", f"{_HERE}.dsec:read_dsec", f"{_HERE}.dsec:is_dsec"),
    Format(
        "Prophesee",
        rb"\x93NUMPY",
        f"{_HERE}.prophesee:read_prophesee",
        companions=f"{_HERE}.prophesee:label_map_beside",
    ),
    Format(
        "COCO",
        rb'(?s)\s*+(?!.*"(result|predictions)"\s*:)(\{\s*"|.*"image_id"\s*:)',
        f"{_HERE}.coco:read_coco",
    ),
    Format(
        "Label Studio",
        rb'(?s)\s*+(\{|\[\s*[{\]]|.*"result"\s*:)',
        f"{_HERE}.label_studio:read_label_studio",
    ),
    Format(
        "FRED",
        rb'(?s)(.*[\r\n])??[ \t"]*+[\d.]++ *:[ \t]*+([-\d.]++[ \t,;"]++){3}[-\d]',
        f"{_HERE}.fred:read_fred",
    ),
    Format(
        "MOT",
        rb"[^\x00-\x08\x0e-\x1f]*\Z",
        f"{_HERE}.mot:read_mot",
        companions=f"{_HERE}.mot:class_list_beside",
    ),
)


def recognise(path: Path) -> Format:
    head = None
    if not existing(path).is_dir():
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
    for each in _candidates():
        if head is None or each.signature is None:
            fits = head is each.signature
        else:
            fits = bool(re.match(each.signature, head))
        if fits and (not each.probe or load(each.probe)(path)):
            return each
    names = ", ".join(each.name for each in _candidates())
    raise FormatError(f"{path} is in an unknown format; evdata reads {names}, with text in UTF-8")


def companions(path: Path) -> list[Path]:
    """The other files that reading a path takes in."""
    finder = recognise(path).companions
    return load(finder)(path) if finder else []


def _candidates() -> Iterator[Format]:
    # Ours would claim any folder, JSON or text, so other packages' formats go first.
    yield from (entry.load() for entry in entry_points(group=ENTRY_POINTS))
    yield from FORMATS
