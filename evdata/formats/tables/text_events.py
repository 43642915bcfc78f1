"""Events in text, one a line: CSV, RPG's `seconds x y polarity`, and their relatives."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.formats.hints import Hints, TimeUnit
from evdata.formats.number_table import NumberTable
from evdata.formats.source import Source, StreamInfo
from evdata.formats.tables.columns import events_from_columns

_MAX_LINE_BYTES = 36
_ZERO, _MINUS, _COMMA, _NEWLINE = b"0-,\n"


def open_event_table(path: Path, hints: Hints) -> Source:
    # faery states the sensor's size in its header, as x@1280,y@720.
    sides = dict(re.findall(r"\b([xy])@(\d{1,5})\b", " ".join(_table(path).header or ())))
    size = hints.size or ((int(sides["x"]), int(sides["y"])) if len(sides) == 2 else None)
    source = Source("event text", "dvs", {"events": StreamInfo("events", size)})
    blocks = read_event_table(path, hints.time_unit, source)
    source.packets = (("events", events) for events in blocks)
    return source


def read_event_table(path: Path, unit: TimeUnit | None, source: Source) -> Iterator[Events]:
    """A last line that breaks off marks `source` as partial."""
    table = _table(path)
    blocks = table.blocks(partial(setattr, source, "cut_short"))
    return events_from_columns(path, blocks, (table.header or [])[: table.columns], unit)


def write_csv(path: Path, source: Source) -> None:
    with path.open("wb") as file:
        file.write(b"t_us,x,y,p\n")
        for events in source.events():
            file.write(_lines(np.stack(events.columns, -1)).data)


def _table(path: Path) -> NumberTable:
    table = NumberTable(path, min_columns=4)
    if not table.columns:
        raise FormatError(
            f"{path} is in an unknown format: it is text, but has no rows of time, x, y, polarity"
        )
    return table


@kernel
def _lines(rows: NDArray[np.int64]) -> NDArray[np.uint8]:
    """Written backwards, which is the order in which digits come."""
    text = np.empty(len(rows) * _MAX_LINE_BYTES, np.uint8)
    start = len(text)
    for row in rows[::-1]:
        mark = _NEWLINE
        for value in row[::-1]:
            start -= 1
            text[start], mark, rest = mark, _COMMA, np.uint64(abs(value))
            while True:
                start -= 1
                text[start], rest = _ZERO + rest % np.uint64(10), rest // np.uint64(10)
                if not rest:
                    break
            if value < 0:
                start -= 1
                text[start] = _MINUS
    return text[start:]
