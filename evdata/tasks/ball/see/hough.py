"""Hough circles among the lit pixels of an event surface.

Each pixel votes along its normal, for a few radii. A cell keeps the directions that its votes came
from, not their number, so that long straight edges count for little. The cost follows the lit
pixels rather than the image.
"""

import numpy as np

from evdata.core.camera import Floats
from evdata.core.jit import kernel
from evdata.tasks.ball.see.edges import Box, Edges, Points, edges_in, gather

X, Y, RADIUS, SPEED, SCORE = range(5)
"""The columns of a result. The speed is rough, and in px/ms."""
SMALLEST_PX, LARGEST_PX = 2.8, 26.0
SECTORS = 16

_RADII = 4.0, 5.6, 7.8, 11.0, 15.3, 21.4
_CELL_SHARE, _LEAST_CELL_PX = 0.4, 2.0
_LEAST_SECTORS = 6
_MOST_TRIED, _LEAST_SCORE, _GOOD_SCORE = 64, 0.25, 0.6

_BITS_SET = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).sum(1).astype(np.uint8)


@kernel
def find_circles(points: Points, box: Box, age_us: int, radii: tuple[float, float]) -> Floats:
    """(n, 5), the best first, among the points in a box that are no older than `age_us`."""
    width, height = box[2] - box[0], box[3] - box[1]
    edges, starts = edges_in(points, box, age_us)
    peaks = _peaks(edges, width, height, radii)
    found, count, tried = np.empty((_MOST_TRIED, 5)), 0, 0
    near = np.empty((len(edges), 5), np.float32)
    for directions in range(SECTORS, _LEAST_SECTORS - 1, -1):
        for i in range(len(peaks)):
            if peaks[i, 3] != directions or tried == _MOST_TRIED:
                continue
            x, y, radius = peaks[i, X], peaks[i, Y], peaks[i, RADIUS]
            if not _is_known(found, count, x, y, radius):
                within = gather(edges, starts, width, x, y, 1.6 * radius + 2, near)
                count += _insert(found, count, _fit(near, within, x, y, radius))
                tried += 1
    for row in range(count):
        found[row, X] += box[0]
        found[row, Y] += box[1]
    while count and found[count - 1, SCORE] < _LEAST_SCORE:
        count -= 1
    return found[:count]


@kernel
def _is_known(found: Floats, count: int, x: float, y: float, radius: float) -> bool:
    """Whether a peak is a circle that has been fitted, or an echo within a good one."""
    for i in range(count):
        apart = (found[i, X] - x) ** 2 + (found[i, Y] - y) ** 2 + (found[i, RADIUS] - radius) ** 2
        if apart < (found[i, RADIUS] if found[i, SCORE] > _GOOD_SCORE else 0.5 * radius) ** 2:
            return True
    return False


@kernel
def _insert(found: Floats, count: int, circle: tuple[float, ...]) -> bool:
    """In the order of their scores, if its size is possible."""
    if not SMALLEST_PX < circle[RADIUS] < LARGEST_PX:
        return False
    while count and found[count - 1, SCORE] < circle[SCORE]:
        for field in range(5):
            found[count, field] = found[count - 1, field]
        count -= 1
    for field in range(5):
        found[count, field] = circle[field]
    return True


@kernel
def sector(x: float, y: float) -> int:
    """Which sixteenth of the circle a direction points into, counting from x towards y."""
    along, across = abs(x), abs(y)
    within = (across > 0.41421 * along) + (across > along) + (across > 2.41421 * along)
    within = within if x >= 0 else 7 - within
    return within if y >= 0 else 15 - within


@kernel
def _peaks(edges: Edges, width: int, height: int, radii: tuple[float, float]) -> Floats:
    """(n, 4): x, y, radius, and the number of directions that voted for them."""
    directions = np.empty(len(edges), np.int64)
    for i in range(len(edges)):
        directions[i] = sector(edges[i, 3], edges[i, 4]) % (SECTORS // 2)
    peaks, count = np.empty((len(edges) * len(_RADII), 4)), 0
    cells = np.empty(len(edges), np.int64)
    for radius in _RADII:
        if not radii[0] <= radius <= radii[1]:
            continue
        side = max(_CELL_SHARE * radius, _LEAST_CELL_PX)
        margin, scale = radius + side, 1 / side
        across = int((width + 2 * margin) * scale) + 2
        votes, busy = np.zeros(across * (int((height + 2 * margin) * scale) + 2), np.uint16), 0
        for i in range(len(edges)):
            if not (edges[i, 3] or edges[i, 4]):
                continue
            for sign in (-1, 1):
                column = int((edges[i, 0] + sign * radius * edges[i, 3] + margin) * scale)
                row = int((edges[i, 1] + sign * radius * edges[i, 4] + margin) * scale)
                bit = 1 << directions[i] + (sign > 0) * SECTORS // 2
                for step in (0, 1, across, across + 1):
                    cell = row * across + column + step
                    before = votes[cell]
                    votes[cell] = before | bit
                    if bit & ~before and _count(before) == _LEAST_SECTORS - 1 and busy < len(cells):
                        cells[busy] = cell
                        busy += 1
        for cell in cells[:busy]:
            own, is_top = _count(votes[cell]), True
            for step in (1, across - 1, across, across + 1):
                is_top &= own > _count(votes[max(cell - step, 0)])
                is_top &= own >= _count(votes[min(cell + step, len(votes) - 1)])
            x, y = cell % across * side - margin, cell // across * side - margin
            peaks[count, X], peaks[count, Y], peaks[count, RADIUS], peaks[count, 3] = (
                x,
                y,
                radius,
                own,
            )
            count += is_top
    return peaks[:count]


@kernel
def _count(bits: int) -> int:
    return _BITS_SET[bits & 255] + _BITS_SET[bits >> 8]


@kernel
def _fit(near: Edges, count: int, x: float, y: float, radius: float) -> tuple[float, ...]:
    """Least squares on the edges that face the centre, within a band that narrows."""
    for share in (0.35, 0.15, 0.05):
        n = sx = sy = sxx = sxy = syy = sd = sxd = syd = age = outer = 0.0
        directions = 0
        for i in range(count):
            dx, dy = near[i, 0] - x, near[i, 1] - y
            distance = np.sqrt(dx * dx + dy * dy) + 1e-6
            scale = 1 / distance
            nx, ny, off = dx * scale, dy * scale, distance - radius
            facing = abs(nx * near[i, 3] + ny * near[i, 4])
            if abs(off) < 1 + share * radius and (facing > 0.8 or facing == 0):
                n, sx, sy, sd, age = n + 1, sx + nx, sy + ny, sd + off, age + near[i, 2]
                sxx, sxy, syy = sxx + nx * nx, sxy + nx * ny, syy + ny * ny
                sxd, syd = sxd + nx * off, syd + ny * off
                directions |= 1 << sector(dx, dy)
            else:
                outer += 1 if off > 0 else 0.3
        if n < _LEAST_SECTORS:
            return x, y, 0.0, 0.0, 0.0
        xx, xy, yy = sxx - sx * sx / n + 0.5, sxy - sx * sy / n, syy - sy * sy / n + 0.5
        xd, yd, determinant = sxd - sx * sd / n, syd - sy * sd / n, xx * yy - xy * xy
        dx, dy = (yy * xd - xy * yd) / determinant, (xx * yd - xy * xd) / determinant
        x, y, radius = x + dx, y + dy, radius + (sd - sx * dx - sy * dy) / n
    # Two edges, each a diameter long, have swept the lit pixels in twice their mean age.
    speed = n / (4 * radius) / (2e-3 * age / n + 0.02)
    filled = min(n / (3 * radius), 1)
    return x, y, radius, speed, _count(directions) / SECTORS * filled * n / (n + outer)
