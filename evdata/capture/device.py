"""What the recorder asks of a device."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

from evdata.core.errors import EvdataError
from evdata.core.events import Events
from evdata.core.samples import Frame, Rows
from evdata.core.stage import Options
from evdata.formats.source import Source, times_of
from evdata.store.takes.records import DeviceRecord

POLL_S = 0.05
"""The longest that a device should wait for data before it yields `None`."""

_EPOCH_NS = time.time_ns() - time.monotonic_ns()

Samples = Events | Frame | Rows


class DeviceError(EvdataError):
    """A device cannot be opened, or has failed."""


class Overflow:
    """The driver lost data between a stream's last reading and its next."""


class Reading(NamedTuple):
    stream: str
    samples: Samples | Overflow
    """On the device's own clock, and never empty."""
    host_us: int
    """When the computer had the last of them."""


class Settings(Options):
    expect_triggers: bool = False
    """Mark each second without a trigger pulse as bad."""


class Device(ABC):
    """Made from the text after `KIND:` and its settings, and open from then until `close`."""

    settings_model: ClassVar[type[Settings]] = Settings

    source: Source
    """Its streams and factory calibration. The packets come from `read`."""
    record: DeviceRecord
    settings: Any
    clock: str | None = None
    """Devices with the same word here are wired to one clock."""
    is_tunable = False
    """Whether it may take new settings while it runs, which no recording allows."""

    @abstractmethod
    def __init__(self, address: str, settings: Any) -> None: ...

    @abstractmethod
    def read(self, start_us: int) -> Iterator[Reading | None]:
        """Ends only where a file does. A device that fails raises `DeviceError`."""

    @abstractmethod
    def close(self) -> None: ...


def host_us() -> int:
    """Unix time, on a clock that is never stepped."""
    return (time.monotonic_ns() + _EPOCH_NS) // 1000


def extent(samples: Samples) -> tuple[int, int, int]:
    """The first and last time, and the count."""
    t = times_of(samples)
    return int(t[0]), int(t[-1]), len(t)


def without_secrets(text: str) -> str:
    """An address or pipeline as it may be shown and stored."""
    text = re.sub(r"://[^/\s]*@", "://", text)
    text = re.sub(r"(://[^?\s]*)\?[^\s\"']*", r"\1", text)
    return re.sub(r"(?i)([\w-]*(?:pw|pass|token|key)[\w-]*=)(\"[^\"]*\"|\S+)", r"\1...", text)
