"""A detector at work on a feed: each window's events to tracked boxes."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.core.model import Size
from evdata.core.samples import Rows, Times
from evdata.label.detectors import EventDetector
from evdata.label.stages import LabelDetect
from evdata.label.tracking import Linker, longest_gap
from evdata.store.events.windows import Cut
from evdata.store.recording import Recording
from evdata.tasks.drone.detector import DEFAULT_MIN_SCORE, Detector
from evdata.tasks.drone.live_shake import LiveSteadier
from evdata.tasks.drone.shake import Steadier, lens_of
from evdata.tasks.feed import Feed, StoredFeed

_MOST_FRAMES = 10_000_000


class Sighting(NamedTuple):
    t: int
    """The middle of the window."""
    events: Events
    """As the model saw them."""
    boxes: Rows
    seconds: float
    """From the window's events to its tracked boxes."""


class Watch:
    """Iterate over it for a `Sighting` of each frame. A device's stale frames are left out."""

    def __init__(
        self, feed: Feed, detector: Detector, min_score: float = DEFAULT_MIN_SCORE
    ) -> None:
        self._feed, self._detector, self._min_score = feed, detector, min_score
        self.camera, self.size = next(iter(feed.cameras.items()))
        self.inputs: list[str] = []
        """The keys of a stored recording's entries that the boxes depend on."""
        self.steadier: Steadier | LiveSteadier | None = None
        window_us, is_steady = detector.card.window_us, detector.framing.steady
        if isinstance(feed, StoredFeed):
            times, self.inputs = instants(feed.recording, self.camera, detector)
            self._windows = feed.windows_from((times - window_us // 2).tolist(), window_us)
            self.steadier = Steadier(feed.recording) if is_steady else None
        else:
            times, self._windows = np.array([0, window_us]), feed.windows(window_us)
            lens = lens_of(feed.rig, self.camera, self.size)
            self.steadier = LiveSteadier(lens) if is_steady else None
        self._linker = Linker(longest_gap(times))

    def __iter__(self) -> Iterator[Sighting]:
        # Loading the kernels and the network's first run would otherwise cost a device frames.
        self._detector.find(_speck(self.size), 0)
        for t0, t1, events, imu in self._windows:
            started, t = time.perf_counter(), (t0 + t1) // 2
            if isinstance(self.steadier, LiveSteadier):
                events = self.steadier(events, t, imu)
            elif self.steadier:
                events = self.steadier(events, t)
            boxes = self._linker(self._detector.find(events, t, self._min_score))
            yield Sighting(t, events, boxes, time.perf_counter() - started)


def instants(recording: Recording, stream: str, detector: Detector) -> tuple[Times, list[str]]:
    """The frames' times, or adjoining windows' middles, and the entries that a search reads."""
    (start, stop), window_us = recording.events(stream).span, detector.card.window_us
    reach, inputs = window_us // 2, [f"streams/{stream}"]
    if detector.framing.steady and (imus := recording.names("imu")):
        inputs += ["rig", *(f"streams/{name}" for name in imus)]
    if recording.names("frames"):
        frames = recording.frames()
        inputs += [f"streams/{frames.name}", *recording.clocks_between(stream, frames.name)]
        if len(
            times := frames.times[slice(*frames.times.searchsorted([start - reach, stop + reach]))]
        ):
            return times, inputs
    if (stop - start) // window_us > _MOST_FRAMES:
        raise FormatError(
            f"the events span {(stop - start) / 3.6e9:,.0f} hours, which is over {_MOST_FRAMES:,} "
            "frames; check their times with `evdata info`"
        )
    return np.arange(start, stop, window_us) + reach, inputs


def open_for_labelling(recording: Recording, stream: str, options: LabelDetect) -> EventDetector:
    """The back end of `label detect --detector events:WEIGHTS`."""
    detector = Detector.open(options.detector.file or Path(options.detector.name))
    events, cut = recording.events(stream), Cut(detector.card.window_us)
    times, inputs = instants(recording, stream, detector)
    steadier = Steadier(recording, stream) if detector.framing.steady else None

    def find(t: int) -> Rows:
        window = cut.at(events, t)
        return detector.find(
            steadier(window.events(), t) if steadier else window, t, options.min_score
        )

    return EventDetector(detector.card.classes, times, inputs, find)


def _speck(size: Size) -> Events:
    x, y = np.indices([min(side, 16) for side in size]).reshape(2, -1)
    return Events(np.arange(len(x)), x, y, x % 2, size)
