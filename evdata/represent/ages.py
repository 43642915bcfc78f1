"""For each pixel, how many events its neighbourhood has had since its own last one.

EROS and TOS are both functions of this age. Ages saturate, and lie in tiles of 8 by 4 pixels, so
an event costs one vector addition for each tile that its neighbourhood touches.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.represent.checks import check_on_sensor
from evdata.represent.vectors import TILE, grow_tiles

_WIDE = 8
_TALL = TILE // _WIDE
_CACHE_LINE_BYTES = 64

Tiles = NDArray[Any]
"""(..., TILE) unsigned integers."""


class Ages:
    """`levels[age]` is a pixel's grey level, and the last one must be 0."""

    def __init__(self, shape: tuple[int, int], radius: int, levels: NDArray[np.uint8]) -> None:
        self._shape, self._radius = shape, radius
        dtype = np.min_scalar_type(len(levels) - 1)
        oldest = np.iinfo(dtype).max
        self._levels = np.pad(levels, (0, oldest + 1 - len(levels)))
        down, along = (_steps(radius, side, oldest).astype(dtype) for side in (_TALL, _WIDE))
        self._masks = _aligned(np.repeat(down, _WIDE, axis=-1)), _aligned(np.tile(along, _TALL))
        self._reach = (0,) * down.shape[1], (0,) * along.shape[1]
        # The image starts `radius` into the tiles, so no neighbourhood needs clipping.
        rows, columns = shape[0] // _TALL + down.shape[1], shape[1] // _WIDE + along.shape[1]
        self._tiles = _aligned(np.full((rows, columns, TILE), oldest, dtype))

    def update(self, events: Events) -> None:
        check_on_sensor(events)
        _update(self._tiles, events.x, events.y, self._masks, self._reach)

    def at(self, x: ArrayLike, y: ArrayLike) -> NDArray[np.uint8]:
        x, y = np.broadcast_arrays(np.asarray(x, np.intp), np.asarray(y, np.intp))
        height, width = self._shape
        if ((x < 0) | (x >= width) | (y < 0) | (y >= height)).any():
            raise FormatError(f"a pixel lies off the {width}x{height} surface")
        found = _read(self._tiles, self._levels, self._radius, x.flatten(), y.flatten())
        return found.reshape(x.shape)

    def image(self) -> NDArray[np.uint8]:
        rows, columns, _ = self._tiles.shape
        padded = np.zeros((rows * _TALL, columns * _WIDE), np.uint8)
        _draw(self._tiles, self._levels, int(np.argmin(self._levels)), padded)
        (height, width), start = self._shape, self._radius
        return padded[start : start + height, start : start + width].copy()


def _steps(radius: int, side: int, own: int) -> NDArray[np.int64]:
    """Along one axis, from each place in a tile: 1 in the neighbourhood, `own` at its middle."""
    reach = (2 * radius + 2 * side - 1) // side
    along = np.arange(reach * side) - np.arange(side)[:, None]
    steps = np.where(along == radius, own, (along >= 0) & (along <= 2 * radius))
    return steps.reshape(side, reach, side)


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
    reach: tuple[tuple[int, ...], tuple[int, ...]],
) -> None:
    """`reach` holds the tiles down and along as tuple lengths, which compile to constants."""
    across = TILE * tiles.shape[1]
    for i in range(len(x)):
        left, top = np.int64(x[i]), np.int64(y[i])
        corner = top // _TALL * across + left // _WIDE * TILE
        starts = top % _TALL * TILE * len(reach[0]), left % _WIDE * TILE * len(reach[1])
        grow_tiles(tiles, corner, across, masks, starts, reach)


@kernel
def _read(
    tiles: Tiles, levels: NDArray[np.uint8], start: int, x: NDArray[np.intp], y: NDArray[np.intp]
) -> NDArray[np.uint8]:
    found = np.empty(len(x), np.uint8)
    for i in range(len(x)):
        left, top = x[i] + start, y[i] + start
        found[i] = levels[tiles[top // _TALL, left // _WIDE, top % _TALL * _WIDE + left % _WIDE]]
    return found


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
                    image[row * _TALL + i // _WIDE, column * _WIDE + i % _WIDE] = level
