"""Keeps the decoded events that lie on the sensor, and notices those that come late."""

import numpy as np
from numpy.typing import NDArray

from evdata.core.errors import FormatError
from evdata.core.events import Events, check_size
from evdata.core.jit import kernel
from evdata.formats.source import UNKNOWN_SIZE, StreamInfo

MAX_LATENESS_US = 100_000
"""Sensors deliver events a little out of order. A longer step back is a clock reset."""
MAX_REJECTED_SHARE = 0.01
_JUDGED_AFTER_EVENTS = 1 << 20
_MAX_TIME_US = 1 << 61


class EventCheck:
    """Follows one stream, and keeps its `StreamInfo` up to date."""

    def __init__(self, origin: str, info: StreamInfo) -> None:
        self._origin, self._info = origin, info
        try:
            self._size = check_size(info.size or UNKNOWN_SIZE)
        except FormatError as error:
            raise FormatError(f"{origin}: {error}") from None
        self._latest = -_MAX_TIME_US
        self._off_sensor = 0
        self._extent = (0, 0)

    def __call__(self, block: Events) -> tuple[Events, int]:
        """The events to keep, and the most by which one of them is late."""
        self._info.read += len(block)
        block = self._on_sensor(block)
        lateness, self._latest = _longest_step_back(block.t, self._latest)
        if lateness > MAX_LATENESS_US:
            raise self.clock_reset(block, lateness)
        if len(block) and not -_MAX_TIME_US < block.t[0] <= self._latest < _MAX_TIME_US:
            raise FormatError(
                f"{self._origin}: a time of {self._latest} us is absurd; it is damaged"
            )
        return block, lateness

    def finish(self) -> None:
        self._check_rejected()
        if all(self._extent) and not self._info.size:
            self._info.size = self._extent

    def clock_reset(self, block: Events, lateness: int) -> FormatError:
        return FormatError(
            f"{self._origin}: time runs back by {lateness / 1e6:.6f} s near {block.t.min()} us; "
            "sort the events, or split the file where the camera's clock was reset"
        )

    def _on_sensor(self, block: Events) -> Events:
        if not len(block):
            return block
        width, height = int(block.x.max()) + 1, int(block.y.max()) + 1
        if width > self._size[0] or height > self._size[1]:
            inside = (block.x < self._size[0]) & (block.y < self._size[1])
            outside = len(block) - int(inside.sum())
            self._off_sensor += outside
            self._info.rejected += outside
            if self._info.read >= _JUDGED_AFTER_EVENTS:
                self._check_rejected()
            return self._on_sensor(block[inside])
        self._extent = max(self._extent[0], width), max(self._extent[1], height)
        return Events.unchecked(*block.columns, self._size)

    def _check_rejected(self) -> None:
        read = self._info.read
        if self._off_sensor > MAX_REJECTED_SHARE * read:
            raise FormatError(
                f"{self._origin}: of {read:,} events read, {self._info.rejected:,} were rejected "
                f"and {read - self._info.rejected:,} kept; {self._off_sensor / read:.0%} lie off "
                f"the {self._size[0]}x{self._size[1]} sensor, so the file is damaged or the "
                "sensor is larger (give --size)"
            )


@kernel
def _longest_step_back(t: NDArray[np.int64], latest: int) -> tuple[int, int]:
    """And the latest time so far."""
    if not len(t):
        return 0, latest
    # Most blocks are in order, and this first loop vectorises.
    backward = t[0] < latest
    for i in range(len(t) - 1):
        backward |= t[i + 1] < t[i]
    if not backward:
        return 0, t[-1]
    longest = 0
    for now in t:
        latest = max(latest, now)
        longest = max(longest, latest - max(now, -_MAX_TIME_US))
    return longest, latest
