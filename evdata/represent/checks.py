"""What must hold before a kernel runs, since kernels check nothing."""

from numbers import Integral, Real

import numpy as np
from numpy.typing import NDArray

from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.samples import Times

MAX_DURATION_US = 10**12


def check_number(name: str, value: object, low: float, high: float) -> None:
    if not (isinstance(value, Real) and low <= float(value) <= high):
        raise FormatError(f"{name} is {value!r}; give a number from {low:,} to {high:,}")


def check_whole(name: str, value: object, low: int, high: int) -> None:
    if not (isinstance(value, Integral) and low <= int(value) <= high):
        raise FormatError(f"{name} is {value!r}; give a whole number from {low:,} to {high:,}")


def check_duration(name: str, value: object) -> None:
    check_number(name, value, 1, MAX_DURATION_US)


def check_order(t: Times, not_before: int | None = None) -> None:
    if len(t) and not _rises(t, t[0] if not_before is None else not_before):
        raise FormatError(
            "these events go back in time; sort them with `in_time_order()`, "
            "and start afresh for each recording"
        )


def check_on_sensor(events: Events) -> None:
    t, x, y, p = events.columns
    if not (len(t) == len(x) == len(y) == len(p) and _fit(x, y, p, *events.size)):
        raise off_sensor()


def off_sensor() -> FormatError:
    return FormatError("these events were changed in place and no longer fit their sensor")


@kernel
def _rises(t: Times, start: int) -> bool:
    later, falls = t[1:], t[0] < start
    for i in range(len(later)):
        falls |= later[i] < t[i]
    return not falls


@kernel
def _fit(
    x: NDArray[np.uint16], y: NDArray[np.uint16], p: NDArray[np.uint8], width: int, height: int
) -> bool:
    last_x, last_y = np.uint16(width - 1), np.uint16(height - 1)
    is_off: np.bool_ | bool = False
    for i in range(len(x)):
        is_off |= (np.uint64(x[i]) > last_x) | (np.uint64(y[i]) > last_y) | (np.uint64(p[i]) > 1)
    return not is_off
