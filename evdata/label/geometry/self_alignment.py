"""Aligns two cameras by the labelled objects themselves, where nothing else relates them."""

import cv2
import numpy as np
from scipy.special import bdtrc

from evdata.core.boxes import centres, corners
from evdata.core.camera import Floats
from evdata.core.samples import Rows
from evdata.store.events.stream import EventStream

_INSTANTS, _MIN_INSTANTS, _MIN_SHARE = 100, 12, 0.5
_HALF_WINDOW_US = 25_000
_BLOBS = 3
_JOIN_SHARE, _TOLERANCE_SHARE = 0.04, 0.005
"""Of the sensor's width."""
_TOLERANCE_SIZES = 0.08
_MIN_SPREAD_TOLERANCES = 1.5
_MAX_ZOOM = 6


def aligned_by_objects(boxes: Rows, events: EventStream) -> Floats | None:
    """The 2x3 turn, scale and shift that lays most boxes on patches of events, if one does."""
    times = np.unique(boxes["t"])
    times = times[np.unique(np.linspace(0, len(times) - 1, min(len(times), _INSTANTS)).astype(int))]
    pairs = np.array(
        [
            (t - times[0], *middle, *blob)
            for t in times.tolist()
            for blob in _blobs(events, t)
            for middle in centres(corners(boxes[boxes["t"] == t]))
        ]
    )
    if len(pairs) < _MIN_INSTANTS:
        return None
    tolerance = _TOLERANCE_SHARE * events.size[0] + _TOLERANCE_SIZES * np.median(boxes["w"])
    own, theirs = (np.ascontiguousarray(pairs[:, k : k + 2]) - 0.5 for k in (1, 3))
    fitted, agrees = cv2.estimateAffinePartial2D(own, theirs, ransacReprojThreshold=tolerance)
    if fitted is None:
        return None
    agrees = agrees.ravel() > 0
    is_sound = (
        len(np.unique(pairs[agrees, 0])) >= max(_MIN_INSTANTS, _MIN_SHARE * len(times))
        # Points in one place fix no scale, and a hot patch matches anything at a scale near zero.
        and theirs[agrees].std(axis=0).max() > _MIN_SPREAD_TOLERANCES * tolerance
        and 1 / _MAX_ZOOM < np.linalg.norm(fitted[0, :2]) < _MAX_ZOOM
    )
    return fitted if is_sound else None


def _blobs(events: EventStream, t: int) -> Floats:
    """The middles of the busiest patches."""
    window = events.window(t - _HALF_WINDOW_US, t + _HALF_WINDOW_US)
    active = np.zeros(events.size[::-1], np.uint8)
    active[window.y, window.x] = 1
    # As many of 25 pixels as noise fires together about once in the picture.
    needed = max((bdtrc(np.arange(25), 25, active.mean()) * active.size > 1).sum(), 3)
    active &= cv2.boxFilter(active, -1, (5, 5), normalize=False) > needed
    reach = int(_JOIN_SHARE * events.size[0]) | 1
    joined = cv2.dilate(active, np.ones((reach, reach), np.uint8))
    count, patches, stats, _ = cv2.connectedComponentsWithStats(joined)
    busiest = np.argsort(-np.bincount(patches[active > 0], minlength=count)[1:])[:_BLOBS] + 1
    return stats[busiest, :2] + stats[busiest, 2:4] / 2
