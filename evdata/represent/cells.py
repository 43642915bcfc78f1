"""Events as positions in a flat array.

Finding the positions vectorises and writing to them does not, so each is a loop of its own.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.represent.checks import off_sensor

Cells = NDArray[np.uint32]

_BLOCK_EVENTS = 1 << 16


def blocks(events: Events) -> Iterator[Events]:
    """Pieces whose working arrays stay in the processor's cache."""
    if len(events) <= _BLOCK_EVENTS:
        yield events
    else:
        for start in range(0, len(events), _BLOCK_EVENTS):
            yield events[start : start + _BLOCK_EVENTS]


def locate(events: Events, polarity_step: int = 0) -> Cells:
    """`y * width + x`, and `polarity_step` further on for a brighter event."""
    x, y, p = events.x, events.y, events.p
    cells = np.empty(len(events.t), np.uint32)
    fits = len(cells) == len(x) == len(y) == len(p)
    if not (fits and find_cells(x, y, p, *events.size, polarity_step, cells)):
        raise off_sensor()
    return cells


@kernel
def find_cells(
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
    width: int,
    height: int,
    polarity_step: int,
    cells: Cells,
) -> bool:
    """In 32 bits throughout, which doubles the events in a vector."""
    last_x, last_y = np.uint16(width - 1), np.uint16(height - 1)
    is_off: np.bool_ | bool = False
    row_step, step = np.uint32(width), np.uint32(polarity_step)
    for i in range(len(cells)):
        cells[i] = np.uint32(p[i] * step) + np.uint32(y[i] * row_step) + x[i]
        is_off |= (np.uint64(x[i]) > last_x) | (np.uint64(y[i]) > last_y) | (np.uint64(p[i]) > 1)
    return not is_off
