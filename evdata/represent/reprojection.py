"""Depth as another camera of the rig would have seen it."""

import numpy as np
from numpy.typing import NDArray

from evdata.core.camera import Floats, pixel_grid
from evdata.core.jit import kernel
from evdata.core.rig import Rig

_Table = NDArray[np.float32]

_TABLE_CELLS = 384
_TABLE_MARGIN = 0.5
"""Beyond the depth camera's view, as a slope: parallax moves near things out of it."""
_MAX_SLOPE = 4.0
_OVERLAP = 1.3
"""A slanted surface stretches, and what lies behind it must not show through the cracks."""
_MAX_FOOTPRINT_PX = 32.0


class Reprojection:
    """Each depth pixel is drawn as the patch that it covers, and the nearest wins.

    The target's lens is read from a table, so every lens model is equally fast.
    """

    def __init__(self, rig: Rig, source: str, target: str) -> None:
        self._size, target_from_source = rig[target].size, rig.transform(source, target)
        rotation = target_from_source[:3, :3]
        rays = rig[source].unproject(pixel_grid(rig[source].size))
        slopes = rays[..., :2] / np.where(rays[..., 2:] > 1 / _MAX_SLOPE, rays[..., 2:], np.nan)
        pitch = np.abs([np.gradient(slopes[..., 0], axis=1), np.gradient(slopes[..., 1], axis=0)])
        self._rays = np.dstack([slopes, *pitch]).astype(np.float32)

        # The table is over the slopes of a camera that sits at the target and faces as the source.
        self._limit = float(np.nanmax(np.abs(slopes))) + _TABLE_MARGIN
        line = np.linspace(-self._limit, self._limit, _TABLE_CELLS + 1)
        directions = np.dstack([*np.meshgrid(line, line), np.ones((len(line),) * 2)])
        self._table = rig[target].project(directions @ rotation.T).astype(np.float32)
        self._offset, self._axis = rotation.T @ target_from_source[:3, 3], rotation[2].copy()

    def __call__(self, units: NDArray[np.uint16], metres_per_unit: float) -> NDArray[np.uint16]:
        """Depth along the target's axis, in the same units. 0 is unknown."""
        assert units.shape == self._rays.shape[:2]
        drawn = np.zeros(self._size[::-1], np.uint16)
        offset = self._offset / metres_per_unit
        _draw(units, self._rays, offset, self._axis, self._table, self._limit, drawn)
        return drawn


@kernel
def _draw(
    units: NDArray[np.uint16],
    rays: _Table,
    offset: Floats,
    axis: Floats,
    table: _Table,
    limit: float,
    drawn: NDArray[np.uint16],
) -> None:
    (height, width), cells = drawn.shape, len(table) - 1
    per_slope = cells / (2 * limit)

    def looked_up(i: int, j: int, k: int, cell: tuple[float, ...]) -> tuple[float, float]:
        """One coordinate of a patch's middle, and its half extent."""
        right, down, half_across, half_down = cell
        corner = table[i, j, k]
        across, downward = table[i, j + 1, k] - corner, table[i + 1, j, k] - corner
        twist = table[i + 1, j + 1, k] - corner - across - downward
        middle = corner + across * right + (downward + twist * right) * down
        return middle, abs(across) * half_across + abs(downward) * half_down

    for row in range(units.shape[0]):
        for column in range(units.shape[1]):
            depth = float(units[row, column])
            x = rays[row, column, 0] * depth + offset[0]
            y = rays[row, column, 1] * depth + offset[1]
            z = depth + offset[2]
            ahead = axis[0] * x + axis[1] * y + axis[2] * z + 0.5
            u, v = (x / z + limit) * per_slope, (y / z + limit) * per_slope
            # Written so that NaN fails, here and below.
            if not (
                depth > 0 and z > 0 and 1 <= ahead < 65536 and 0 <= u < cells and 0 <= v < cells
            ):
                continue
            i, j = int(v), int(u)
            scale = _OVERLAP / 2 * per_slope * depth / z
            cell = (u - j, v - i, rays[row, column, 2] * scale, rays[row, column, 3] * scale)
            middle_x, half_x = looked_up(i, j, 0, cell)
            middle_y, half_y = looked_up(i, j, 1, cell)
            if not (half_x + half_y < _MAX_FOOTPRINT_PX and abs(middle_x) + abs(middle_y) < 1e6):
                continue
            value = np.uint16(ahead)
            left, right = int(np.ceil(middle_x - half_x)), int(np.floor(middle_x + half_x))
            top, bottom = int(np.ceil(middle_y - half_y)), int(np.floor(middle_y + half_y))
            for there in range(max(top, 0), min(bottom + 1, height)):
                for here in range(max(left, 0), min(right + 1, width)):
                    if drawn[there, here] == 0 or value < drawn[there, here]:
                        drawn[there, here] = value
