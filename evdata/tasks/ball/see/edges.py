"""The lit pixels of a surface as edges: where each is, and which way it faces."""

import numpy as np
from numpy.typing import NDArray

from evdata.core.jit import kernel

Points = NDArray[np.int32]
"""(3, n): x, y, and how many microseconds ago the pixel fired, oldest first."""
Box = tuple[int, int, int, int]
"""Left, top, right and bottom."""
Edges = NDArray[np.float32]
"""(n, 5): x, y, age, and a unit normal, which is zero where there is no clear one."""

_REACH = 3
"""Of the window that gives a pixel its normal."""
_BUCKET_PX = 16

_IN_ROW = np.arange(1 << 2 * _REACH + 1)[:, None] >> np.arange(2 * _REACH + 1) & 1
_ROW_MOMENTS = _IN_ROW @ np.vander(np.arange(-_REACH, _REACH + 1), 3, increasing=True)


@kernel
def edges_in(points: Points, box: Box, age_us: int) -> tuple[Edges, NDArray[np.int64]]:
    """Each lit pixel once, from the box's corner and in square buckets; and where those start."""
    width, height = box[2] - box[0], box[3] - box[1]
    across = width // _BUCKET_PX + 1
    # A bit for each pixel of the window's row, so that a window is a few look-ups.
    rows = np.zeros((height + 2 * _REACH, width + 2 * _REACH), np.uint8)
    starts = np.zeros(across * (height // _BUCKET_PX + 1) + 1, np.int64)
    kept, count = _within(points, box, age_us), 0
    for i in kept:
        x, y = points[0, i] - box[0], points[1, i] - box[1]
        if not rows[y + _REACH, x + _REACH] >> _REACH & 1:
            for bit in range(2 * _REACH + 1):
                rows[y + _REACH, x + 2 * _REACH - bit] |= 1 << bit
            starts[y // _BUCKET_PX * across + x // _BUCKET_PX] += 1
            kept[count] = i
            count += 1
    starts, edges = np.cumsum(starts), np.zeros((count, 5), np.float32)
    for i in kept[:count]:
        x, y = points[0, i] - box[0], points[1, i] - box[1]
        n = sx = sy = sxx = sxy = syy = 0
        for dy in range(-_REACH, _REACH + 1):
            bits = rows[y + _REACH + dy, x + _REACH]
            lit, first, second = _ROW_MOMENTS[bits, 0], _ROW_MOMENTS[bits, 1], _ROW_MOMENTS[bits, 2]
            n, sx, sy = n + lit, sx + first, sy + dy * lit
            sxx, sxy, syy = sxx + second, sxy + dy * first, syy + dy * dy * lit
        xx, xy, yy = n * sxx - sx * sx, n * sxy - sx * sy, n * syy - sy * sy
        bucket = y // _BUCKET_PX * across + x // _BUCKET_PX
        starts[bucket] -= 1
        row = starts[bucket]
        edges[row, 0], edges[row, 1], edges[row, 2] = x, y, points[2, i]
        stretch = np.sqrt((xx - yy) ** 2 + 4 * xy * xy)
        if n >= 3 and stretch > 0.25 * (xx + yy):
            cosine = (yy - xx) / stretch  # of twice the normal's angle
            edges[row, 3] = np.sqrt((1 + cosine) / 2) * (-1 if xy > 0 else 1)
            edges[row, 4] = np.sqrt((1 - cosine) / 2)
    return edges, starts


@kernel
def _within(points: Points, box: Box, age_us: int) -> NDArray[np.int64]:
    """The newest first. The test runs on whole vectors, and its results are read eight at once."""
    x, y, age = points[0], points[1], points[2]
    left, top, right, bottom = (
        np.int32(box[0]),
        np.int32(box[1]),
        np.int32(box[2]),
        np.int32(box[3]),
    )
    is_in, oldest = np.zeros(len(x) // 8 * 8 + 8, np.uint8), np.int32(age_us)
    for i in range(len(x)):
        is_in[i] = (
            (x[i] >= left) & (x[i] < right) & (y[i] >= top) & (y[i] < bottom) & (age[i] <= oldest)
        )
    groups, numbers, count = is_in.view(np.uint64), np.empty(len(is_in), np.int64), 0
    for group in range(len(groups) - 1, -1, -1):
        if groups[group]:
            for i in range(8 * group + 7, 8 * group - 1, -1):
                numbers[count] = i
                count += is_in[i] != 0
    return numbers[:count]


@kernel
def gather(
    edges: Edges,
    starts: NDArray[np.int64],
    width: int,
    x: float,
    y: float,
    reach: float,
    near: Edges,
) -> int:
    """Copy the edges within reach of a point to `near`, and count them."""
    across, count = width // _BUCKET_PX + 1, 0
    left, right = max(int(x - reach), 0) // _BUCKET_PX, int(x + reach) // _BUCKET_PX + 1
    top, bottom = max(int(y - reach), 0) // _BUCKET_PX, int(y + reach) // _BUCKET_PX + 1
    for row in range(top, min(bottom, (len(starts) - 1) // across)):
        first = row * across
        for i in range(starts[first + min(left, across)], starts[first + min(right, across)]):
            if (edges[i, 0] - x) ** 2 + (edges[i, 1] - y) ** 2 < reach * reach:
                for field in range(5):
                    near[count, field] = edges[i, field]
                count += 1
    return count
