"""An event sensor: per-pixel thresholds, a refractory period, latency, noise and hot pixels."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.model import Size
from evdata.simulate.stages import SensorOptions

LogImage = NDArray[np.float32]

_HOT_PIXEL_HZ = 300
_LATENCY_JITTER = 0.25
_LOWEST_THRESHOLD_SHARE = 0.3
_BLOCK_EVENTS = 1 << 16


def simulate_events(
    frames: Iterable[tuple[int, LogImage]], size: Size, options: SensorOptions
) -> Iterator[Events]:
    """The events, in time order, of log brightness that runs linearly from frame to frame."""
    sensor, delayed = None, Events.allocate(0, size)
    for t, image in frames:
        if sensor is None:
            sensor = _Sensor(t, image, size, options)
            continue
        events = Events.concatenate([delayed, *sensor.advance(t, image)], size).in_time_order()
        # Latency carries some events past this frame, where they mix with the next one's.
        due = int(np.searchsorted(events.t, t))
        yield events[:due]
        delayed = events[due:]
    yield delayed


class _Sensor:
    def __init__(self, t: int, image: LogImage, size: Size, options: SensorOptions) -> None:
        self._size, self._options = size, options
        self._random = random = np.random.default_rng(options.seed)
        self._t, self._image = t, image.flatten()
        shares = random.normal(1, options.mismatch, (2, image.size))
        self._thresholds = (options.threshold * np.maximum(shares, _LOWEST_THRESHOLD_SHARE)).astype(
            "f4"
        )
        self._reference = self._image.copy()
        self._blind_until = np.full(image.size, -np.inf, np.float32)
        self._hot = random.integers(0, image.size, options.hot_pixels)
        self._scratch = tuple(np.empty(_BLOCK_EVENTS, dtype) for dtype in ("i8", "i8", "u1"))

    def advance(self, t: int, image: LogImage) -> list[Events]:
        options, duration, image = self._options, t - self._t, image.flatten()
        blocks, pixel = [self._noise(duration)], 0
        while pixel < image.size:
            pixel, count = _fire(
                (self._image, image, duration),
                (self._reference, self._thresholds, self._blind_until, options.refractory_us),
                pixel,
                *self._scratch,
            )
            elapsed, pixels, p = (column[:count] for column in self._scratch)
            delay = options.latency_us * self._random.normal(1, _LATENCY_JITTER, count).clip(0)
            blocks.append(self._events(elapsed + delay.astype(np.int64), pixels, p.copy()))
        self._t, self._image = t, image
        return blocks

    def _noise(self, duration_us: int) -> Events:
        random, seconds = self._random, duration_us / 1e6
        background = random.poisson(self._options.noise_hz * self._image.size * seconds)
        hot = np.repeat(self._hot, random.poisson(_HOT_PIXEL_HZ * seconds, len(self._hot)))
        pixels = np.r_[random.integers(0, self._image.size, background), hot]
        p = np.r_[random.integers(0, 2, background), np.ones_like(hot)].astype(np.uint8)
        return self._events(random.integers(0, duration_us, len(pixels)), pixels, p)

    def _events(
        self, elapsed: NDArray[np.int64], pixels: NDArray[np.int64], p: NDArray[np.uint8]
    ) -> Events:
        y, x = np.divmod(pixels, self._size[0])
        return Events.unchecked(self._t + elapsed, x.astype("u2"), y.astype("u2"), p, self._size)


@kernel
def _fire(
    light: tuple[LogImage, LogImage, int],
    state: tuple[LogImage, LogImage, LogImage, int],
    first: int,
    elapsed: NDArray[np.int64],
    pixels: NDArray[np.int64],
    p: NDArray[np.uint8],
) -> tuple[int, int]:
    """Emit the crossings of pixels from `first` on. Return where to go on, and how many there are.

    `blind_until` counts from the start of the interval, and is -inf for a pixel that can see.
    """
    before, after, duration = light
    reference, thresholds, blind_until, refractory = state
    count = 0
    for i in range(first, len(after)):
        change = after[i] - reference[i]
        if blind_until[i] < 0 and -thresholds[0, i] < change < thresholds[1, i]:
            continue
        slope = (after[i] - before[i]) / duration
        while blind_until[i] <= duration:
            if blind_until[i] >= 0:
                # A pixel that wakes measures from the light it finds, not from its last event.
                reference[i], blind_until[i] = before[i] + slope * blind_until[i], -np.inf
            brighter = int(slope > 0)
            level = reference[i] + (2 * brighter - 1) * thresholds[brighter, i]
            crossing = (level - before[i]) / slope
            if slope == 0 or crossing > duration:
                break
            if count == len(p):
                return i, count
            blind_until[i] = max(crossing, 0) + refractory
            elapsed[count], pixels[count], p[count] = max(crossing, 0), i, brighter
            count += 1
        blind_until[i] -= duration
    return len(after), count
