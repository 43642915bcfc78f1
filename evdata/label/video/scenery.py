"""As a camera pans, distortion and parallax make scenery differ from the background too."""

import cv2
import numpy as np

from evdata.core.boxes import OUTWARD, Origin, centres, clip, corners, sides, tracks
from evdata.core.camera import Floats
from evdata.core.samples import Image, Rows
from evdata.label.video.background import Background
from evdata.represent.brightness import grey

_PROBES, _LATER_FRAMES = 7, 5
_SLIP_SHARE = 0.25
"""Of the camera's own motion."""
_SAME_CORRELATION, _MIN_SCENERY_SHARE = 0.85, 0.6


def without_scenery(boxes: Rows, background: Background) -> Rows:
    """Without the tracks whose pixels go where the camera's motion takes them."""
    frames = background.frames
    numbers = np.searchsorted(frames.times, boxes["t"])
    suspects = [r for r in tracks(boxes) if not background.is_fixed(*numbers[r[[0, -1]]])]
    detected = (rows[boxes["origin"][rows] == Origin.DETECTED] for rows in suspects)
    probes = [rows[:: len(rows) // _PROBES + 1].tolist() for rows in detected]
    edges = np.rint(clip(corners(boxes) + 2 * OUTWARD, frames.size)).astype(int)
    # Each pass reads the video in order, since seeking is slow.
    patches = {}
    for row in sorted((row for rows in probes for row in rows), key=numbers.__getitem__):
        left, top, right, bottom = edges[row]
        patches[row] = grey(frames[numbers[row]][top:bottom, left:right]).copy()
    stays = np.zeros(len(boxes), bool)
    for step in (_LATER_FRAMES, -_LATER_FRAMES):
        for row, patch in patches.items():
            if not stays[row] and 0 <= (other := numbers[row] + step) < len(frames):
                place = background.carried(centres(edges[row]), numbers[row], other)
                stays[row] = _is_there(patch, edges[row], grey(frames[other]), place)
    is_kept = np.ones(len(boxes), bool)
    for rows, probed in zip(suspects, probes, strict=True):
        is_kept[rows] = stays[probed].mean() < _MIN_SCENERY_SHARE
    return boxes[is_kept]


def _is_there(patch: Image, edges: Floats, image: Image, middle: Floats) -> bool:
    slip = 1 + round(_SLIP_SHARE * float(np.linalg.norm(middle - centres(edges))))
    around = cv2.getRectSubPix(image, sides(edges) + 2 * slip, middle - 0.5)
    return bool(cv2.matchTemplate(around, patch, cv2.TM_CCOEFF_NORMED).max() > _SAME_CORRELATION)
