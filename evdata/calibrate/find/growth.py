"""From a few rough points to all of a board's: predict the neighbours, locate them, repeat."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from evdata.calibrate.find.board_map import BoardMap
from evdata.calibrate.find.symmetry import Centres, Picture, find_centres
from evdata.core.camera import Floats
from evdata.formats.calibration.boards import Board, CircleGrid

MIN_POINTS = 8

_MAX_MISMATCH = 0.2
_MIN_LIKENESS = 0.55
_MIN_CONTRAST_SHARE = 0.2
_STEP_PITCHES = 2.1
_STRAY_REACHES, _MIN_STRAY_PX, _STRAY_ROUNDS = 0.25, 1.2, 8
_MAX_WINDOW_PX = 16


def centres_near(
    picture: Picture, board: Board, mapping: BoardMap, places: Floats, mirror: int = 1
) -> Centres:
    discs = isinstance(board, CircleGrid)
    limit = np.inf if discs else max(_MAX_WINDOW_PX, max(picture.shape) / 80)
    windows = mapping.windows(places, board.reach, limit)
    return find_centres(picture, mapping(places), windows, discs, mirror)


def is_point(centres: Centres) -> NDArray[np.bool_]:
    is_alike = (centres.mismatch < _MAX_MISMATCH) & (np.abs(centres.likeness) > _MIN_LIKENESS)
    return is_alike & np.isfinite(centres.pixels[:, 0])


def grow(picture: Picture, board: Board, places: Floats, pixels: Floats) -> Floats | None:
    """(points, 2), NaN where unseen, given roughly where some `places` on the board appear."""
    flat, found = board.points[:, :2], np.full((len(board.points), 2), np.nan)
    mapping, shade, contrast = BoardMap(places, pixels), 0.0, 0.0
    known = np.zeros(len(flat), bool)
    while (new := ~known & _beside(flat, places, _STEP_PITCHES * board.pitch)).any():
        centres = centres_near(picture, board, mapping, flat[new])
        shades, good = np.sign(centres.likeness) * board.parity[new], is_point(centres)
        if not shade and good.any():
            # A screen or a picture made of events can show the board in negative.
            shade, contrast = np.sign(shades[good].sum()), np.median(centres.contrast[good])
        good &= (shades == shade) & (centres.contrast > _MIN_CONTRAST_SHARE * contrast)
        found[np.flatnonzero(new)[good]] = centres.pixels[good]
        before = known.sum()
        # One false corner would bend the map toward more of them, so each round is checked.
        if not (checked := _drop_strays(board, found)):
            return None
        mapping, known = checked, np.isfinite(found[:, 0])
        places = flat[known]
        if known.sum() <= before:
            break
    return found if known.sum() >= MIN_POINTS else None


def without_strays(board: Board, found: Floats) -> Floats | None:
    """Drops the points that leave the smooth map of the others. `None` if too few are left."""
    is_plane = _drop_strays(board, found := found.copy())
    return found if is_plane and np.isfinite(found[:, 0]).sum() >= MIN_POINTS else None


def _drop_strays(board: Board, found: Floats) -> BoardMap | None:
    """Sets them to NaN, the worst first, and returns the map of the rest."""
    for _ in range(_STRAY_ROUNDS):
        (known,) = np.nonzero(np.isfinite(found[:, 0]))
        if not spans_plane(places := board.points[known, :2], board.pitch):
            break
        mapping = BoardMap(places, found[known])
        allowed = np.maximum(mapping.length(places, _STRAY_REACHES * board.reach), _MIN_STRAY_PX)
        if (excess := mapping.surprises / allowed).max() < 1:
            return mapping
        found[known[~(excess < max(1, excess.max() / 2))]] = np.nan
    return None


def spans_plane(places: Floats, pitch: float) -> bool:
    """Whether the places fix a homography, which those along one line do not."""
    if len(places) < 4:
        return False
    around = places - places.sum(axis=0) / len(places)
    (xx, xy), (_, yy) = (around.T @ around / (len(places) - 1)).tolist()
    return bool((xx + yy) / 2 - np.hypot((xx - yy) / 2, xy) > (0.3 * pitch) ** 2)


def _beside(flat: Floats, places: Floats, distance: float) -> NDArray[np.bool_]:
    return cdist(flat, places, "chebyshev").min(axis=1) < distance
