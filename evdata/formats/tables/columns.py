"""Events from columns of numbers, whatever their order, type and unit."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from evdata.core.camera import Floats
from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.core.threads import map_ahead
from evdata.formats.hints import TimeUnit
from evdata.formats.source import UNKNOWN_SIZE
from evdata.formats.time_units import DECIMALS_TO_US, stated_unit

_NAMES = {
    "t": r"(t|ts|time ?_?(stamps?)?s?)([ _/]+(?P<unit>\w+))?",
    "x": r"(xs?|col|column)([ _@].*)?",
    "y": r"(ys?|row)([ _@].*)?",
    "p": r"(ps?|pols?|polarity|polarities|on)([ _].*)?",
}
_SLOWEST_EVENTS_PER_S = 1000
_OFF_ANY_SENSOR = 0xFFFF
_ABSURD = 1e18


class Numbers(Protocol):
    def floats(self) -> Floats: ...

    def rounded(self, decimals: int = 0) -> NDArray[Any]:
        """The values times 10^decimals, to the nearest integer."""

    def is_whole(self, decimals: int = 0) -> bool:
        """Whether no value has more than this many decimals."""


class ArrayNumbers(NamedTuple):
    values: NDArray[Any]

    def floats(self) -> Floats:
        return self.values.astype(float)

    def rounded(self, decimals: int = 0) -> NDArray[Any]:
        if self.values.dtype.kind == "f":
            scaled = np.rint(self.floats() * 10.0**decimals)
            return scaled.clip(-_ABSURD, _ABSURD).astype(np.int64)
        if not decimals:
            return self.values
        whole, factor = self.values.astype(np.int64), 10 ** abs(decimals)
        return whole * factor if decimals > 0 else (whole + factor // 2) // factor

    def is_whole(self, decimals: int = 0) -> bool:
        if self.values.dtype.kind != "f":
            return True
        return np.array_equal(self.values, self.values.round(decimals))


def find_columns(names: Sequence[str]) -> tuple[list[int], TimeUnit | None] | None:
    """The positions of t, x, y and p among some names, and the unit that t's name states."""
    found = {
        role: (position, match)
        for role, pattern in _NAMES.items()
        for position, name in reversed(list(enumerate(names)))
        if (match := re.fullmatch(pattern, name.lower()))
    }
    if len(found) < len(_NAMES):
        return None
    return [position for position, _ in found.values()], _unit_in(found["t"][1])


def find_time(names: Sequence[str]) -> tuple[int, TimeUnit | None] | None:
    """The position of t among some names, and the unit that its name states."""
    matches = ((n, re.fullmatch(_NAMES["t"], name.lower())) for n, name in enumerate(names))
    return next(((position, _unit_in(match)) for position, match in matches if match), None)


def _unit_in(name: re.Match[str]) -> TimeUnit | None:
    return stated_unit(name["unit"] or "")


def events_from_columns(
    origin: object,
    blocks: Iterable[Sequence[Numbers | NDArray[Any]]],
    names: Sequence[str] = (),
    unit: TimeUnit | None = None,
) -> Iterator[Events]:
    """What `names` and `unit` leave open is judged from the first block. Errors name `origin`."""
    checked = ([_as_numbers(origin, column) for column in block] for block in blocks)
    if (first := next(checked, None)) is None:
        return
    order, named_unit = find_columns(names) or (_guessed_columns(origin, first), None)
    times = first[order[0]]
    if named_unit in ("us", "ns") and not times.is_whole() and times.floats().max() < 1000:
        raise FormatError(
            f"{origin}: times such as {times.floats()[-1]:g} {named_unit} may have a thousands "
            "separator; save them without one"
        )
    decimals = DECIMALS_TO_US[unit or named_unit or guess_unit(origin, times)]
    yield from map_ahead(
        lambda block: _events(origin, [block[i] for i in order], decimals), chain([first], checked)
    )


def guess_unit(origin: object, times: Numbers) -> TimeUnit:
    """Seconds if there are fractions, else microseconds, unless the values speak against it."""
    values = times.floats()
    count, span, start = len(values), float(np.ptp(values)), values[0]
    unit: TimeUnit
    if not times.is_whole():
        too_slow = times.is_whole(3) and count < _SLOWEST_EVENTS_PER_S * span and count > 100
        unit, other = "s", "ms" if too_slow or start > 1e11 else None
    elif start > 1e17:
        unit, other = "ns", None
    elif 1e12 < start < 4e12:  # today's date in milliseconds
        unit, other = "us", "ms"
    else:
        too_slow = count < _SLOWEST_EVENTS_PER_S * span / 1e6 and count > 10_000
        thousands = span > 0 and np.isin(values % 1000, (999, 0, 1)).all() and count > 2
        unit, other = "us", "ns" if (too_slow or thousands) and start < 1e15 else None
    if other:
        raise FormatError(
            f"{origin}: times such as {values[-1]:.15g} could be in {unit} or {other}; "
            f"give --time-unit {unit} or --time-unit {other}"
        )
    return unit


def _as_numbers(origin: object, column: Numbers | NDArray[Any]) -> Numbers:
    if not isinstance(column, np.ndarray):
        return column
    if column.dtype.kind not in "biuf" or column.ndim != 1:
        raise FormatError(f"{origin}: a column of events holds {column.dtype}, not plain numbers")
    if column.dtype.kind == "f" and not np.isfinite(column).all():
        raise FormatError(f"{origin}: a column of events holds NaN or infinity")
    return ArrayNumbers(column)


def _events(origin: object, columns: list[Numbers], decimals: int) -> Events:
    for name, column in zip(("x", "y", "polarity"), columns[1:], strict=True):
        if not column.is_whole():
            raise FormatError(f"{origin}: {name} has fractions; evdata stores raw, whole pixels")
    x, y, p = (np.ascontiguousarray(column.rounded()) for column in columns[1:])
    if (low := int(p.min())) < -1 or p.max() > 1:
        raise FormatError(
            f"{origin}: polarity runs from {low} to {p.max()}; it must be 0/1, -1/1 or true/false"
        )
    t = np.require(columns[0].rounded(decimals), np.int64, ["C", "A", "W"])
    return Events.unchecked(t, _pixels(x), _pixels(y), (p > 0).view(np.uint8), UNKNOWN_SIZE)


def _pixels(values: NDArray[Any]) -> NDArray[np.uint16]:
    if values.dtype.itemsize > 2 and not 0 <= values.min() <= values.max() <= _OFF_ANY_SENSOR:
        values = np.where(values < 0, _OFF_ANY_SENSOR, np.minimum(values, _OFF_ANY_SENSOR))
    return np.require(values, np.uint16, ["C", "A", "W"])


def _guessed_columns(origin: object, block: list[Numbers]) -> list[int]:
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
        f"{origin}: cannot tell which of its {len(values)} columns are time, x, y and polarity; "
        "name them, as in t,x,y,p"
    )


def _rises(values: Floats) -> bool:
    steps = np.diff(values)
    return bool(-steps[steps < 0].sum() <= 0.5 * steps[steps > 0].sum())
