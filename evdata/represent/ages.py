"""For each pixel, how many events its neighbourhood has had since its own last one.

EROS and TOS are both functions of this age. Ages saturate, and lie in tiles of 8 by 8 pixels, so
an event costs one vector addition for each tile that its neighbourhood touches.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy.typing import NDArray

from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.represent.checks import check_on_sensor

_SIDE = 8
_TILE = _SIDE * _SIDE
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
        self._tiles = _aligned(np.full((rows, columns, _TILE), oldest, dtype))
        along = np.arange(reach * _SIDE) - np.arange(_SIDE)[:, None]
        covered = ((along >= 0) & (along <= 2 * radius)).reshape(_SIDE, reach, _SIDE).astype(dtype)
        self._rows = _aligned(np.repeat(covered, _SIDE, axis=-1))
        self._columns = _aligned(np.tile(covered, _SIDE))

    def update(self, events: Events) -> None:
        check_on_sensor(events)
        _update(self._tiles, events.x, events.y, self._radius, self._rows, self._columns)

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


@intrinsic  # type: ignore[untyped-decorator]
def _grow(_: Any, ages: Any, at: Any, rows: Any, row: Any, columns: Any, column: Any) -> Any:
    """`ages[at] += rows[row] & columns[column]` on whole tiles, saturating.

    LLVM has this as one operation on every processor, but does not find it in a loop.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        bits = ages.dtype.bitwidth
        vector = ir.VectorType(ir.IntType(bits), _TILE)
        places = []
        for n in (0, 2, 4):
            array = context.make_array(signature.args[n])(context, builder, arguments[n])
            first = builder.bitcast(array.data, vector.as_pointer())
            places.append(builder.gep(first, [arguments[n + 1]]))
        old, in_rows, in_columns = (builder.load(place, align=1) for place in places)
        add = numba.core.cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 2), f"llvm.uadd.sat.v{_TILE}i{bits}"
        )
        new = builder.call(add, [old, builder.and_(in_rows, in_columns)])
        builder.store(new, places[0], align=1)

    return numba.void(ages, numba.int64, rows, numba.int64, columns, numba.int64), emit


@kernel
def _update(
    tiles: Tiles,
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    radius: int,
    rows: Tiles,
    columns: Tiles,
) -> None:
    across, reach = tiles.shape[1], rows.shape[1]
    for i in range(len(x)):
        left, top = np.int64(x[i]), np.int64(y[i])
        corner = top // _SIDE * across + left // _SIDE
        row, column = top % _SIDE * reach, left % _SIDE * reach
        for down in range(reach):
            for along in range(reach):
                at = corner + down * across + along
                _grow(tiles, at, rows, row + down, columns, column + along)
        own_x, own_y = np.uint64(left + radius), np.uint64(top + radius)
        tiles[own_y >> 3, own_x >> 3, (own_y & 7) << 3 | own_x & 7] = 0


@kernel
def _draw(tiles: Tiles, levels: NDArray[np.uint8], black: int, image: NDArray[np.uint8]) -> None:
    for row in range(tiles.shape[0]):
        for column in range(tiles.shape[1]):
            is_lit = False
            for i in range(_TILE):
                is_lit |= tiles[row, column, i] < black
            if is_lit:
                for i in range(_TILE):
                    level = levels[tiles[row, column, i]]
                    image[row * _SIDE + i // _SIDE, column * _SIDE + i % _SIDE] = level
