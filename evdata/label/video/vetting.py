"""Decides which of a network's tracks are objects, with a closer look at the doubtful ones."""

import cv2
import numpy as np

from evdata.core.boxes import Origin, area, centres, corners, shared_area, sides, tracks
from evdata.core.samples import Rows, Times
from evdata.label import doubt
from evdata.label.detectors import View
from evdata.label.tracking import are_same
from evdata.label.video.background import Background, levelled
from evdata.label.video.search import Search

_MIN_BOXES = 3
_SURE_SIGHTINGS, _SURE_SHARE = 3, 0.4
_MIN_SHARE, _MIN_SHARE_AT_REST = 0.1, 0.5
_LOOKS, _LOOKS_TO_CONFIRM = 3, 2
_STIR_LEVELS = 20
_PART_SHARE = 0.3
_REST_DOUBT = 0.5
_PLACES_COMPARED = 30


def vetted(boxes: Rows, looked_at: Times, search: Search, background: Background) -> Rows:
    """`looked_at` are the times of the frames that the detector saw whole."""
    kept: list[Rows] = []
    frames = background.frames
    for track in sorted((boxes[rows] for rows in tracks(boxes)), key=_sightings, reverse=True):
        sightings = _sightings(track)
        first, stop = np.searchsorted(looked_at, [track["t"][0], track["t"][-1] + 1])
        share = sightings / max(stop - first, 1)
        if len(track) < min(_MIN_BOXES, len(frames)) or share < _MIN_SHARE:
            continue
        moves = _moves(track, background)
        if not (moves and sightings >= _SURE_SIGHTINGS and share >= _SURE_SHARE):
            if (not moves and share < _MIN_SHARE_AT_REST) or _is_part(track, kept):
                continue
            rows = ((np.arange(_LOOKS) + 0.5) / _LOOKS * len(track)).astype(int)
            numbers = np.searchsorted(frames.times, track["t"][rows]).tolist()
            looks = [(View(n, frames[n]), track[[r]]) for n, r in zip(numbers, rows, strict=True)]
            # A cloud or a speck on the lens passes for a kite in every frame, and never stirs.
            must_stir = not moves and search.is_guess[track["class_id"][0]]
            if must_stir and sum(_stirs(*each, background) for each in looks) < _LOOKS_TO_CONFIRM:
                continue
            if not _is_confirmed(looks, search):
                continue
        track["doubt"] = doubt.combined(track["doubt"], (1 - share) / 2, _REST_DOUBT * (not moves))
        kept.append(track)
    return np.concatenate([boxes[:0], *kept])


def _sightings(track: Rows) -> int:
    return int((track["origin"] == Origin.DETECTED).sum())


def _is_part(track: Rows, others: list[Rows]) -> bool:
    """Whether it mostly lies on a track of its class that was seen far more often."""
    for other in others:
        if (
            other["t"][0] <= track["t"][-1]
            and track["t"][0] <= other["t"][-1]
            and (
                other["class_id"][0] == track["class_id"][0]
                and _sightings(other) > 2 * _sightings(track)
            )
        ):
            _, own, theirs = np.intersect1d(track["t"], other["t"], return_indices=True)
            edges = corners(track[own])
            is_on = shared_area(edges, corners(other[theirs])) > _PART_SHARE * area(edges)
            if is_on.sum() > len(track) / 2:
                return True
    return False


def _moves(track: Rows, background: Background) -> bool:
    """Whether it gets further than its own size from where the background would take it."""
    edges, numbers = corners(track), np.searchsorted(background.frames.times, track["t"])
    rows = np.unique(np.linspace(0, len(track) - 1, _PLACES_COMPARED).astype(int))
    steps = [
        centres(edges[b]) - background.carried(centres(edges[a]), numbers[a], numbers[b])
        for a, b in zip(np.r_[0, rows[:-1]], rows, strict=True)
    ]
    return bool(np.ptp(np.cumsum(steps, axis=0), axis=0).max() > np.median(sides(edges).max(1)))


def _stirs(view: View, box: Rows, background: Background) -> bool:
    left, top, right, bottom = np.rint(corners(box)[0]).astype(int)
    change = cv2.absdiff(view.pixels, levelled(background.behind(*view), view.pixels))
    return bool(change[top:bottom, left:right].max(initial=0) > _STIR_LEVELS)


def _is_confirmed(looks: list[tuple[View, Rows]], search: Search) -> bool:
    needed = _LOOKS_TO_CONFIRM
    for done, (view, box) in enumerate(looks):
        if 0 < needed <= len(looks) - done:
            found = search.close_up(view, corners(box)[0])
            found = found[found["class_id"] == box["class_id"]]
            needed -= bool(are_same(corners(box), corners(found)).any())
    return not needed
