"""For each pixel, how many events its neighbourhood has had since its own last one.

EROS and TOS are both functions of this age. Ages saturate, and lie in tiles of 8 by 8 pixels, so
an event costs one vector addition for each tile that its neighbourhood touches.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.represent.checks import check_on_sensor
from evdata.represent.vectors import TILE, grow_tiles

_SIDE = 8
_CACHE_LINE_BYTES = 64

Tiles = NDArray[Any]
"""(..., 64) unsigned integers."""


class Ages:
    """`levels[age]` is a pixel's grey level, and the last one must be 0."""

    def __init__(self, shape: tuple[int, int], radius: int, levels: NDArray[np.uint8]) -> None:
        self._shape, self._radius = shape, radius
        dtype = np.min_scalar_type(len(levels) - 1)
        oldest = np.iinfo(dtype).max
        self._levels = np.pad(levels, (0, oldest + 1 - len(levels)))
        # The image starts `radius` into the tiles, so no neighbourhood needs clipping.
        reach = (2 * radius + 2 * _SIDE - 1) // _SIDE
        rows, columns = ((side - 1) // _SIDE + reach for side in shape)
        self._tiles = _aligned(np.full((rows, columns, TILE), oldest, dtype))
        along = np.arange(reach * _SIDE) - np.arange(_SIDE)[:, None]
        # For each place in a tile, 1 along the neighbourhood, and the top bit too at its middle.
        steps = np.where(along == radius, oldest, (along >= 0) & (along <= 2 * radius))
        steps = steps.reshape(_SIDE, reach, _SIDE).astype(dtype)
        self._masks = _aligned(np.repeat(steps, _SIDE, axis=-1)), _aligned(np.tile(steps, _SIDE))
        self._reach = (0,) * reach

    def update(self, events: Events) -> None:
        check_on_sensor(events)
        _update(self._tiles, events.x, events.y, self._masks, self._reach)

    def image(self) -> NDArray[np.uint8]:
        rows, columns, _ = self._tiles.shape
        padded = np.zeros((rows * _SIDE, columns * _SIDE), np.uint8)
        _draw(self._tiles, self._levels, int(np.argmin(self._levels)), padded)
        (height, width), start = self._shape, self._radius
        return padded[start : start + height, start : start + width].copy()


def _aligned(array: Tiles) -> Tiles:
    """A copy whose tiles do not straddle cache lines."""
    space = np.empty(array.nbytes + _CACHE_LINE_BYTES, np.uint8)
    start = -space.ctypes.data % _CACHE_LINE_BYTES
    copy = space[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[:] = array
    return copy


@kernel
def _update(
    tiles: Tiles,
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    masks: tuple[Tiles, Tiles],
    reach: tuple[int, ...],
) -> None:
    """`reach` is as long as a neighbourhood is in tiles, which makes that a compiled constant."""
    across, length = TILE * tiles.shape[1], TILE * len(reach)
    for i in range(len(x)):
        left, top = np.int64(x[i]), np.int64(y[i])
        corner = top // _SIDE * across + left // _SIDE * TILE
        grow_tiles(
            tiles, corner, across, masks, (top % _SIDE * length, left % _SIDE * length), reach
        )


@kernel
def _draw(tiles: Tiles, levels: NDArray[np.uint8], black: int, image: NDArray[np.uint8]) -> None:
    for row in range(tiles.shape[0]):
        for column in range(tiles.shape[1]):
            is_lit = False
            for i in range(TILE):
                is_lit |= tiles[row, column, i] < black
            if is_lit:
                for i in range(TILE):
                    level = levels[tiles[row, column, i]]
                    image[row * _SIDE + i // _SIDE, column * _SIDE + i % _SIDE] = level
