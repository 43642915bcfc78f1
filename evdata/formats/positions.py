"""Measured 3D positions in text, such as a ball's flight: a time and x, y, z on each line."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from evdata.core.errors import FormatError
from evdata.core.samples import POSITION, Rows, make_rows
from evdata.formats.hints import Hints, TimeUnit
from evdata.formats.number_table import Column, NumberTable
from evdata.formats.source import Source, StreamInfo
from evdata.formats.tables.columns import find_time
from evdata.formats.time_units import DECIMALS_TO_US

_AXIS = r"(?:(?:p|pos|position|ball)[ _.]?)?{}(?:[ _/]+(\w+))?"
_METRES = {"": 1.0, "m": 1.0, "cm": 0.01, "mm": 0.001}
_USUAL_STEPS_US = 200, 200_000


def is_positions(path: Path) -> bool:
    """By a column named z or by fractions where events have whole numbers."""
    try:
        table = NumberTable(path, min_columns=4)
        if table.header and _named_columns(table):
            return True
        first = next(table.blocks(), None) if table.columns == 4 else None
    except FormatError:
        return False
    return first is not None and not any(column.is_whole() for column in first[1:])


def open_positions(path: Path, hints: Hints) -> Source:
    source = Source("position text", "tracker", {"positions": StreamInfo("positions")})
    source.packets = (("positions", rows) for rows in _blocks(path, hints.time_unit))
    return source


def read_positions(path: Path, unit: TimeUnit | None = None) -> Rows:
    """`POSITION` rows, in microseconds and metres."""
    return np.concatenate(list(_blocks(path, unit)))


def _blocks(path: Path, unit: TimeUnit | None) -> Iterator[Rows]:
    table = NumberTable(path, min_columns=4)
    named = _named_columns(table)
    blocks = table.blocks()
    is_plain = table.columns == 4 and not table.header
    if (first := next(blocks, None)) is None or not (named or is_plain):
        raise FormatError(
            f"{path}: cannot tell which columns are time, x, y and z; name them on the line above "
            "the numbers, as in t_s,x_m,y_m,z_m"
        )
    time, stated_unit, axes = named or (0, None, {1: "", 2: "", 3: ""})
    if unknown := set(axes.values()) - set(_METRES):
        raise FormatError(f"{path} gives lengths in {unknown.pop()!r}; use m, cm or mm")
    decimals = DECIMALS_TO_US[unit or stated_unit or _guessed_unit(path, first[time])]
    for block in chain([first], blocks):
        places = [block[column].floats() * _METRES[length] for column, length in axes.items()]
        yield make_rows(POSITION, block[time].rounded(decimals), np.stack(places, -1))


def _named_columns(table: NumberTable) -> tuple[int, TimeUnit | None, dict[int, str]] | None:
    """Where the time is and its unit, and where x, y and z are, each with its unit."""
    names, axes = (table.header or [])[: table.columns], dict[int, str]()
    for axis in "xyz":
        matches = ((n, re.fullmatch(_AXIS.format(axis), name)) for n, name in enumerate(names))
        axes.update([(n, match[1] or "") for n, match in matches if match][:1])
    time = find_time(names)
    return (*time, axes) if time and len(axes) == 3 else None


def _guessed_unit(path: Path, times: Column) -> TimeUnit:
    """Seconds if there are fractions, else microseconds, provided that the rate is a usual one."""
    values = times.floats()
    unit: TimeUnit = "s" if not times.is_whole() else "ns" if values[0] > 1e17 else "us"
    steps = np.diff(np.unique(values)) * 10.0 ** DECIMALS_TO_US[unit]
    if len(steps) and not _USUAL_STEPS_US[0] <= np.median(steps) <= _USUAL_STEPS_US[1]:
        raise FormatError(
            f"{path}: the unit of times such as {values[-1]:.15g} is unclear; give --time-unit "
            "s, ms, us or ns"
        )
    return unit
