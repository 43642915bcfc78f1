"""The exponentially decaying time surface of Lagorce et al. (2017)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.samples import Times
from evdata.represent.base import Timed
from evdata.represent.cells import Cells, locate
from evdata.represent.checks import check_duration

_LEAST_EXPONENT = -80.0
"""Below this, float32 runs out of normal numbers and becomes many times slower."""


@dataclass(frozen=True)
class TimeSurface(Timed):
    """(2, h, w) float32 `exp(-age / tau_us)` of each pixel's latest event of each polarity.

    Age is measured at the last event, and a pixel with no event is 0.
    """

    tau_us: float = 30_000

    def __post_init__(self) -> None:
        check_duration("tau_us", self.tau_us)

    def _blank(self, width: int, height: int) -> NDArray[np.float32]:
        return np.zeros((2, height, width), np.float32)

    def _add(self, array: NDArray[np.float32], events: Events, first: int, last: int) -> None:
        cells = locate(events, array.size // 2)
        _put(array.reshape(-1), cells, decays(events.t, last, self.tau_us))


def decays(t: Times, now: int, tau_us: float) -> NDArray[np.float32]:
    """`exp((t - now) / tau_us)`. numpy's exp is vectorised, and numba's is not."""
    values = np.empty(len(t), np.float32)
    _exponents(t, now, 1 / tau_us, values)
    return np.exp(values, out=values)


@kernel
def _exponents(t: Times, now: int, rate: float, exponents: NDArray[np.float32]) -> None:
    for i in range(len(t)):
        exponents[i] = max((t[i] - now) * rate, _LEAST_EXPONENT)


@kernel
def _put(array: NDArray[np.float32], cells: Cells, values: NDArray[np.float32]) -> None:
    for i in range(len(cells)):
        array[cells[i]] = values[i]
