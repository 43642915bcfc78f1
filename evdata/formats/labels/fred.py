"""FRED's and NeRDD's lines of `seconds: x1, y1, x2, y2[, id[, model]]`.

Gaps are footage that was removed, so they stay unlabelled. Every model is of the class `drone`.
"""

import re
from decimal import Decimal
from pathlib import Path

import numpy as np

from evdata.core.boxes import NO_TRACK
from evdata.core.errors import FormatError
from evdata.formats.labels.documents import read_text
from evdata.formats.labels.label_file import LabelFile, Target, checked_boxes

CLASSES = ("drone",)

_NUMBER = r"([-+]?\d{1,20}(?:\.\d{0,30})?(?:[eE][-+]?\d\d?)?)"
_NEXT = rf"(?:\s*[,;]\s*|\s+){_NUMBER}"
_LINE = re.compile(rf"{_NUMBER}\s*:\s*{_NUMBER}{_NEXT * 3}(?:{_NEXT}(?:[\s,;].*)?)?")
_SPOILT_LINE = re.compile(r"^[-\d.]+\s*:|\d([,;]\s*+[-\d.]++){2}")
"""Tells a bad first row from a title."""


def read_fred(path: Path, target: Target | None = None) -> LabelFile:
    times: list[int] = []
    rows = []
    for number, text in enumerate(read_text(path).splitlines(), 1):
        line = text.replace('"', "").strip(" \t,;")
        if match := _LINE.fullmatch(line):
            times.append(round(Decimal(match[1]) * 1_000_000))
            rows.append(match.groups(str(NO_TRACK))[1:])
        elif line and line[0] != "#" and (rows or _SPOILT_LINE.search(line)):
            raise FormatError(
                f"{path} line {number} is {text[:80]!r}; expected seconds: x1, y1, x2, y2[, id]"
            )
    left, top, right, bottom, track = np.array(rows, float).reshape(-1, 5).T
    boxes, counts = checked_boxes(
        path, t=times, x=left, y=top, w=right - left, h=bottom - top, track_id=track
    )
    return LabelFile(boxes, CLASSES, counts=counts)
