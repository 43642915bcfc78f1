"""Where the trunks stand. x is ahead, y is left and z is up, and the forest begins at x = 0."""

import numpy as np

from evdata.core.camera import Floats
from evdata.core.jit import kernel

TRUNKS_PER_M2 = 0.064
RADII_M = 0.25, 0.65
GAP_M = 2.2
"""The least room between two trunks."""
SIGHT_M = 40.0

_TILE_M = 120.0, 2 * SIGHT_M
_TRIES_PER_TRUNK = 60


class Trunks:
    """One tile, repeated for ever ahead and to both sides, so there is no way around the forest."""

    def __init__(self, random: np.random.Generator, radii_m: tuple[float, float] = RADII_M) -> None:
        count = round(TRUNKS_PER_M2 * _TILE_M[0] * _TILE_M[1])
        low, high = [0, 0, radii_m[0], -1], [*_TILE_M, radii_m[1], 1]
        self._tile = _spaced(random.uniform(low, high, (_TRIES_PER_TRUNK * count, 4)), count)

    def near(self, x: float, y: float, reach_m: float) -> Floats:
        """Rows of x, y, radius and a shade from -1 to 1, within a reach of up to `SIGHT_M`."""
        return _near(self._tile, x, y, reach_m)

    def clearance(self, x: float, y: float) -> float:
        """The distance to the nearest bark, up to `GAP_M`."""
        near = self.near(x, y, GAP_M + RADII_M[1])
        return float((np.hypot(near[:, 0] - x, near[:, 1] - y) - near[:, 2]).min(initial=GAP_M))


@kernel
def _wrapped(offset: float, period: float) -> float:
    return offset - period * np.floor(offset / period + 0.5)


@kernel
def _spaced(candidates: Floats, count: int) -> Floats:
    """The first `count` that leave room to those before them."""
    kept, found = np.empty((count, 4)), 0
    for n in range(len(candidates)):
        x, y, radius, _ = candidates[n]
        is_free = True
        for i in range(found):
            dx, dy = _wrapped(kept[i, 0] - x, _TILE_M[0]), _wrapped(kept[i, 1] - y, _TILE_M[1])
            is_free &= dx * dx + dy * dy >= (GAP_M + radius + kept[i, 2]) ** 2
        if is_free:
            for field in range(4):
                kept[found, field] = candidates[n, field]
            if (found := found + 1) == count:
                break
    return kept[:found]


@kernel
def _near(tile: Floats, x: float, y: float, reach: float) -> Floats:
    near, found = np.empty_like(tile), 0
    for i in range(len(tile)):
        dx, dy = _wrapped(tile[i, 0] - x, _TILE_M[0]), _wrapped(tile[i, 1] - y, _TILE_M[1])
        if x + dx >= 0 and dx * dx + dy * dy <= reach * reach:
            near[found, 0], near[found, 1] = x + dx, y + dy
            near[found, 2], near[found, 3] = tile[i, 2], tile[i, 3]
            found += 1
    return near[:found]
