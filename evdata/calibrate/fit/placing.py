"""First poses of the cameras and of each view of a board, from the views that cameras share."""

from collections.abc import Sequence

import numpy as np

from evdata.calibrate.fit.poses import best_fit, inverse, locate, moved
from evdata.calibrate.track import Sightings, evenly
from evdata.core.camera import Camera, Floats
from evdata.core.errors import RefusedError
from evdata.formats.calibration.boards import Board

_CANDIDATES = 25
_AGREEING_SPANS = 0.15


def place_by_board(
    board: Board, cameras: dict[str, Camera], sightings: Sequence[Sightings], count: int
) -> tuple[list[Floats], Floats]:
    """Each camera_from_rig, the first camera being the rig, and each view's rig_from_board."""
    own = np.full((len(cameras), count, 4, 4), np.nan)
    for poses, camera, seen in zip(own, cameras.values(), sightings, strict=True):
        poses[seen.views] = locate(camera, board.points, seen.pixels)
    names, has_view = list(cameras), np.isfinite(own[..., 0, 0])
    placed, views = {0: np.eye(4)}, own[0].copy()
    while waiting := [n for n in range(len(cameras)) if n not in placed]:
        shared = has_view & np.isfinite(views[:, 0, 0])
        n = max(waiting, key=lambda each: shared[each].sum())
        others = " or ".join(names[each] for each in placed)
        if not shared[n].any():
            raise RefusedError(
                f"{names[n]} never sees the board together with {others}; add views that both "
                "see, or calibrate each lens alone with --streams"
            )
        pose = _agreed(board, own[n, shared[n]], views[shared[n]])
        if pose is None:
            raise RefusedError(
                f"{names[n]} and {others} disagree on where the board is; check that their images "
                "were taken together (run `evdata sync`), and that the cameras did not move"
            )
        placed[n], new = pose, has_view[n] & ~shared[n]
        views[new] = inverse(pose) @ own[n, new]
    return [placed[n] for n in range(len(cameras))], views


def _agreed(board: Board, own: Floats, views: Floats) -> Floats | None:
    """The camera_from_rig that most views agree on, however the camera numbered the points."""
    rows = evenly(len(board.points), 8)
    in_rig = moved(views, board.points[rows])
    in_camera = np.array([moved(own, board.points[order[rows]]) for order in board.symmetries])
    some = evenly(len(views), _CANDIDATES)
    candidates = best_fit(in_rig[some], in_camera[:, some]).reshape(-1, 1, 1, 4, 4)
    gaps = np.linalg.norm(moved(candidates, in_rig) - in_camera, axis=-1).mean(axis=-1)
    limit = _AGREEING_SPANS * board.span + 0.03 * np.linalg.norm(in_rig, axis=-1).mean()
    best = gaps[np.minimum(gaps.min(axis=1), limit).mean(axis=1).argmin()]
    (agreeing,) = np.nonzero(best.min(axis=0) < limit)
    if len(agreeing) <= len(views) / 2:
        return None
    matched = in_camera[best.argmin(axis=0)[agreeing], agreeing]
    return best_fit(in_rig[agreeing].reshape(-1, 3), matched.reshape(-1, 3))
