"""An event sensor: per-pixel thresholds, a refractory period, latency, noise and hot pixels."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.model import Size
from evdata.simulate.stages import SensorOptions

LogImage = NDArray[np.float32]
Pixels = NDArray[np.int64]
"""Numbered row by row."""
Change = tuple[Pixels, LogImage]
"""k pixels, and their (n, k) log brightness at the ends of n equal parts of a step."""
_Columns = tuple[NDArray[Any], ...]

_HOT_PIXEL_HZ = 300
_LATENCY_JITTER = 0.25
_LOWEST_THRESHOLD_SHARE = 0.3
_FIRST_CAPACITY = 1 << 16


def simulate_events(
    frames: Iterable[tuple[int, LogImage]], size: Size, options: SensorOptions
) -> Iterator[Events]:
    """The events, in time order, of log brightness that runs linearly from frame to frame."""
    sensor = None
    for t, image in frames:
        if sensor is None:
            sensor = Sensor(t, image, options)
        else:
            yield sensor.advance(t, image)
    yield sensor.finish() if sensor else Events.allocate(0, size)


class Sensor:
    """The model a step at a time, for scenes that react to its events or change only in places."""

    def __init__(self, t: int, image: LogImage, options: SensorOptions) -> None:
        self.size = image.shape[1], image.shape[0]
        self._options, self._start, self._t = options, t, t
        self._random = random = np.random.default_rng(options.seed)
        shares = random.normal(1, options.mismatch, (2, image.size)).clip(_LOWEST_THRESHOLD_SHARE)
        self._thresholds = (options.threshold * shares).astype(np.float32)
        self._light = image.astype(np.float32).ravel()
        self._reference, self._wakes = self._light.copy(), np.zeros(image.size)
        self._hot = random.integers(0, image.size, options.hot_pixels)
        self._due = np.empty(image.size, np.int64)
        self._fired = Events.allocate(_FIRST_CAPACITY, self.size)
        self._delayed = Events.allocate(0, self.size)

    def advance(self, t: int, image: LogImage) -> Events:
        """The events since the last step and before `t`, in time order."""
        if image.shape != self.size[::-1]:
            raise FormatError(f"an image of shape {image.shape} does not fit a {self.size} sensor")
        light = image.astype(np.float32).ravel()
        due = self._due[: _find_due(light, self._reference, self._thresholds, self._due)]
        events = self._step(t, [(due, light.take(due)[None])])
        self._light = light
        return events

    def advance_pixels(self, t: int, changes: Iterable[Change]) -> Events:
        """As `advance`, where only some pixels change, each in one of the `changes` at most.

        The others keep their light and cost nothing.
        """
        return self._step(t, [self._checked(*change) for change in changes])

    def finish(self) -> Events:
        """The events that latency has carried past the last step."""
        return self._delayed

    def _checked(self, pixels: Pixels, light: LogImage) -> Change:
        if light.shape[1:] != pixels.shape or ((pixels < 0) | (pixels >= len(self._light))).any():
            raise FormatError("a change takes k pixels of the sensor, and light of shape (n, k)")
        return np.ascontiguousarray(pixels, np.int64), np.ascontiguousarray(light, np.float32)

    def _step(self, t: int, changes: list[Change]) -> Events:
        noise, count, options = self._noise(t - self._t), 0, self._options
        step = self._t - self._start, t - self._t, options.refractory_us, self.size[0]
        state = self._light, self._reference, self._thresholds, self._wakes
        for change in changes:
            done, count = _fire(change, step, state, self._fired.columns, 0, count)
            while done < change[1].size:
                self._fired = Events.concatenate([self._fired] * 2, self.size)
                done, count = _fire(change, step, state, self._fired.columns, done, count)
        fired = self._fired[:count]
        _delay(fired.t, self._t, self._random.standard_normal(count), options.latency_us)
        events = _in_time_order(Events.concatenate([self._delayed, noise, fired], self.size))
        # Latency carries some events past this step, where they mix with the next one's.
        due = int(np.searchsorted(events.t, t))
        self._t, self._delayed = t, events[due:]
        return events[:due]

    def _noise(self, duration_us: int) -> Events:
        random, seconds, area = self._random, duration_us / 1e6, len(self._light)
        background = random.poisson(self._options.noise_hz * area * seconds)
        hot = np.repeat(self._hot, random.poisson(_HOT_PIXEL_HZ * seconds, len(self._hot)))
        pixels = np.concatenate([random.integers(0, area, background), hot])
        p = np.ones(len(pixels), np.uint8)
        p[:background] = random.integers(0, 2, background)
        t = self._t + random.integers(0, duration_us, len(pixels))
        y, x = np.divmod(pixels, self.size[0])
        return Events.unchecked(t, x.astype("u2"), y.astype("u2"), p, self.size)


def _in_time_order(events: Events) -> Events:
    """Counting is several times quicker than numpy's sort, unless events are far apart."""
    if not len(events) or (span := int(np.ptp(events.t))) > 16 * len(events):
        return events.in_time_order()
    ordered = Events.allocate(len(events), events.size)
    _count_into(ordered.columns, events.columns, np.zeros(span + 2, np.uint32))
    return ordered


@kernel
def _count_into(ordered: _Columns, events: _Columns, places: NDArray[np.uint32]) -> None:
    (t, x, y, p), first = events, events[0].min()
    for i in range(len(t)):
        places[np.uint64(t[i] - first + 1)] += 1
    for i in range(1, len(places)):
        places[i] += places[i - 1]
    for i in range(len(t)):
        at = places[np.uint64(t[i] - first)]
        places[np.uint64(t[i] - first)] = at + 1
        ordered[0][at], ordered[1][at], ordered[2][at], ordered[3][at] = t[i], x[i], y[i], p[i]


@kernel
def _delay(elapsed: NDArray[np.int64], start: int, normal: NDArray[Any], latency: int) -> None:
    for i in range(len(elapsed)):
        elapsed[i] += start + int(latency * max(1 + _LATENCY_JITTER * normal[i], 0))


@kernel
def _find_due(light: LogImage, reference: LogImage, thresholds: LogImage, due: Pixels) -> int:
    """The pixels that are blind or past a threshold. Neither loop has a branch to mispredict."""
    is_quiet, down, up = np.empty(len(light), np.bool_), thresholds[0], thresholds[1]
    for i in range(len(light)):
        change = light[i] - reference[i]
        is_quiet[i] = (change > -down[i]) & (change < up[i])
    count = 0
    for i in range(len(light)):
        due[np.uint64(count)] = i
        count += not is_quiet[i]
    return count


@kernel
def _fire(
    change: Change,
    step: tuple[int, int, int, int],
    state: tuple[LogImage, LogImage, LogImage, NDArray[np.float64]],
    fired: _Columns,
    done: int,
    count: int,
) -> tuple[int, int]:
    """Add crossings to `fired` until it is full. Return how much light is done, and the count.

    A blind pixel's reference is NaN, and `wakes` says until when.
    """
    (pixels, course), (began, whole, refractory, width) = change, step
    (light, reference, thresholds, wakes), (elapsed, x, y, p) = state, fired
    duration, k = whole / max(len(course), 1), max(len(pixels), 1)
    for part in range(done // k, len(course)):
        offset, after = part * duration, course[part]
        for n in range(max(done - part * k, 0), len(pixels)):
            i = np.uint32(pixels[np.uint64(n)])
            before, level = light[i], reference[i]
            slope = (after[np.uint64(n)] - before) / duration
            brighter = np.uint8(slope > 0)
            stride = (2.0 * brighter - 1) * thresholds[brighter, i]
            blind = wakes[i] - began - offset if np.isnan(level) else -np.inf
            while blind <= duration:
                if np.isnan(level):
                    # A pixel that wakes measures from the light it finds, not from its last event.
                    level = np.float32(before + slope * max(blind, 0))
                crossing = max((level + stride - before) / slope, 0)
                if slope == 0 or not crossing <= duration:
                    break
                at = np.uint64(count)
                if at == len(p):
                    reference[i] = level
                    return part * k + n, count
                elapsed[at], p[at] = offset + crossing, brighter
                y[at], x[at] = i // np.uint32(width), i % np.uint32(width)
                count += 1
                level, blind = np.float32(np.nan), np.float32(crossing + refractory)
            reference[i], light[i] = level, after[np.uint64(n)]
            wakes[i] = began + offset + blind
    return course.size, count
