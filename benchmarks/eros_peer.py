"""EROS as its paper gives it, compiled to vector code, and two scenes to time it on."""

import numba
import numpy as np

from evdata import Events

RADIUS = 10
_WIDTH = 2 * RADIUS + 1
_LANES = 24
"""A row is padded with factors of 1 to a whole number of vectors."""


def papers_loop(events: Events) -> np.ndarray:
    width, height = events.size
    padded = np.zeros((height + _WIDTH, width + _LANES), np.float32)
    factors = np.where(np.arange(_LANES) < _WIDTH, 0.3 ** (1 / RADIUS), 1).astype(np.float32)
    _update(padded, events.x, events.y, factors)
    return padded[RADIUS : RADIUS + height, RADIUS : RADIUS + width]


@numba.njit(fastmath=True)
def _update(padded, xs, ys, factors):
    for x, y in zip(xs, ys):  # noqa: B905
        for down in range(_WIDTH):
            row = padded[y + down, x : x + len(factors)]
            for lane in range(len(row)):
                value = row[lane] * factors[lane]
                # Tiny values become 0, since denormal numbers would slow the loop unfairly.
                row[lane] = value if value > np.float32(1e-6) else np.float32(0)
        padded[y + RADIUS, x + RADIUS] = 255


def ball(size: tuple[int, int], count: int) -> Events:
    """The rim of a ball of radius 8 px that flies to and fro, and 5% noise."""
    random, t = np.random.default_rng(0), np.arange(count)
    centre = (0.5 + 0.4 * np.sin(t[:, None] / [1.3e5, 0.7e5])) * size
    angle = random.uniform(0, 2 * np.pi, count)
    place = centre + random.normal(8, 0.5, (count, 1)) * np.c_[np.cos(angle), np.sin(angle)]
    place = np.where(random.random((count, 1)) < 0.05, random.random((count, 2)) * size, place)
    return Events(t, *place.astype(int).T, angle > np.pi, size)


def noise(size: tuple[int, int], count: int) -> Events:
    x, y, p = np.random.default_rng(0).integers(0, (*size, 2), (count, 3)).T
    return Events(np.arange(count), x, y, p, size)
