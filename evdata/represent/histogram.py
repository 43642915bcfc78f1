"""The drone paper's event frame."""

import numpy as np
from numpy.typing import NDArray

from evdata.core.errors import FormatError
from evdata.core.jit import kernel
from evdata.core.model import Size
from evdata.represent.base import Accumulator


class Histogram(Accumulator):
    """Event counts as (2, h, w) uint8, indexed by polarity and saturating at 255."""

    def start(self, size: Size) -> NDArray[np.uint8]:
        return np.zeros((2, size[1], size[0]), np.uint8)

    def add(
        self,
        state: NDArray[np.uint8],
        x: NDArray[np.uint16],
        y: NDArray[np.uint16],
        p: NDArray[np.uint8],
    ) -> None:
        if not (len(x) == len(y) == len(p) and _count(state, x, y, p)):
            raise FormatError("these events were changed in place and no longer fit their sensor")


@kernel
def _count(
    counts: NDArray[np.uint8], x: NDArray[np.uint16], y: NDArray[np.uint16], p: NDArray[np.uint8]
) -> bool:
    _, height, width = counts.shape
    cells = counts.reshape(-1)
    for i in range(len(x)):
        cell = np.uint64((p[i] * height + y[i]) * width + x[i])
        if cell >= np.uint64(len(cells)):
            return False
        cells[cell] += cells[cell] < 255
    return True
