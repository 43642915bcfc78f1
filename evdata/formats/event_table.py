"""Events in text, one a line: RPG's `seconds x y polarity` and its relatives."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.formats.hints import Hints, TimeUnit
from evdata.formats.number_table import Column, NumberTable
from evdata.formats.source import UNKNOWN_SIZE, Source, StreamInfo

DECIMALS_TO_US: dict[str, int] = {"s": 6, "ms": 3, "us": 0, "ns": -3}

_HEADERS = {
    "t": r"(t|ts|time ?_?(stamps?)?)([ _/]+(?P<unit>\w+))?",
    "x": r"(x|col|column)([ _].*)?",
    "y": r"(y|row)([ _].*)?",
    "p": r"(p|pol|polarity|on)([ _].*)?",
}
_UNITS = {
    "s": "s|sec.*",
    "ms": "ms|msec|milli.*",
    "us": "[uµμ]s|usec|micro.*",
    "ns": "ns|nsec|nano.*",
}
_SLOWEST_EVENTS_PER_S = 1000
_OFF_ANY_SENSOR = 0xFFFF


def open_event_table(path: Path, hints: Hints) -> Source:
    packets = (("events", events) for events in read_event_table(path, hints.time_unit))
    return Source("event text", "dvs", {"events": StreamInfo("events", hints.size)}, packets)


def read_event_table(path: Path, unit: TimeUnit | None) -> Iterator[Events]:
    table = NumberTable(path, min_columns=4)
    blocks = table.blocks()
    first = next(blocks, None)
    if first is None:
        raise FormatError(
            f"{path} is in an unknown format: it is text, but has no rows of time, x, y, polarity"
        )
    order, stated_unit = _named_columns(table) or (_guessed_columns(path, first), None)
    decimals = DECIMALS_TO_US[unit or stated_unit or _guessed_unit(path, first[order[0]])]
    for block in chain([first], blocks):
        yield _events(path, [block[column] for column in order], decimals)


def _events(path: Path, columns: list[Column], decimals: int) -> Events:
    for name, column in zip(("x", "y", "polarity"), columns[1:], strict=True):
        if not column.is_whole():
            raise FormatError(f"{path}: {name} has fractions; evdata stores raw, whole pixels")
    x, y, p = (column.rounded() for column in columns[1:])
    if p.min() < -1 or p.max() > 1:
        raise FormatError(
            f"{path}: polarity runs from {p.min()} to {p.max()}; it must be 0/1, -1/1 or true/false"
        )
    x, y = (np.where(c < 0, _OFF_ANY_SENSOR, np.minimum(c, _OFF_ANY_SENSOR)) for c in (x, y))
    t = columns[0].rounded(decimals)
    return Events.unchecked(t, x.astype("u2"), y.astype("u2"), (p > 0).view("u1"), UNKNOWN_SIZE)


def _named_columns(table: NumberTable) -> tuple[list[int], str | None] | None:
    found = {
        role: (position, match)
        for role, pattern in _HEADERS.items()
        for position, name in enumerate((table.header or [])[: table.columns])
        if (match := re.fullmatch(pattern, name))
    }
    if len(found) < len(_HEADERS):
        return None
    suffix = found["t"][1]["unit"] or ""
    unit = next(
        (unit for unit, spellings in _UNITS.items() if re.fullmatch(spellings, suffix)), None
    )
    return [position for position, _ in found.values()], unit


def _guessed_columns(path: Path, block: list[Column]) -> list[int]:
    """Time is the first column that hardly ever falls. Polarity is the last with two values."""
    values = [column.floats() for column in block]
    if len(values) == 4:
        two_valued = [i for i in range(4) if np.isin(values[i], (-1, 0, 1)).all()]
        p = two_valued[-1] if two_valued else min(range(1, 4), key=lambda i: np.ptp(values[i]))
        rising = [i for i in range(4) if i != p and _rises(values[i])]
        fractional = [i for i in range(4) if not block[i].is_whole()]
        if times := fractional if len(fractional) == 1 else rising:
            t = times[0] if times[0] == 0 else max(times, key=lambda i: values[i].max())
            return [t, *(i for i in range(4) if i not in (t, p)), p]
    raise FormatError(
        f"{path}: cannot tell which of its {len(values)} columns are time, x, y and polarity; "
        "add a header line such as t,x,y,p"
    )


def _rises(values: np.typing.NDArray[np.float64]) -> bool:
    steps = np.diff(values)
    return bool(-steps[steps < 0].sum() <= 0.5 * steps[steps > 0].sum())


def _guessed_unit(path: Path, column: Column) -> str:
    """Seconds if there are fractions, else microseconds, unless the values speak against it."""
    values = column.floats()
    count, span, start = len(values), float(np.ptp(values)), values[0]
    if not column.is_whole():
        too_slow = column.is_whole(3) and count < _SLOWEST_EVENTS_PER_S * span and count > 100
        unit, other = "s", "ms" if too_slow or start > 1e11 else None
    elif start > 1e17:
        unit, other = "ns", None
    elif 1e12 < start < 4e12:  # today's date in milliseconds
        unit, other = "us", "ms"
    else:
        too_slow = count < _SLOWEST_EVENTS_PER_S * span / 1e6 and count > 10_000
        thousands = span > 0 and np.isin(column.rounded() % 1000, (999, 0, 1)).all() and count > 2
        unit, other = "us", "ns" if (too_slow or thousands) and start < 1e15 else None
    if other:
        raise FormatError(
            f"{path}: times such as {values[-1]:.15g} could be in {unit} or {other}; "
            f"give --time-unit {unit} or --time-unit {other}"
        )
    return unit
