"""An event camera and an RGB camera that count the photons of one scene, through the same lens.

The constants are round figures for sensors of the IMX636's generation, not a measured device's.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.core.events import Events
from evdata.core.samples import Image, Times
from evdata.simulate.sensor import LogImage, simulate_events
from evdata.simulate.stages import SensorOptions

EVENT_PIXEL_UM = 4.86
GAMMA = 2.2

_SENSOR_LUX_PER_LUX = 1 / 16
"""Of a white surface, at f/2."""
_ELECTRONS_PER_UM2_LUX_S = 4090 * 0.6
"""The photons of green light, times a quantum efficiency."""
_DARK_LUX = 0.02
"""The event pixel's dark current, as light on the sensor."""
_FASTEST_US, _SLOWING_US_LUX = 100, 4500
"""Its time constant is 0.1 ms in bright light, and 1 ms at 5 lux on the sensor."""
_NOISE_HZ_BY_LUX = (5, 1000), (10, 0.1)
_MID_GREY, _FULL_WELL, _READ_NOISE, _BLACK_LEVEL = 0.18, 10_000, 2, 64
_FILTER_SHARE = 1 / 3


class Film(NamedTuple):
    """A scene through time. The frame's instant is 0."""

    times: Times
    reflectances: NDArray[np.float32]
    """(n, h, w, 3), linear, from 0 to 1."""


def event_camera(film: Film, lux: float, seed: int) -> Events:
    """In the dark its pixels lag, lose contrast to the dark current, and fire more at random."""
    sensor_lux = np.stack([cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in film.reflectances])
    sensor_lux *= lux * _SENSOR_LUX_PER_LUX
    noise_hz = np.exp(np.interp(np.log(sensor_lux[0].mean()), *np.log(_NOISE_HZ_BY_LUX)))
    options = SensorOptions(noise_hz=noise_hz, hot_pixels=0, latency_us=0, seed=seed)
    size = sensor_lux.shape[2], sensor_lux.shape[1]
    blocks = simulate_events(_photoreceptors(film.times, sensor_lux + _DARK_LUX), size, options)
    return Events.concatenate(list(blocks), size)


def _photoreceptors(times: Times, currents: NDArray[np.float32]) -> Iterator[tuple[int, LogImage]]:
    level = np.log(currents[0])
    for t, step, current in zip(
        times.tolist(), [0, *np.diff(times).tolist()], currents, strict=True
    ):
        settled = -np.expm1(-step / (_FASTEST_US + _SLOWING_US_LUX / current))
        level = level + settled * (np.log(current) - level)
        yield t, level


def exposure_us(film: Film, lux: float, pixel_um: float, longest_us: float) -> float:
    """As automatic exposure sets it. Past `longest_us`, gain makes up the rest."""
    rate = _electrons_per_us(lux, pixel_um) * float(film.reflectances[0].mean())
    return min(_MID_GREY * _FULL_WELL / rate, longest_us)


def rgb_camera(film: Film, lux: float, pixel_um: float, longest_us: float, seed: int) -> Image:
    """With motion blur, a Bayer filter, shot noise and read noise. The shutter is global."""
    exposure, random = exposure_us(film, lux, pixel_um, longest_us), np.random.default_rng(seed)
    edges = np.r_[film.times[0], (film.times[1:] + film.times[:-1]) / 2, film.times[-1]]
    shown_us = np.diff(edges.clip(-exposure / 2, exposure / 2)).astype(np.float32)
    light = np.tensordot(shown_us, film.reflectances, 1) * _electrons_per_us(lux, pixel_um)
    rows, columns = np.indices(light.shape[:2])
    mosaic = light[rows, columns, rows % 2 + columns % 2]
    electrons = random.normal(random.poisson(mosaic).clip(max=_FULL_WELL), _READ_NOISE)
    raw = np.rint(electrons + _BLACK_LEVEL).clip(0).astype(np.uint16)
    colours = cv2.cvtColor(raw, cv2.COLOR_BayerRGGB2RGB).astype(np.float32) - _BLACK_LEVEL
    shares = (colours * _MID_GREY / mosaic.mean()).clip(0, 1)
    return np.rint(255 * shares ** (1 / GAMMA)).astype(np.uint8)


def _electrons_per_us(lux: float, pixel_um: float) -> float:
    return lux * _SENSOR_LUX_PER_LUX * _ELECTRONS_PER_UM2_LUX_S * pixel_um**2 * _FILTER_SHARE / 1e6
