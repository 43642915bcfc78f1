"""How likely a box is to be wrong, from 0 to 1. It ranks boxes; it is no calibrated probability."""

import numpy as np
from numpy.typing import ArrayLike

from evdata.core.boxes import centres, corners, sides, tracks
from evdata.core.camera import Floats
from evdata.core.model import Size
from evdata.core.samples import Rows, Times

_UNSEEN_US = 1_000_000
_LOOSE_END_US = 200_000
_SMALLEST_SIZE_PX = 8


def combined(*doubts: ArrayLike) -> Floats:
    """Of independent reasons."""
    sure = np.broadcast_arrays(*(1 - np.clip(each, 0, 1) for each in doubts))
    return 1 - np.prod(sure, axis=0)


def of_tracks(boxes: Rows, times: Times, size: Size) -> Floats:
    """The boxes' own doubt, with all that their scores and their tracks add."""
    loose_ends = of_loose_ends(boxes, times, size)
    return combined(boxes["doubt"], of_scores(boxes), of_motion(boxes), loose_ends)


def of_following(matches: Floats, unseen_us: Times) -> Floats:
    """From how well a followed box matched, and how far it is out on a limb."""
    return combined((1 - matches) ** 2, 0.6 * np.minimum(unseen_us / _UNSEEN_US, 1))


def of_scores(boxes: Rows) -> Floats:
    return 0.5 * (1 - boxes["score"].astype(float))


def of_motion(boxes: Rows) -> Floats:
    """From how far each box lies off the line between its neighbours, in box sizes."""
    doubts, edges = np.zeros(len(boxes)), corners(boxes)
    for rows in tracks(boxes):
        t, own = boxes["t"][rows], edges[rows]
        share = ((t[1:-1] - t[:-2]) / np.maximum(t[2:] - t[:-2], 1))[:, None]
        off = np.abs(own[1:-1] - own[:-2] * (1 - share) - own[2:] * share).max(axis=1)
        size = np.maximum(sides(own[1:-1]).max(axis=1), _SMALLEST_SIZE_PX)
        doubts[rows[1:-1]] = np.minimum((off / size) ** 2, 0.7)
    return doubts


def of_events(boxes: Rows, agreement: Floats, error_px: Floats) -> Floats:
    """From each box's IoU with the events' outline, if it has one, and its likely error."""
    unsupported = np.where(np.isnan(agreement), 0.3, 1 - agreement)
    size = np.sqrt(boxes["w"] * boxes["h"])
    return combined(unsupported, np.minimum(error_px / size, 0.7))


def of_loose_ends(boxes: Rows, times: Times, size: Size) -> Floats:
    """Things do not appear or vanish in mid-picture, so boxes near there are false or missing."""
    doubts, edges = np.zeros(len(boxes)), corners(boxes)
    for rows in tracks(boxes):
        for end in rows[[0, -1]]:
            middle, t = centres(edges[end]), boxes["t"][end]
            inland = np.minimum(middle, size - middle).min() > 2 * sides(edges[end]).max()
            if inland and times[0] < t < times[-1]:
                doubts[rows[np.abs(boxes["t"][rows] - t) < _LOOSE_END_US]] = 0.5
    return doubts
