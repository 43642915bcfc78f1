"""What `evdata record` knows of a take, stored as the recording's `take` entry."""

from collections.abc import Iterable
from typing import Literal

from pydantic import JsonValue

from evdata.core.model import Model

Cause = Literal["dropped", "skipped", "stall", "unplugged", "burst", "late", "no pulses"]
"""The first four mean that data is missing:

- `dropped`: the recorder could not keep up, or had to refuse samples
- `skipped`: the device or its driver lost packets or frames
- `stall`: a busy event stream fell silent
- `unplugged`: the device failed, and the take went on without it
- `burst`: the event rate leapt tenfold, which can saturate the sensor's readout
- `late`: the data is whole, but reached the computer late
- `no pulses`: trigger pulses were expected and did not come
"""

LOSSES: tuple[Cause, ...] = ("dropped", "skipped", "stall", "unplugged")

_JOINED_WITHIN_US = 20_000


class BadInterval(Model):
    """`[t0, t1)` in the stream's own time; `recording.clock(stream)` maps it to the recording's."""

    stream: str
    cause: Cause
    t0: int
    t1: int
    lost: int | None = None
    """How many events, frames or rows are missing, where that is known."""


class DeviceRecord(Model):
    model: str
    serial: str | None = None
    settings: dict[str, JsonValue] = {}
    """Those in effect, which may differ from those asked for."""
    streams: tuple[str, ...] = ()


class Take(Model):
    state: Literal["open", "complete", "interrupted"] = "open"
    reason: str = ""
    """Why it was interrupted."""
    started: str
    devices: dict[str, DeviceRecord]
    bad_intervals: tuple[BadInterval, ...] = ()
    host_times: dict[str, tuple[tuple[int, int], ...]] = {}
    """By `Stream.device`: its own time and the computer's, in microseconds, about once a second."""


def joined(intervals: Iterable[BadInterval]) -> tuple[BadInterval, ...]:
    """Neighbours of one stream and cause become one interval."""
    result: list[BadInterval] = []
    for new in sorted(intervals, key=lambda each: (each.stream, each.cause, each.t0)):
        last = result[-1] if result else None
        is_same = last and (last.stream, last.cause) == (new.stream, new.cause)
        if last and is_same and new.t0 <= last.t1 + _JOINED_WITHIN_US:
            lost = None if last.lost is None or new.lost is None else last.lost + new.lost
            result[-1] = last.model_copy(update={"t1": max(last.t1, new.t1), "lost": lost})
        else:
            result.append(new)
    return tuple(result)
