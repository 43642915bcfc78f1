"""The parts of an event frame that hold more than noise, which are all that a network need see.

Noise fires single pixels, evenly. So a square is active if more of its pixels fired than the
frame's noise explains. Counting pixels, not events, keeps hot pixels out.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.core.jit import kernel
from evdata.tasks.drone.frames import Frame

CELL = 4
"""The side, in pixels, of the cells in which activity is found."""

_SQUARES = 2, 4, 8
"""Sides in cells. The small ones find small objects, and the large ones faint objects."""
_FALSE_ALARM = 1e-5
"""The chance that noise alone makes a square active."""
_MOST_NOISE = 0.03
"""Where a larger share of pixels fires all over the frame, it is the scene that moves."""
_QUARTILE_SIGMAS = 0.67
_CALL_PIXELS = 96 * 96
"""What it costs to run a network once more, as an area."""

Mask = NDArray[np.uint8]
Region = tuple[int, int, int, int]
"""x, y, w, h, which may reach past the frame's right and lower edges."""


def active_cells(frame: Frame) -> Mask:
    """1 for each cell that lies in an active square."""
    fired = np.zeros([-(-side // CELL) for side in frame.shape[1:]], np.uint8)
    _count_fired(np.ascontiguousarray(frame), fired)
    return _beyond_noise(fired)


def whole(frame: Frame, stride: int) -> Region:
    height, width = (side + -side % stride for side in frame.shape[1:])
    return 0, 0, width, height


def active_regions(frame: Frame, margin: int, stride: int) -> list[Region]:
    """Rectangles that do not overlap, and hold all activity with `margin` pixels around it.

    They lie on the network's own grid. The whole frame takes their place where that is cheaper.
    """
    everything = _, _, width, height = whole(frame, stride)
    rows, columns = np.divmod(
        np.flatnonzero(cells := active_cells(frame).view(bool)), cells.shape[1]
    )
    wanted = np.zeros((height // stride, width // stride), np.uint8)
    wanted[rows * CELL // stride, columns * CELL // stride] = 1
    reach = 2 * -(-margin // stride) + 1
    found = stride * _hulls(cv2.dilate(wanted, np.ones((reach, reach), np.uint8)))
    cost = found[:, 2] @ found[:, 3] + _CALL_PIXELS * (len(found) - 1)
    return list(map(tuple, found.tolist())) if cost < width * height else [everything]


def cut_out(frame: Frame, region: Region) -> NDArray[np.float32]:
    x, y, w, h = region
    part, cut = frame[:, y : y + h, x : x + w], np.zeros((len(frame), h, w), np.float32)
    cut[:, : part.shape[1], : part.shape[2]] = part
    return cut


def _hulls(mask: NDArray[np.uint8]) -> NDArray[np.int64]:
    """The rectangle around each patch. Patches whose rectangles meet become one."""
    while True:
        patches = cv2.connectedComponentsWithStats(mask, connectivity=4)[2][1:].astype(np.int64)
        if (patches[:, 2] * patches[:, 3] == patches[:, 4]).all():
            return patches[:, :4]
        for x, y, w, h, _ in patches.tolist():
            mask[y : y + h, x : x + w] = 1


@kernel
def _count_fired(frame: Frame, fired: Mask) -> None:
    channels, height, width = frame.shape
    columns = np.zeros(fired.shape[1] * CELL, np.uint8)
    is_set = np.zeros(width, np.uint8)
    for row in range(len(fired)):
        columns[:] = 0
        for y in range(row * CELL, min((row + 1) * CELL, height)):
            is_set[:] = 0
            for channel in range(channels):
                line = frame[channel, y]
                for x in range(width):
                    is_set[x] |= line[x] != 0
            for x in range(width):
                columns[x] += is_set[x]
        counts = fired[row]
        for n in range(len(counts)):
            counts[n] = (
                columns[4 * n] + columns[4 * n + 1] + columns[4 * n + 2] + columns[4 * n + 3]
            )


@kernel
def _beyond_noise(fired: Mask) -> Mask:
    """Each square is 2 by 2 blocks, so that it overlaps its neighbours by half.

    What a small square has explained does not count again in the larger ones around it.
    """
    active, noise = np.zeros_like(fired), _noise_a_cell(fired)
    blocks = np.zeros((fired.shape[0] + 1, fired.shape[1] + 1), np.uint16)
    blocks[:-1, :-1] = fired
    for side in _SQUARES:
        most, half = _most_by_chance(noise * side * side), side // 2
        rows, columns = blocks.shape[0] - 1, blocks.shape[1] - 1
        unexplained, sums = blocks.copy(), np.empty(columns, np.uint16)
        for row in range(rows):
            for n in range(columns if _add_pairs(blocks, row, sums) > most else 0):
                if sums[n] > most:
                    active[row * half : row * half + side, n * half : n * half + side] = 1
                    unexplained[row : row + 2, n : n + 2] = 0
        blocks = np.zeros(((rows + 1) // 2 + 1, (columns + 1) // 2 + 1), np.uint16)
        for row in range(0, rows, 2):
            _add_pairs(unexplained, row, sums)
            blocks[row // 2, :-1] = sums[::2]
    return active


@kernel
def _add_pairs(blocks: NDArray[np.uint16], row: int, sums: NDArray[np.uint16]) -> int:
    """The sums of the 2 by 2 squares that start in a row. Returns the largest."""
    upper, lower, highest = blocks[row], blocks[row + 1], np.uint16(0)
    for n in range(len(sums)):
        sums[n] = upper[n] + upper[n + 1] + lower[n] + lower[n + 1]
        highest = max(highest, sums[n])
    return int(highest)


@kernel
def _noise_a_cell(fired: Mask) -> float:
    """From the quietest quarter of large blocks, such as the sky above moving trees."""
    side = 16
    rows, columns = len(fired) // side, fired.shape[1] // side
    sums = np.zeros((rows, columns), np.int32)
    for row in range(rows * side):
        for n in range(columns):
            sums[row // side, n] += fired[row, n * side : (n + 1) * side].sum()
    quartile = np.sort(sums.ravel())[sums.size // 4] if sums.size else 0
    mean = quartile + _QUARTILE_SIGMAS * math.sqrt(quartile) + 0.5
    return min(mean / side**2, _MOST_NOISE * CELL**2)


@kernel
def _most_by_chance(mean: float) -> int:
    """The count that a Poisson variable exceeds with no more than the false alarm's chance."""
    count, chance = 0, math.exp(-mean)
    beyond = 1 - chance
    while beyond > _FALSE_ALARM:
        count += 1
        chance *= mean / count
        beyond -= chance
    return count
