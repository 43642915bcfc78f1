"""Keeps some of the events."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.represent.vectors import GROUP, can_compress, compress

Keep = NDArray[np.bool_]
_Columns = tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any]]


def select(events: Events, keep: Keep) -> Events:
    """`events[keep]`, many times faster."""
    count = int(np.count_nonzero(keep))
    if count == len(keep):
        return events
    kept = Events.allocate(count + GROUP, events.size)
    t, x, y, p = map(np.ascontiguousarray, events.columns, (c.dtype for c in kept.columns))
    _select(keep, (t, x, y, p), kept.columns)
    return kept[:count]


@kernel
def _select(keep: Keep, events: _Columns, kept: _Columns) -> None:
    """Unwanted events are written too, and then overwritten: there is no branch to predict."""
    (t, x, y, p), (kept_t, kept_x, kept_y, kept_p), at = events, kept, 0
    in_groups = len(keep) - len(keep) % GROUP if can_compress() else 0
    for start in range(0, in_groups, GROUP):
        compress(kept_t, at, t, keep, start)
        compress(kept_x, at, x, keep, start)
        compress(kept_y, at, y, keep, start)
        at = compress(kept_p, at, p, keep, start)
    # Unsigned numbers spare numba its check for negative indices.
    place = np.uint64(at)
    for i in range(np.uint64(in_groups), np.uint64(len(keep))):
        kept_t[place], kept_x[place], kept_y[place], kept_p[place] = t[i], x[i], y[i], p[i]
        place += np.uint64(keep[i])
