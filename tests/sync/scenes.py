"""A blob on a known path, as small cameras see it."""

import numpy as np

import evdata
from evdata import Events, stages
from evdata.represent.brightness import log_brightness
from evdata.simulate.sensor import simulate_events
from evdata.simulate.stages import SensorOptions
from tests.support import raw_file, video_file

OFFSET_US = 137_000
EVENT_LENS, FRAME_LENS = ((64, 48), 17), ((96, 80), 21)
"""Each a size, and the pixels in a unit of the path."""


def wandering(t):
    return np.sin([1.9 * t, 2.7 * t + 1]) * 0.6 + np.sin([5.3 * t + 2, 0.77 * t]) * 0.4


def still(t):
    return np.zeros(2)


def periodic(t):
    return np.sin([2 * np.pi * t, 4 * np.pi * t])


def picture(place, lens):
    size, pixels_per_unit = lens
    x, y = np.subtract(size, 1) / 2 + place * pixels_per_unit
    across, down = (
        np.exp(-(((np.arange(n) - c) / (0.25 * pixels_per_unit)) ** 2))
        for n, c in zip(size, (x, y), strict=True)
    )
    return 200 - 170 * np.outer(down, across)


def events_of(path_of, seconds, lens=EVENT_LENS, step_s=0.005, **sensor):
    instants = np.arange(0, seconds, step_s)
    light = ((round(t * 1e6), log_brightness(picture(path_of(t), lens))) for t in instants)
    blocks = simulate_events(light, lens[0], SensorOptions(latency_us=0, **sensor))
    return Events.concatenate(list(blocks), lens[0])


def frames_of(path_of, times_us):
    return [picture(path_of(t / 1e6), FRAME_LENS).astype(np.uint8) for t in times_us]


def frame_times(seconds, drift_ppm=0):
    """On the event clock, at a nominal 25 Hz."""
    elapsed = np.arange(int((seconds - 0.3) * 25)) * 40_000
    return OFFSET_US + np.rint(elapsed * (1 + drift_ppm / 1e6)).astype(int)


def record(dataset, events, frames=None, triggers=(), times_ms=None):
    """The recording `take`."""
    files = [raw_file(dataset.with_suffix(".raw"), events, triggers)]
    if frames is not None:
        files.append(video_file(dataset.with_suffix(".mp4"), frames, times_ms))
    stages.ingest(dataset, "take", files)


def film(dataset, path_of, seconds, drift_ppm=0, step_s=0.005):
    times = frame_times(seconds, drift_ppm)
    record(dataset, events_of(path_of, seconds, step_s=step_s), frames_of(path_of, times))
    return times


def take(dataset):
    return evdata.open(dataset)["take"]


def error_us(dataset, truth, stream="rgb"):
    return np.abs(take(dataset)[stream].times - truth).max()
