"""Undoes the lag of events behind the light.

A pixel fires once brightness has moved a whole threshold from its last event. So when the light
turns round, it crosses that last level again unseen, and every run of one polarity lacks its first
step. There are two cures that need no threshold: put the missing step back at a guessed time, or
take each run's last step out too, which leaves what looks the same played backwards. They err in
different scenes, so this is their mean.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.samples import Times
from evdata.sync.pictures import Picture


class Shares(NamedTuple):
    """For each event, in thresholds."""

    own: Picture
    unseen: Picture
    unseen_t: Times


def shares(events: Events, pause_us: int) -> Shares:
    """A pixel's silence of more than `pause_us` ends a run."""
    own, unseen = np.empty((2, len(events)), np.float32)
    found = Shares(own, unseen, np.empty(len(events), np.int64))
    _share(*events.columns, pause_us, np.full(events.size[::-1], -1, np.int32), *found)
    return found


@kernel
def _share(
    t: Times,
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
    pause: int,
    latest: NDArray[np.int32],
    own: Picture,
    unseen: Picture,
    unseen_t: Times,
) -> None:
    continues = np.zeros(len(t), np.bool_)
    for i in range(len(t)):
        last, latest[y[i], x[i]] = latest[y[i], x[i]], i
        gap = pause if last < 0 else min(t[i] - t[last], pause)
        reversal = 0.5 if last < 0 else 1.0 * (p[last] != p[i])  # if unknown, as likely as not
        own[i], unseen[i], unseen_t[i] = 0.5, reversal / 2, t[i] - gap // 2
        if gap < pause and not reversal:
            # The run goes on, so the last event was not its end. It keeps its whole share, unless
            # it was the run's true first step.
            own[last] = 1 if continues[last] else 0.5 + unseen[last]
            # The pace of the next step is the best guess at the pace of the unseen one.
            unseen_t[last] = max(unseen_t[last], t[last] - gap)
            continues[i] = True
