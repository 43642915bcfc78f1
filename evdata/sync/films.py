"""The stream to be synced, as a film: instants on its own clock, and what changed between them."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.core import progress
from evdata.core.camera import Floats
from evdata.core.errors import RefusedError
from evdata.core.samples import Times
from evdata.represent.brightness import grey, log_image
from evdata.store.events.stream import EventStream
from evdata.store.frame_stream import FrameStream
from evdata.store.recording import Recording
from evdata.sync.pictures import Picture, View, blur
from evdata.sync.timelines import EventTimeline, Steps, Timeline

MIN_FRAMES = 6
MAX_HOURS = 4

_SHORTEST_PERIOD_US = 24_000
_EVENT_PERIOD_US = 25_000
_MAX_PAIRS, _MAX_KEPT_CELLS = 600, 60_000_000
_STEPS_PER_FRAME = 8
_INTERPOLATION_ERROR_IN_FRAMES = 0.06
_NOISE_RANGE = 0.03, 0.12
_DEPTH_NOISE, _DEPTH_EDGE = 0.02, 0.1

Span = tuple[float, float]
"""Seconds from a stream's start."""


class Film(ABC):
    is_signed = True
    """Whether its changes tell brighter from darker."""
    min_zncc = 0.35
    model_error_cells = 0.04
    """How far from its true place an edge may seem to be, in all frames alike."""
    longest_readout_us = 0
    """Of a rolling shutter."""

    def __init__(self, view: View, times: Times, extent: tuple[int, int]) -> None:
        if len(times) < MIN_FRAMES:
            raise RefusedError(f"it is too short to give {MIN_FRAMES} frames")
        self.view, self.times = view, times
        self.extent = extent
        """Of the whole stream, of which the film may be a span."""
        self.period_us = int(np.median(np.diff(times)))
        self.max_pairs = min(_MAX_PAIRS, _MAX_KEPT_CELLS // view.rows.size)
        self.kept: dict[int, NDArray[np.float16]] = {}
        """Changes that need not be decoded again."""

    def change(self, pair: int) -> Picture:
        """From one instant to the next."""
        if pair not in self.kept:
            self.kept[pair] = self.read_change(pair).astype(np.float16)
        return self.kept[pair].astype(np.float32)

    @cached_property
    def moments(self) -> Floats:
        """(3, pairs): the activity, and its first moments in x and y."""
        moments = np.zeros((3, len(self.times) - 1))
        stretch, liveliest = -(-len(self.times) // self.max_pairs), 0
        for pair in progress.track(range(moments.shape[1]), "activity"):
            change = self.read_change(pair)
            moments[:, pair] = picture_moments(moving(change))
            # Keeping each stretch's liveliest pair spares a second pass through a video.
            if pair % stretch == 0 or moments[0, pair] > moments[0, liveliest]:
                self.kept.pop(liveliest if pair % stretch else -1, None)
                self.kept[pair], liveliest = change.astype(np.float16), pair
        return moments * self.period_us / np.diff(self.times)

    @abstractmethod
    def read_change(self, pair: int) -> Picture: ...


class FrameFilm(Film):
    def __init__(self, view: View, stream: FrameStream, span: Span | None) -> None:
        times = stream.own_times
        extent = int(times[0]), int(times[-1]) + 1
        first, stop = np.searchsorted(times, _window(*extent, span))
        # Fast video changes too little from one frame to the next.
        stride = math.ceil(_SHORTEST_PERIOD_US / np.median(np.diff(times))) if times[1:].size else 1
        self._stream, self._numbers = stream, np.arange(first, stop, stride)
        self._latest: tuple[int, Picture] | None = None
        super().__init__(view, times[self._numbers], extent)
        self.longest_readout_us = self.period_us // stride

    def read_change(self, pair: int) -> Picture:
        before = self._latest[1] if self._latest and self._latest[0] == pair else self._read(pair)
        self._latest = pair + 1, self._read(pair + 1)
        return self.view.place(self._difference(before, self._latest[1]))

    def _read(self, instant: int) -> Picture:
        return self._picture(self._stream[self._numbers[instant]])

    def _picture(self, frame: NDArray[Any]) -> Picture:
        return log_image(self.view.shrink(grey(frame)))

    def _difference(self, before: Picture, after: Picture) -> Picture:
        """Less its median, which is auto-exposure: no other camera sees that."""
        change = after - before
        return change - np.median(change[::4, ::4])


class DepthFilm(FrameFilm):
    """Depth says nothing of brightness, only where an outline has passed."""

    is_signed = False
    min_zncc = 0.25
    """Low, since a moving camera gives events wherever there is texture too."""
    model_error_cells = 0.06

    def _picture(self, frame: NDArray[Any]) -> Picture:
        # Unknown depth counts as far away, and the median fills small holes.
        return cv2.medianBlur(np.nan_to_num(1 / frame), 5)

    def _difference(self, before: Picture, after: Picture) -> Picture:
        relative = np.abs(after - before) / (after + before + 1e-6)
        return self.view.shrink(((relative - _DEPTH_NOISE) / _DEPTH_EDGE).clip(0, 1))


class EventFilm(Film):
    model_error_cells = 0.1
    """Both sensors lag, each in its own way."""

    def __init__(self, view: View, stream: EventStream, span: Span | None) -> None:
        self._timeline = EventTimeline(stream)
        super().__init__(
            view, np.arange(*_window(*stream.span, span), _EVENT_PERIOD_US), stream.span
        )

    @cached_property
    def moments(self) -> Floats:
        return self._timeline.moments(int(self.times[0]), self.period_us, len(self.times) - 1)

    def read_change(self, pair: int) -> Picture:
        t0, t1 = self.times[pair : pair + 2].tolist()
        steps = self._timeline.steps(t0, t1, undoes_lag=True)
        picture = self._timeline.grid.picture(steps.cells, steps.weights)
        return self.view.place(self.view.shrink(picture))


class FrameTimeline:
    """For a recording with no events. Brightness is taken to run evenly from frame to frame."""

    def __init__(self, recording: Recording, name: str) -> None:
        self._film = film_of(recording, name, name, None)
        self._times = recording.clock(name).to_recording(self._film.times)
        self.grid, self.span = self._film.view.grid, recording[name].span
        self.model_error_us = _INTERPOLATION_ERROR_IN_FRAMES * self._film.period_us

    def moments(self, start: int, step: int, count: int) -> Floats:
        amounts = self._film.moments * np.diff(self._times) / self._film.period_us
        edges = start + step * np.arange(count + 1)
        return np.diff([np.interp(edges, self._times, np.r_[0, a.cumsum()]) for a in amounts])

    def steps(self, t0: int, t1: int, undoes_lag: bool) -> Steps:
        first, last = np.searchsorted(self._times, [t0 + 1, t1]).clip(1, len(self._times) - 1)
        pieces = []
        for pair in range(first - 1, last):
            change = self._film.read_change(pair)
            cells = np.flatnonzero(moving(change)).astype(np.int32)
            start, stop = self._times[pair : pair + 2].tolist()
            edges = start + np.arange(2 * _STEPS_PER_FRAME) * (stop - start) // (
                2 * _STEPS_PER_FRAME
            )
            weights = change.ravel()[cells] / _STEPS_PER_FRAME
            pieces += [
                (np.full(len(cells), t), cells, weights * (t0 <= t < t1)) for t in edges[1::2]
            ]
        return Steps(*map(np.concatenate, zip(*pieces, strict=True)))


def timeline_of(recording: Recording, name: str) -> Timeline:
    if name in recording.names("events"):
        return EventTimeline(recording[name])
    return FrameTimeline(recording, name)


def film_of(recording: Recording, name: str, onto: str, span: Span | None) -> Film:
    stream, view = recording[name], View(recording, name, onto)
    if stream.record.kind == "events":
        storage = recording.dataset.history.storage
        return EventFilm(view, EventStream(storage, name, stream.record), span)
    return (DepthFilm if stream.record.kind == "depth" else FrameFilm)(view, stream, span)


def moving(change: Picture) -> Picture:
    """How much each pixel changed, beyond noise."""
    size = np.abs(blur(change, 1))
    return np.maximum(size - np.clip(5 * np.median(size[::4, ::4]), *_NOISE_RANGE), 0)


def picture_moments(activity: Picture) -> list[float]:
    columns, rows = activity.sum(axis=0), activity.sum(axis=1)
    return [rows.sum(), columns @ np.arange(len(columns)), rows @ np.arange(len(rows))]


def _window(start: int, stop: int, span: Span | None) -> tuple[int, int]:
    if span:
        start, stop = start + round(span[0] * 1e6), min(start + round(span[1] * 1e6), stop)
    if stop - start > MAX_HOURS * 3600e6:
        raise RefusedError(f"it lasts more than {MAX_HOURS} hours, so it needs a span")
    return start, stop
