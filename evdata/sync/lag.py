"""Undoes the lag of events behind the light.

A pixel fires once brightness has moved a whole threshold from its last event, so it rests on
average half a threshold past that event's level. When the light turns round, the pixel has to
cross that margin too: a reversal stands for two thresholds of change, the first of them unseen.
"""

import numpy as np
from numpy.typing import NDArray

from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.samples import Times


def unseen_steps(events: Events, reach_us: int) -> tuple[Times, NDArray[np.float32]]:
    """For each event: when its unseen step fell, and that step's weight (0 for no reversal)."""
    pixels = events.y.astype(np.int32) * events.size[0] + events.x
    return _unseen_steps(events.t, pixels, events.p, events.size[0] * events.size[1], reach_us)


@kernel
def _unseen_steps(
    t: Times, pixels: NDArray[np.int32], p: NDArray[np.uint8], pixel_count: int, reach: int
) -> tuple[Times, NDArray[np.float32]]:
    when, weight = t.copy(), np.zeros(len(t), np.float32)
    latest = np.full(pixel_count, -1, np.int32)
    for i in range(len(t)):
        last, latest[pixels[i]] = latest[pixels[i]], i
        if last < 0:
            when[i], weight[i] = t[i] - reach // 2, 0.5  # as likely a reversal as not
        elif p[last] != p[i]:
            when[i], weight[i] = t[i] - min(t[i] - t[last], reach) // 2, 1
        elif weight[last]:
            # The pace of the next step is the best guess at the pace of the unseen one.
            when[last] = max(when[last], 2 * t[last] - t[i])
    return when, weight
