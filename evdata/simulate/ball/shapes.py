"""Everything that moves is a capsule in the image: the points within a radius of a segment."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evdata.core.jit import kernel

Shapes = NDArray[np.float32]
"""(n, FIELDS). A shape that is out of sight has a NaN radius."""
Plane = NDArray[np.float32]
Pixels = NDArray[np.int64]
"""Flat indices."""
Real = float | np.float32

X0, Y0, X1, Y1, RADIUS, DEPTH, LIGHT, SHADING = range(FIELDS := 8)
"""`SHADING` is how much brighter the top is than the middle, as a share."""

_EDGE_PX = np.float32(1.2)
"""The width of an edge: a pixel, and a little blur from the lens."""
_TILE = 4
_TILE_REACH = (_TILE - 1) / 2**0.5


@kernel
def outside(shape: Shapes, x: Real, y: Real) -> float:
    """The signed distance of a point from one shape's outline."""
    ax, ay, px, py = shape[X1] - shape[X0], shape[Y1] - shape[Y0], x - shape[X0], y - shape[Y0]
    along = (px * ax + py * ay) / (ax * ax + ay * ay + np.float32(1e-6))
    along = min(max(along, np.float32(0)), np.float32(1))
    dx, dy = px - along * ax, py - along * ay
    return np.sqrt(dx * dx + dy * dy) - shape[RADIUS]


@kernel
def _bounds(shape: Shapes, margin: Real, width: int, height: int) -> tuple[int, int, int, int]:
    if not shape[RADIUS] > 0:
        return 0, 0, 0, 0
    reach = shape[RADIUS] + margin
    return (
        max(int(min(shape[X0], shape[X1]) - reach), 0),
        max(int(min(shape[Y0], shape[Y1]) - reach), 0),
        min(int(max(shape[X0], shape[X1]) + reach) + 1, width),
        min(int(max(shape[Y0], shape[Y1]) + reach) + 1, height),
    )


@kernel
def _covered(shape: Shapes, x: Real, y: Real, light: Real, depth: Real) -> Real:
    """A pixel's light once a shape is laid over it."""
    cover: Any = np.float32(0.5) - outside(shape, x, y) / _EDGE_PX
    if not cover > 0 or shape[DEPTH] > depth:
        return light
    up = ((shape[Y0] + shape[Y1]) / np.float32(2) - y) / shape[RADIUS]
    own = shape[LIGHT] * (np.float32(1) + shape[SHADING] * up)
    return light + min(cover, np.float32(1)) * (own - light)


@kernel
def paint(shapes: Shapes, light: Plane, depth: Plane) -> None:
    """Draw shapes over the still scene's `light`, except where its `depth` is nearer."""
    for shape in shapes[np.argsort(-shapes[:, DEPTH])]:
        left, top, right, bottom = _bounds(shape, _EDGE_PX, light.shape[1], light.shape[0])
        for y in range(top, bottom):
            for x in range(left, right):
                light[y, x] = _covered(
                    shape, np.float32(x), np.float32(y), light[y, x], depth[y, x]
                )


@kernel
def survey(before: Shapes, after: Shapes, width: int, height: int) -> tuple[Pixels, Pixels, Plane]:
    """The tiles in which light changes as the shapes move, which must be in drawing order.

    For each: its top left pixel, a bit for each shape that touches it, and the longest move there.
    """
    across = width // _TILE
    touched = np.zeros(across * (height // _TILE), np.int64)
    moves = np.zeros(len(touched), np.float32)
    for number in range(len(before)):
        shape, step = (before[number] + after[number]) / 2, after[number] - before[number]
        move = max(np.hypot(step[X0], step[Y0]), np.hypot(step[X1], step[Y1])) + abs(step[RADIUS])
        reach = move / 2 + _EDGE_PX / 2 + _TILE_REACH
        left, top, right, bottom = _bounds(shape, reach, width, height)
        for row in range(top // _TILE, -(-bottom // _TILE)):
            for column in range(left // _TILE, -(-right // _TILE)):
                x, y = (column + 0.5) * _TILE - 0.5, (row + 0.5) * _TILE - 0.5
                distance, tile = outside(shape, np.float32(x), np.float32(y)), row * across + column
                if distance < reach:
                    touched[tile] |= 1 << number
                    if distance > -reach or shape[SHADING]:
                        moves[tile] = max(moves[tile], move)
    tiles = np.flatnonzero(moves)
    return (tiles // across * width + tiles % across) * _TILE, touched[tiles], moves[tiles]


@kernel
def expose(
    before: Shapes, after: Shapes, tiles: tuple[Pixels, Pixels], still: tuple[Plane, Plane], n: int
) -> tuple[Pixels, Plane]:
    """The pixels of some of `survey`'s tiles, and their light after each of `n` even steps."""
    (corners, touched), width = tiles, still[0].shape[1]
    backdrop, depth = still[0].ravel(), still[1].ravel()
    pixels = np.empty(len(corners) * _TILE**2, np.int64)
    for i in range(len(pixels)):
        pixels[i] = corners[i // _TILE**2] + i // _TILE % _TILE * width + i % _TILE
    xs, ys = (pixels % width).astype(np.float32), (pixels // width).astype(np.float32)
    light, depths = np.empty((n, len(pixels)), np.float32), depth[pixels]
    for step in range(n):
        shapes, row = before + (after - before) * np.float32((step + 1) / n), light[step]
        row[:] = backdrop[pixels]
        for number in range(len(shapes)):
            shape = shapes[number]
            for tile in range(len(corners)):
                if touched[tile] >> number & 1:
                    for i in range(tile * _TILE**2, (tile + 1) * _TILE**2):
                        row[i] = _covered(shape, xs[i], ys[i], row[i], depths[i])
    return pixels, light


@kernel
def share_in_sight(shapes: Shapes, points: Plane, depth: Plane) -> float:
    """Of some points on the first shape: those in the image, with nothing before them."""
    count = 0
    for x, y in points:
        is_seen = 0 <= x <= depth.shape[1] - 1 and 0 <= y <= depth.shape[0] - 1
        is_seen = is_seen and depth[int(y + 0.5), int(x + 0.5)] >= shapes[0, DEPTH]
        for other in shapes[1:]:
            is_seen &= not (other[DEPTH] < shapes[0, DEPTH] and outside(other, x, y) < 0)
        count += is_seen
    return count / len(points)
