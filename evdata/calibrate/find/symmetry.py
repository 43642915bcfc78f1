"""Locates points to a fraction of a pixel, as the centres about which an image mirrors itself.

Corners and discs stay symmetric under blur, gamma, overexposure and ink spread, all of which move
edges. The change that their motion causes is antisymmetric, so the same fit serves for events.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evdata.core.camera import Floats
from evdata.core.jit import kernel

Picture = NDArray[np.float32]

_STEPS = 12
_SETTLED_PX = 0.004
_MAX_RINGS = 12


class Centres(NamedTuple):
    pixels: Floats
    """NaN where the window leaves the image or the fit wanders off."""
    mismatch: Floats
    """0 for perfect symmetry, about 1 for noise."""
    likeness: Floats
    """The correlation with an ideal corner or disc. Its sign tells black from white."""
    contrast: Floats


def find_centres(
    picture: Picture, guesses: Floats, windows: Floats, discs: bool, mirror: int = 1
) -> Centres:
    """`windows` (n, 5, 2) map the unit disc into the image, by its terms u, v, uu, uv and vv.

    `mirror` is 1 for a picture of brightness and -1 for one of its change.
    """
    radius = np.linalg.norm(windows[:, :2], axis=-1).max(axis=-1)
    rings = int(np.clip(np.median(np.r_[radius[radius > 0], 0]), 4, _MAX_RINGS))
    found = np.full((len(guesses), 5), np.nan)
    guesses, windows = (np.ascontiguousarray(each, float) for each in (guesses, windows))
    _fit(picture, guesses, windows, radius, _samples(rings, discs), float(mirror), found)
    return Centres(found[:, :2], *found[:, 2:].T)


@cache
def _samples(rings: int, discs: bool) -> Floats:
    """Half of the unit disc: u, v, the weight and the ideal brightness."""
    u, v = (np.mgrid[-rings:rings, :rings].reshape(2, -1) + 0.5) / rings
    u, v = u[inside := np.hypot(u, v) < 1], v[inside]
    squared = u * u + v * v
    weight = 1 - squared ** (4 if discs else 2)
    ideal = np.clip(squared, 0.1, 0.5) if discs else np.tanh(4 * u) * np.tanh(4 * v)
    weight /= weight.sum()
    ideal -= weight @ ideal
    return np.stack([u, v, weight, ideal / np.sqrt(weight @ ideal**2)], -1)


@kernel
def _sample(picture: Picture, x: float, y: float) -> tuple[float, float, float]:
    """The bilinear value and its gradient."""
    col, row = int(x), int(y)
    across, down = x - col, y - row
    a, b = picture[row, col], picture[row, col + 1]
    c, d = picture[row + 1, col], picture[row + 1, col + 1]
    top, bottom = a + across * (b - a), c + across * (d - c)
    return top + down * (bottom - top), b - a + down * (d - c - b + a), bottom - top


@kernel
def _fit(
    picture: Picture,
    guesses: Floats,
    windows: Floats,
    radius: Floats,
    samples: Floats,
    mirror: float,
    found: Floats,
) -> None:
    right, bottom = picture.shape[1] - 1, picture.shape[0] - 1
    for n in range(len(guesses)):
        x, y, w = guesses[n, 0], guesses[n, 1], windows[n]
        for _ in range(_STEPS):
            xx = xy = yy = ex = ey = error = total = squares = alike = used = 0.0
            for s in range(len(samples)):
                u, v, weight = samples[s, 0], samples[s, 1], samples[s, 2]
                dx, dy = w[0, 0] * u + w[1, 0] * v, w[0, 1] * u + w[1, 1] * v
                cx = x + w[2, 0] * u * u + w[3, 0] * u * v + w[4, 0] * v * v
                cy = y + w[2, 1] * u * u + w[3, 1] * u * v + w[4, 1] * v * v
                if not (abs(dx) <= cx < right - abs(dx) - 1e-6):
                    continue
                if not (abs(dy) <= cy < bottom - abs(dy) - 1e-6):
                    continue
                one, one_x, one_y = _sample(picture, cx + dx, cy + dy)
                two, two_x, two_y = _sample(picture, cx - dx, cy - dy)
                gap, gx, gy = one - mirror * two, one_x - mirror * two_x, one_y - mirror * two_y
                xx, xy, yy = xx + weight * gx * gx, xy + weight * gx * gy, yy + weight * gy * gy
                ex, ey = ex + weight * gx * gap, ey + weight * gy * gap
                error += weight * gap * gap
                total += weight * (one + two) / 2
                squares += weight * (one * one + two * two) / 2
                alike += weight * samples[s, 3] * (one + two) / 2
                used += weight
            determinant = xx * yy - xy * xy
            if used < (0.6 if mirror < 0 else 0.9) or not determinant > 0:
                break
            step_x, step_y = (xy * ey - yy * ex) / determinant, (xy * ex - xx * ey) / determinant
            x, y = x + step_x, y + step_y
            if not (x - guesses[n, 0]) ** 2 + (y - guesses[n, 1]) ** 2 < (0.8 * radius[n]) ** 2:
                found[n, 0] = np.nan
                break
            variance = squares / used - (total / used) ** 2 + 1e-12
            found[n, 0], found[n, 1], found[n, 2] = x, y, error / used / (2 * variance)
            found[n, 3], found[n, 4] = alike / variance**0.5, variance**0.5
            if abs(step_x) + abs(step_y) < _SETTLED_PX:
                break
