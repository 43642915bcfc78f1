"""The textures and the light of a forest. Brightness is logarithmic throughout."""

from typing import NamedTuple

import numpy as np


class Texture(NamedTuple):
    """Three octaves of noise."""

    level: float
    contrast: float
    across: float
    along: float
    """Cells of the coarsest octave in a metre, or for the backdrop in a radian."""


class Look(NamedTuple):
    bark: Texture
    ground: Texture
    backdrop: Texture
    sun: float
    """How much brighter a trunk's left side is than its middle."""
    clouds: tuple[float, float, float]
    """The depth, the rate in radians a second, and the phase of the changing light."""
    pattern: int

    def daylight(self, seconds: float) -> float:
        depth, rate, phase = self.clouds
        return depth * (np.sin(rate * seconds + phase) + 0.3 * np.sin(2.7 * rate * seconds))


_Ranges = tuple[tuple[float, float], ...]


def pines(random: np.random.Generator) -> Look:
    """Dark bark with upright furrows, on a patchy floor. The policy learns to fly here."""
    return _drawn(
        random,
        bark=((-2.2, -1.6), (0.25, 0.55), (3, 7), (0.8, 2)),
        ground=((-1.9, -1.3), (0.15, 0.4), (0.6, 1.5), (0.6, 1.5)),
        backdrop=((-1.2, -0.7), (0.1, 0.35), (4, 10), (3, 8)),
    )


def birches(random: np.random.Generator) -> Look:
    """Pale bark with level bands, on leaf litter and before dense foliage."""
    return _drawn(
        random,
        bark=((-1.2, -0.8), (0.2, 0.35), (1, 2), (4, 8)),
        ground=((-2.2, -1.8), (0.35, 0.5), (2, 4), (2, 4)),
        backdrop=((-2.2, -1.7), (0.4, 0.6), (12, 20), (12, 20)),
    )


def _drawn(random: np.random.Generator, bark: _Ranges, ground: _Ranges, backdrop: _Ranges) -> Look:
    def texture(ranges: _Ranges) -> Texture:
        return Texture(*(random.uniform(*bounds) for bounds in ranges))

    clouds = random.uniform(0.05, 0.3), random.uniform(0.3, 1.5), random.uniform(0, 2 * np.pi)
    sun, pattern = random.uniform(-0.4, 0.4), int(random.integers(2**31))
    return Look(texture(bark), texture(ground), texture(backdrop), sun, clouds, pattern)
