"""Frame times as people write them down: in which unit, and whether a file name holds one."""

import re
from collections.abc import Sequence
from decimal import ROUND_HALF_UP, Decimal
from itertools import pairwise
from pathlib import Path
from statistics import median

from evdata.core.errors import FormatError
from evdata.formats.hints import TimeUnit
from evdata.formats.sequences.folders import NUMBER_IN_NAME
from evdata.formats.time_units import DECIMALS_TO_US, stated_unit

_MICROSECONDS = {unit: Decimal(10) ** decimals for unit, decimals in DECIMALS_TO_US.items()}
# 500 to 2 frames a second: less than the factor between two units, so that at most one fits.
_USUAL_STEPS_US = 2_000, 500_000
_LONGEST_STEP_OF_DATES_US = 10 * 10**6
_DATES_US = 10**15, 4 * 10**15  # the years 2001 to 2096
_MAX_TIME_US = 10**18
_CALENDAR_DATE = re.compile(r"(?<![\d.])20\d\d[-_]?[01]\d[-_]?[0-3]\d(\D|\d{6}(\d{3})?(?!\d))")


def evident_unit(values: Sequence[Decimal]) -> TimeUnit | None:
    """The unit in which the times are dates of this century, or come at a usual frame rate."""
    step = _median_step(values)
    by_date = _unit_within(values[0], _DATES_US)
    if by_date and step * _MICROSECONDS[by_date] <= _LONGEST_STEP_OF_DATES_US:
        return by_date
    return _unit_within(step, _USUAL_STEPS_US) or by_date


def in_microseconds(values: Sequence[Decimal], unit: TimeUnit, origin: Path) -> list[int]:
    scaled = [value * _MICROSECONDS[unit] for value in values]
    if any(abs(value) > _MAX_TIME_US for value in scaled):
        raise FormatError(f"{origin}: its times are too large to be in {unit}; check --time-unit")
    return [int(value.to_integral(ROUND_HALF_UP)) for value in scaled]


def numbers_in_names(images: Sequence[Path]) -> list[list[Decimal]]:
    """Each place in the names where a number rises from image to image."""
    rows = [[Decimal(n) for n in NUMBER_IN_NAME.findall(path.stem)] for path in images]
    if len({len(row) for row in rows}) != 1:
        return []
    return [list(column) for column in zip(*rows, strict=True) if rises(column)]


def times_in_names(
    images: Sequence[Path], given: TimeUnit | None
) -> tuple[list[Decimal], TimeUnit] | None:
    """Small whole steps are frame numbers, unless the names or the user give a unit."""
    columns = [column for column in numbers_in_names(images) if not counts(column)]
    if len(columns) != 1 or _CALENDAR_DATE.search(images[0].name):
        return None
    (values,) = columns
    unit = stated_unit(re.sub(r"(?i)(?<![a-z\d])s(?=\d)", "", images[0].stem)) or given
    is_number = not any(value % 1 for value in values) and values[0] < 10**9
    if not (unit or (is_number and _median_step(values) < _USUAL_STEPS_US[0])):
        unit = evident_unit(values)
    return (values, unit) if unit else None


def rises(values: Sequence[Decimal]) -> bool:
    return all(a < b for a, b in pairwise(values))


def counts(values: Sequence[Decimal]) -> bool:
    """Whether these are frame numbers, of which some may be missing."""
    return _median_step(values) == 1 and not any(value % 1 for value in values)


def _median_step(values: Sequence[Decimal]) -> Decimal:
    return median([b - a for a, b in pairwise(sorted(values))] or [Decimal(0)])


def _unit_within(value: Decimal, limits_us: tuple[int, int]) -> TimeUnit | None:
    low, high = limits_us
    return next((unit for unit, us in _MICROSECONDS.items() if low <= value * us <= high), None)
