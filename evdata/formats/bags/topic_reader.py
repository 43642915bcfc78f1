"""Turns one topic's messages into streams, and keeps its time."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from evdata.core.errors import EvdataError
from evdata.core.samples import Kind
from evdata.formats.bags.container import Message
from evdata.formats.bags.fields import Fields
from evdata.formats.hints import Hints
from evdata.formats.source import Payload, StreamInfo

Piece = tuple[Kind, Payload]
Timing = Literal["stamps", "arrival", "sensor"]

_WRAP_US = 1 << 32
_NEAR_WRAP_US = 600_000_000
_MAX_STEP_BACK_US = 1_000_000
_STUCK_STAMPS = 3


class TopicError(EvdataError):
    """A topic cannot be stored as one stream."""


@dataclass
class DeviceClock:
    """Unwraps a 32-bit count of microseconds, for all the topics of a device."""

    latest_us: int | None = None

    def unwrap(self, t: Any) -> Any:
        """A time or an array of them, moved by whole wraps where that brings it near the latest."""
        if self.latest_us is None:
            return t
        wraps, miss = divmod(self.latest_us - t + _NEAR_WRAP_US, _WRAP_US)
        return t + _WRAP_US * wraps * ((miss < 2 * _NEAR_WRAP_US) & (abs(wraps) < 1 << 10))


class TopicReader(ABC):
    """Made from a topic's first few messages, which settle its streams and its clock."""

    def __init__(self, head: list[Message], hints: Hints) -> None:
        self.topic = head[0].topic
        self.streams: dict[Kind, StreamInfo] = {}
        self.skipped: Counter[str] = Counter()
        self.notes: list[str] = []
        self.clock = DeviceClock()
        stamps = [self._stamp_ns(message) for message in head]
        is_stuck = len(stamps) >= _STUCK_STAMPS and len(set(stamps)) == 1
        # At the very start of a simulation's time, a stamp of zero is true.
        is_set = any(stamps) or head[-1].arrival_ns < 1000
        self.is_stamped = is_set and not is_stuck
        self.timing: Timing = "stamps" if self.is_stamped else "arrival"
        self.first_stamp_us = max(stamps) // 1000
        lags = [m.arrival_ns - stamp for m, stamp in zip(head, stamps, strict=True) if stamp]
        self.lag_us = min(lags, key=abs, default=0) // 1000 if self.is_stamped else 0
        """How long after its stamp a message arrives."""
        self._latest_us: int | None = None
        self._latest_lag_us = self.lag_us

    @abstractmethod
    def read(self, message: Message) -> Iterable[Piece]: ...

    def finish(self) -> Iterable[Piece]:
        return ()

    def _stamp_ns(self, message: Message) -> int:
        return Fields(message).header()[0]

    def _time_us(self, message: Message, stamp_ns: int) -> int:
        arrival_us = message.arrival_ns // 1000
        if self.is_stamped and stamp_ns:
            t = self.clock.latest_us = self.clock.unwrap(stamp_ns // 1000)
            self._latest_lag_us = arrival_us - t
        else:
            t = arrival_us - self._latest_lag_us
            if self.is_stamped and t > 0:
                self._note(f"{self.topic.name}: messages with a zero stamp are timed by arrival")
        if self._latest_us is not None and t < self._latest_us - _MAX_STEP_BACK_US:
            raise TopicError(f"its time runs back by {(self._latest_us - t) / 1e6:.3f} s")
        self._latest_us = t
        return t

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)
