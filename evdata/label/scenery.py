"""As a camera pans, distortion and parallax make scenery differ from the background too."""

import cv2
import numpy as np

from evdata.core.boxes import OUTWARD, Origin, centres, clip, corners, sides, tracks
from evdata.core.camera import Floats
from evdata.core.samples import Rows
from evdata.label.background import Background
from evdata.represent.brightness import grey

_PROBES, _LATER_FRAMES = 7, 5
_SLIP_SHARE = 0.25
"""Of the camera's own motion."""
_SAME_CORRELATION, _MIN_SCENERY_SHARE = 0.85, 0.7


def without_scenery(boxes: Rows, background: Background) -> Rows:
    """Without the tracks whose pixels go where the camera's motion takes them."""
    kept = [boxes[:0]]
    for track in (boxes[rows] for rows in tracks(boxes)):
        numbers, edges = np.searchsorted(background.frames.times, track["t"]), corners(track)
        rows = np.flatnonzero(track["origin"] == Origin.DETECTED)
        rows = rows[:: len(rows) // _PROBES + 1]
        if background.is_fixed(numbers[0], numbers[-1]) or (
            np.mean([_stays(edges[row], numbers[row], background) for row in rows])
            < _MIN_SCENERY_SHARE
        ):
            kept.append(track)
    return np.concatenate(kept)


def _stays(edges: Floats, number: int, background: Background) -> bool:
    """Whether a patch is found again in its place, a little later or earlier."""
    frames = background.frames
    own = np.rint(clip(edges + 2 * OUTWARD, frames.size)).astype(int)
    patch = grey(frames[number])[own[1] : own[3], own[0] : own[2]]
    for other in np.clip(number + _LATER_FRAMES * np.array([1, -1]), 0, len(frames) - 1):
        middle = background.carried(centres(own), number, other)
        slip = 1 + round(_SLIP_SHARE * float(np.linalg.norm(middle - centres(own))))
        around = cv2.getRectSubPix(grey(frames[other]), sides(own) + 2 * slip, middle - 0.5)
        likeness = cv2.matchTemplate(around, patch, cv2.TM_CCOEFF_NORMED).max()
        if other != number and likeness > _SAME_CORRELATION:
            return True
    return False
