"""What every sensor file reader returns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.core.labels import Labels
from evdata.core.model import Size
from evdata.core.rig import Rig
from evdata.core.samples import Frame, Kind, Rows, Times

UNKNOWN_SIZE: Size = (2048, 4096)
"""Stands in for a sensor size that the file does not state, until all events have been seen."""


class VideoIndex(NamedTuple):
    """A video's frames in display order."""

    t: Times
    pts: NDArray[np.int64]
    is_key: NDArray[np.bool_]


class EncodedVideo(NamedTuple):
    path: Path
    frames: VideoIndex


Payload = Events | Frame | EncodedVideo | Rows
Packet = tuple[str, Payload]
"""A stream's name, and its next piece."""


@dataclass
class StreamInfo:
    kind: Kind
    size: Size | None = None
    lens: str = ""
    """Streams of one source with the same lens and size share their pixel grid."""
    clock: str = ""
    """Streams of one source with the same word here share a clock."""
    host_offset_us: int | None = None
    """The recording computer's time minus the stream's own, where the file holds both."""
    depth_scale: float | None = None
    """Metres per unit of depth."""
    read: int = 0
    rejected: int = 0
    """Events that were read but lie off the sensor or have no time."""

    def reject(self, count: int) -> None:
        """Count events that a reader does not hand on."""
        self.read += count
        self.rejected += count


@dataclass
class Source:
    """An opened file. Sizes, counts, rig and labels are final once `packets` is spent."""

    format: str
    device: str
    """A word for the kind of camera, which prefixes stream names that would clash."""
    streams: dict[str, StreamInfo]
    packets: Iterator[Packet] = field(default_factory=lambda: iter(()))
    cut_short: str | None = None
    """Why only a part of the file could be read."""
    skipped: dict[str, int] = field(default_factory=dict)
    """Counts of what the file holds besides its streams."""
    rig: Rig | None = None
    """The file's own calibration, by stream name."""
    labels: dict[str, Labels] = field(default_factory=dict)
    """By the name of the stream that they are on, and in that stream's time."""
    notes: list[str] = field(default_factory=list)
    """What a user should know of how the file was read, such as which stamps were used."""
    wanted: str | None = None
    """Set by a consumer that needs only one stream. A reader may then leave the others out."""

    @classmethod
    def of_events(cls, blocks: Iterable[Events], size: Size) -> Self:
        """One camera's events that come from no file, as the stream `events`."""
        packets = (("events", block) for block in blocks)
        return cls("", "", {"events": StreamInfo("events", size)}, packets)

    def wants(self, stream: str) -> bool:
        return self.wanted in (None, stream)

    def skip(self, what: str, count: int = 1) -> None:
        if count:
            self.skipped[what] = self.skipped.get(what, 0) + count

    def first(self, kind: Kind) -> str | None:
        return next((name for name, info in self.streams.items() if info.kind == kind), None)

    def events(self, stream: str | None = None) -> Iterator[Events]:
        """The blocks of one event stream, by default the first. There is at least one."""
        stream, is_empty = stream or self.first("events"), True
        for name, payload in self.packets:
            if name == stream and isinstance(payload, Events) and len(payload):
                is_empty = False
                yield payload
        if is_empty:
            raise FormatError("there are no events to write")


def times_of(payload: Payload) -> Times:
    if isinstance(payload, EncodedVideo):
        return payload.frames.t
    if isinstance(payload, Frame):
        return np.array([payload.t], np.int64)
    return payload.t if isinstance(payload, Events) else payload["t"]
