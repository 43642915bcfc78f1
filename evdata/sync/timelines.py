"""The stream that others are synced to, as steps of brightness on the recording's clock."""

import math
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from evdata.core import progress
from evdata.core.camera import Floats
from evdata.core.jit import kernel
from evdata.core.samples import Times
from evdata.store.events.stream import EventStream
from evdata.sync import lag
from evdata.sync.pictures import Grid, Picture

MAX_IMBALANCE = 2
"""Between the thresholds for brighter and for darker."""

_BLOCK_BITS = 2
_COMPANY_US = 15_000
_CONTEXT_EVENTS_PER_PIXEL, _MAX_CONTEXT_EVENTS = 4, 1_000_000
_MAX_HISTORY_US, _MAX_PAUSE_US, _MIN_CONTEXT_US = 4_000_000, 200_000, 10_000


class Steps(NamedTuple):
    t: Times
    cells: NDArray[np.int32]
    weights: Picture


class Timeline(Protocol):
    grid: Grid
    span: tuple[int, int]
    model_error_us: float
    """What no amount of motion makes up for."""

    def moments(self, start: int, step: int, count: int) -> Floats:
        """(3, count): the activity in each bin, and its first moments in x and y."""

    def steps(self, t0: int, t1: int, undoes_lag: bool) -> Steps:
        """In no order."""


class EventTimeline:
    model_error_us = 150.0

    def __init__(self, stream: EventStream) -> None:
        self._stream, self.grid, self.span = stream, Grid(stream.size), stream.span
        self._step_of_polarity = np.array([-1, 1], np.float32)

    def moments(self, start: int, step: int, count: int) -> Floats:
        """This pass also learns roughly how the two polarities' thresholds compare."""
        sums, (width, height) = np.zeros((count, 4), np.int64), self._stream.size
        latest = np.zeros(((height >> _BLOCK_BITS) + 1, (width >> _BLOCK_BITS) + 1, 2), np.int64)
        for block in progress.track(self._stream.blocks(), "event activity"):
            _add_moments(*block.columns, start, step, latest, sums)
        # The rarer polarity takes the larger steps.
        events, *_, brighter = sums.sum(axis=0)
        ratio = np.clip((events - brighter + 1) / (brighter + 1), 1 / MAX_IMBALANCE, MAX_IMBALANCE)
        self._step_of_polarity = np.array([-(ratio**-0.5), ratio**0.5], np.float32)
        return sums[:, :3].T.astype(float)

    def steps(self, t0: int, t1: int, undoes_lag: bool) -> Steps:
        history = self._context(t0, -_MAX_HISTORY_US) if undoes_lag else 0
        pause = self._context(t1, _MAX_PAUSE_US) if undoes_lag else 0
        events = self._stream.window(t0 - history, t1 + pause)
        first, stop = np.searchsorted(events.t, [t0, t1])
        later = events[first:]
        cells, signs = self.grid.cells(later.x, later.y), self._step_of_polarity.take(later.p)
        if not undoes_lag:
            return Steps(events.t, cells, signs)
        own, unseen, unseen_t = (column[first:] for column in lag.shares(events, pause))
        added = np.flatnonzero((unseen > 0) & (unseen_t >= t0) & (unseen_t < t1))
        seen = slice(stop - first)
        return Steps(
            np.r_[later.t[seen], unseen_t[added]],
            np.r_[cells[seen], cells[added]],
            np.r_[signs[seen] * own[seen], signs[added] * unseen[added]],
        )

    def _context(self, t: int, most_us: int) -> int:
        """How far to read from an instant. A busy sensor's pixels all fire again soon."""
        enough = min(_CONTEXT_EVENTS_PER_PIXEL * math.prod(self._stream.size), _MAX_CONTEXT_EVENTS)
        count = self._stream.count(*sorted([t, t + most_us]))
        while count > enough and abs(most_us) > _MIN_CONTEXT_US:
            most_us = int(most_us * max(min(enough / count, 0.8), 0.25))
            count = self._stream.count(*sorted([t, t + most_us]))
        return abs(most_us)


@kernel
def _add_moments(
    t: Times,
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
    start: int,
    step: int,
    latest: Times,
    sums: Times,
) -> None:
    """An event counts if a neighbour fired just before it, which noise and hot pixels lack."""
    i = 0
    while i < len(t):
        column = (t[i] - start) // step
        end = start + (column + 1) * step
        events = across = down = brighter = 0
        while i < len(t) and t[i] < end:
            row, block, pixel = y[i] >> _BLOCK_BITS, x[i] >> _BLOCK_BITS, x[i] + 65536 * y[i]
            counts = (t[i] - latest[row, block, 0] < _COMPANY_US) & (pixel != latest[row, block, 1])
            latest[row, block, 0], latest[row, block, 1] = t[i], pixel
            events, brighter = events + counts, brighter + counts * np.int64(p[i])
            across, down = across + counts * np.int64(x[i]), down + counts * np.int64(y[i])
            i += 1
        if 0 <= column < len(sums):
            for moment, amount in enumerate((events, across, down, brighter)):
                sums[column, moment] += amount
