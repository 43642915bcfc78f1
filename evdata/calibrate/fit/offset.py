"""The offset between two cameras' clocks, from the board's own motion.

Both cameras see one path through space, each in its own frame. At the right offset a rigid
transform lays one on the other; cross-correlations give that fit at every offset at once.
"""

import numpy as np
from scipy.signal import fftconvolve

from evdata.calibrate.fit.poses import locate, moved
from evdata.calibrate.track import Track
from evdata.core.camera import Camera, Floats
from evdata.formats.calibration.boards import Board

_STEP_US = 10_000
_MAX_GAP_US = 600_000
_MAX_VALLEY_US = 2_000_000
_MIN_OVERLAP_S, _MIN_OVERLAP_SHARE = 1.0, 0.3
_MIN_MISFIT, _MAX_MISFIT = 1e-3, 0.05
_MIN_MARGIN = 3


def find_offset(
    board: Board, own: tuple[Track, Camera], other: tuple[Track, Camera]
) -> float | None:
    """What to add to `own`'s times to get `other`'s. `None` if the motion does not tell."""
    (a_start, a, a_seen), (b_start, b, b_seen) = _path(board, *other), _path(board, *own)

    def sums(first: Floats, second: Floats) -> Floats:
        return fftconvolve(first, second[::-1], axes=0)

    overlap = sums(a_seen, b_seen).round()
    least = max(
        _MIN_OVERLAP_S * 1e6 / _STEP_US, _MIN_OVERLAP_SHARE * min(a_seen.sum(), b_seen.sum())
    )
    if not (usable := overlap >= least).any():
        return None
    count = np.maximum(overlap, 1)[:, None]
    a_sums, b_sums = sums(a, b_seen[:, None, None]), sums(a_seen[:, None, None], b)
    a_sum, b_sum = a_sums.sum(axis=1), b_sums.sum(axis=1)
    squares = sums((a**2).sum(axis=(1, 2)), b_seen) + sums(a_seen, (b**2).sum(axis=(1, 2)))
    cross = sums(a[..., None], b[..., None, :]).sum(axis=1)
    cross -= a_sum[:, :, None] * (b_sum / (2 * count))[:, None]
    singular = np.linalg.svd(cross, compute_uv=False)
    singular[:, 2] *= np.sign(np.linalg.det(cross))
    left = squares - ((a_sum**2 + b_sum**2) / (2 * count)).sum(axis=1) - 2 * singular.sum(axis=1)
    motion = squares - ((a_sums**2 + b_sums**2).sum(axis=1) / count).sum(axis=1)
    misfit = np.where(usable, left / np.maximum(motion, 1e-9), 1)
    best = int(misfit.argmin())
    # Any offset outside the best one's own valley must fit much worse.
    (close,) = np.nonzero(misfit < _MIN_MARGIN * misfit[best] + _MIN_MISFIT)
    is_one_valley = np.diff(close).max(initial=0) * _STEP_US < _MAX_GAP_US / 2
    if misfit[best] > _MAX_MISFIT or not is_one_valley or np.ptp(close) * _STEP_US > _MAX_VALLEY_US:
        return None
    # The valley is flat where one camera sees the board only while it rests.
    return a_start - b_start + (float(close.mean()) - len(b) + 1) * _STEP_US


def _path(board: Board, track: Track, camera: Camera) -> tuple[float, Floats, Floats]:
    """The start, the board's centre and a point before it at even steps, and where it was seen.

    Neither point moves when a symmetric board is numbered from its other end.
    """
    ends = board.points.mean(axis=0) + np.outer([0, board.span], [0, 0, 1])
    places = moved(locate(camera, board.points, track.pixels), ends).reshape(-1, 6)
    times, places = track.times[known := np.isfinite(places[:, 0])], places[known]
    if len(times) < 2:
        return 0.0, np.zeros((1, 2, 3)), np.zeros(1)
    steps = np.arange(times[0], times[-1], _STEP_US)
    gaps = np.diff(times)[np.searchsorted(times, steps, "right") - 1]
    seen = (gaps <= _MAX_GAP_US).astype(float)
    path = np.stack([np.interp(steps, times, each) for each in places.T], -1)
    return float(times[0]), (path * seen[:, None]).reshape(-1, 2, 3), seen
