"""Filters for what the sensor makes up."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.samples import Times
from evdata.represent.cells import Cells, locate
from evdata.represent.checks import check_number, check_on_sensor
from evdata.represent.filters.base import FLAG_BITS, Filter, Stamps, check_interval
from evdata.represent.selection import Keep

_HOT_RATIO, _CHANCE_EVENTS = 10, 2


@dataclass(frozen=True)
class BackgroundActivity(Filter):
    """Keeps an event if one of the eight pixels around it fired less than `window_us` before.

    Without `diagonals`, only the four nearest count, as in tonic.
    """

    window_us: float = 2000
    diagonals: bool = True

    def __post_init__(self) -> None:
        check_interval("window_us", self.window_us)

    @property
    def memory_us(self) -> float:
        return self.window_us

    def _blank(self, width: int, height: int) -> Stamps:
        return np.zeros((height + 2, width + 2), np.uint32)

    def _judge(self, stamps: Stamps, events: Events, origin: int, keep: Keep) -> None:
        check_on_sensor(events)
        window, diagonals = math.ceil(self.window_us), bool(self.diagonals)
        _support(stamps, events.x, events.y, events.t, origin, window, diagonals, keep)


@dataclass(frozen=True, eq=False)
class HotPixels(Filter):
    """Drops the events of the pixels that an (h, w) mask marks."""

    mask: NDArray[np.bool_]

    @classmethod
    def find(cls, events: Events | Iterable[Events], rate_hz: float | None = None) -> Self:
        """The pixels of a stream that fire over ten times as often as those around them.

        With `rate_hz`, those that fire more often than that.
        """
        counts = None
        ends: list[int] = []
        for block in [events] if isinstance(events, Events) else events:
            if counts is None:
                counts = np.zeros(block.size[::-1], np.int64)
            if counts.shape != block.size[::-1]:
                raise FormatError("these events come from several sensors; give one stream")
            _tally(counts.reshape(-1), locate(block))
            if len(block):
                ends = [ends[0] if ends else int(block.t[0]), int(block.t[-1])]
        if counts is None:
            raise FormatError("there are no events to find hot pixels in; give a stream")
        if rate_hz is None:
            return cls(_stands_out(np.pad(counts, 1)))
        check_number("rate_hz", rate_hz, 0, 1e9)
        return cls(counts > rate_hz * 1e-6 * (ends[1] - ends[0] if ends else 0))

    @property
    def memory_us(self) -> float:
        return 0

    def _blank(self, width: int, height: int) -> Stamps:
        if np.shape(self.mask) != (height, width):
            raise FormatError(
                f"the hot pixel mask has shape {np.shape(self.mask)}; "
                f"give one of the sensor's, {(height, width)}"
            )
        return np.zeros(0, np.uint32)

    def _judge(self, stamps: Stamps, events: Events, origin: int, keep: Keep) -> None:
        _spare(np.asarray(self.mask, np.bool_).reshape(-1), locate(events), keep)


@kernel
def _support(
    stamps: Stamps,
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    t: Times,
    origin: int,
    window: int,
    diagonals: bool,
    keep: Keep,
) -> None:
    """An event stamps the pixels around it, which is quicker than reading theirs."""
    flat, width = stamps.reshape(-1), np.uint64(stamps.shape[1])
    one, two = np.uint64(1), np.uint64(2)
    for i in range(len(t)):
        now, above = (t[i] - origin) << FLAG_BITS, y[i] * width + x[i]
        beside, below = above + width, above + two * width
        keep[i] = now - flat[beside + one] < window << FLAG_BITS
        flat[beside] = flat[beside + two] = now
        if diagonals:
            flat[above] = flat[above + one] = flat[above + two] = now
            flat[below] = flat[below + one] = flat[below + two] = now
        else:
            flat[above + one] = flat[below + one] = now


@kernel
def _spare(is_hot: NDArray[np.bool_], cells: Cells, keep: Keep) -> None:
    for i in range(len(cells)):
        keep[i] = not is_hot[cells[i]]


@kernel
def _tally(counts: NDArray[np.int64], cells: Cells) -> None:
    for cell in cells:
        counts[cell] += 1


@kernel
def _stands_out(padded: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Above all but one of its neighbours, so that a pair of hot pixels is found too."""
    is_hot = np.zeros((padded.shape[0] - 2, padded.shape[1] - 2), np.bool_)
    for y in range(is_hot.shape[0]):
        for x in range(is_hot.shape[1]):
            rival = padded[y + 1, x + 1] / _HOT_RATIO - _CHANCE_EVENTS
            if rival > 0:
                at_least_as_busy = 0
                for near in range(9):
                    at_least_as_busy += padded[y + near // 3, x + near % 3] >= rival
                is_hot[y, x] = at_least_as_busy <= 2
    return is_hot
