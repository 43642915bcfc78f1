"""What `predict` runs on: a file, a stored recording or a live device."""

import heapq
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evdata.core import progress
from evdata.core.errors import FormatError, NotFoundError, suggest
from evdata.core.events import Events
from evdata.core.lazy import load
from evdata.core.model import Size
from evdata.core.rig import Rig
from evdata.core.samples import IMU, Rows
from evdata.ingest.files import store_files
from evdata.ingest.stages import NamedFile
from evdata.store.change import Change
from evdata.store.dataset import is_dataset
from evdata.store.dataset import open as open_dataset
from evdata.store.recording import Recording
from evdata.tasks.options import PredictOptions

_PACKET_US = 10_000
_EVENT_DEVICES = "evk4", "davis346", "dvxplorer", "replay", "sim"


class Window(NamedTuple):
    t0: int
    t1: int
    events: Events
    imu: Rows
    """The samples within the window, if there is an IMU."""


class Feed(ABC):
    cameras: dict[str, Size]
    """The event streams."""
    rig: Rig | None
    recording: Recording | None = None
    """`None` for a live device."""
    skipped = 0
    """How many windows were passed over to keep up with a live device."""

    @property
    def lost(self) -> int:
        """How many of a device's events were dropped before the model saw them."""
        return 0

    @abstractmethod
    def packets(self) -> Iterator[tuple[str, Events]]:
        """Every camera's events as they come, some milliseconds at a time."""

    @abstractmethod
    def windows(self, duration_us: int) -> Iterator[Window]:
        """The first camera's events in adjoining windows, the empty ones too."""


class StoredFeed(Feed):
    recording: Recording

    def __init__(self, recording: Recording, seconds: float | None = None) -> None:
        first = recording.events()
        self.recording, self.rig = recording, recording.known_rig
        self.cameras = {name: recording[name].size for name in recording.names("events")}
        self._stop = first.span[0] + round(seconds * 1e6) if seconds else np.iinfo(np.int64).max

    def packets(self) -> Iterator[tuple[str, Events]]:
        self.recording.clocks_between(*self.cameras)
        each_camera = [self._packets_of(name) for name in self.cameras]
        return heapq.merge(*each_camera, key=lambda packet: packet[1].t[0])

    def windows(self, duration_us: int) -> Iterator[Window]:
        return self.windows_from(range(*self.recording.events().span, duration_us), duration_us)

    def windows_from(self, starts: Iterable[int], duration_us: int) -> Iterator[Window]:
        events, imus = self.recording.events(), self.recording.names("imu")
        for t0 in progress.track([t0 for t0 in starts if t0 < self._stop], "predict"):
            t1 = t0 + duration_us
            imu = self.recording[imus[0]].window(t0, t1) if imus else np.empty(0, IMU)
            yield Window(t0, t1, events.window(t0, t1), imu)

    def _packets_of(self, name: str) -> Iterator[tuple[str, Events]]:
        stream = self.recording[name]
        start, stop = 0, stream.count_before(min(self._stop, stream.span[1]))
        while start < stop:
            first = int(stream.rows(start, start + 1).t[0])
            end = min(stream.count_before(first + _PACKET_US), stop)
            yield name, stream.rows(start, end)
            start = end


@contextmanager
def opened(options: PredictOptions) -> Iterator[Feed]:
    path = Path(options.source).expanduser()
    if options.recording is not None:
        yield StoredFeed(open_dataset(options.source)[options.recording], options.seconds)
    elif options.source.partition(":")[0].lower() in _EVENT_DEVICES and not path.exists():
        with load("evdata.tasks.live_feed:listening")(options) as feed:
            yield feed
    elif is_dataset(options.source):
        names = suggest("", open_dataset(options.source))
        raise FormatError(f"{options.source} is a dataset, so name a recording after it; {names}")
    elif options.source.isalnum() and not path.exists():
        raise NotFoundError(
            f"{options.source} is no file, dataset or device; the devices are "
            f"{', '.join(_EVENT_DEVICES)}"
        )
    else:
        # A scratch dataset gives a file the same windows, in the same bounded memory.
        with tempfile.TemporaryDirectory() as folder:
            recording = Recording(scratch := open_dataset(folder, create=True), "file")
            entries = store_files(recording, [NamedFile(stream=None, path=path)], options)
            scratch.commit(Change({recording.name: entries}), "predict")
            if not recording.names("events"):
                raise FormatError(
                    f"{path} holds no events; give an event camera's file, or make events from a "
                    "video with `evdata simulate video`"
                )
            yield StoredFeed(recording, options.seconds)
