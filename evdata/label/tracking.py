"""Links detections into tracks, and reads tracks between their boxes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from evdata.core.boxes import (
    BOX,
    NO_TRACK,
    Origin,
    blended,
    centres,
    corners,
    sides,
    sort_boxes,
    tracks,
)
from evdata.core.camera import Floats
from evdata.core.samples import Rows, Times
from evdata.label import doubt

_MAX_GAP_US = 400_000
_GATE_IN_BOXES = 1.5
_FIRST_STEP_GATE_FACTOR = 3
_UNMATCHED = 1e6
_MIN_TRACK_BOXES = 3
_MIN_SEEN_SHARE = 0.4
_SMALLEST_SIDE_PX = 12
_FILLED_DOUBT_US = 600_000


@dataclass
class _Track:
    number: int
    box: np.void
    edges: Floats
    velocity: Floats | None = None


def are_same(a: Floats, b: Floats) -> NDArray[np.bool_]:
    """(len(a), len(b)): whether two boxes of one instant are near enough to be one object's."""
    own, theirs = (np.maximum(sides(each), _SMALLEST_SIDE_PX) for each in (a[:, None], b[None]))
    is_near = np.abs(centres(a)[:, None] - centres(b)) < np.maximum(own, theirs) / 2
    return is_near.all(axis=2) & (np.abs(np.log(own.max(axis=2) / theirs.max(axis=2))) < 1)


def longest_gap(times: Times) -> int:
    """How long a track may go unseen, among frames at these times."""
    return int(max(_MAX_GAP_US, 1.5 * np.median(np.diff(times)) if len(times) > 1 else 0))


def link(found: Rows, max_gap_us: int) -> Rows:
    """Give each box a track id. They must be in time order."""
    frames = np.split(found, np.flatnonzero(np.diff(found["t"])) + 1)
    return np.concatenate([np.empty(0, BOX), *map(Linker(max_gap_us), frames)])


class Linker:
    """Gives each instant's boxes their track ids as they come."""

    def __init__(self, max_gap_us: int) -> None:
        self.count = 0
        self._max_gap_us = max_gap_us
        self._live: list[_Track] = []

    def __call__(self, boxes: Rows) -> Rows:
        if not len(boxes):
            return boxes
        boxes, edges, t = boxes.copy(), corners(boxes), boxes["t"][0]
        boxes["track_id"] = NO_TRACK
        self._live = live = [each for each in self._live if t - each.box["t"] <= self._max_gap_us]
        costs = np.reshape([_costs(track, boxes, edges) for track in live], (len(live), len(boxes)))
        for row, column in zip(*linear_sum_assignment(costs), strict=True):
            if costs[row, column] < _UNMATCHED:
                track = live[row]
                track.velocity = centres(edges[column] - track.edges) / (t - track.box["t"])
                track.box, track.edges = boxes[column], edges[column]
                boxes["track_id"][column] = track.number
        for column in np.flatnonzero(boxes["track_id"] == NO_TRACK):
            boxes["track_id"][column] = self.count = self.count + 1
            live.append(_Track(self.count, boxes[column], edges[column]))
        return boxes


def _costs(track: _Track, boxes: Rows, edges: Floats) -> Floats:
    """Distance in box sizes, since small, fast objects do not overlap their last box."""
    own, theirs = np.linalg.norm(sides(track.edges)), np.linalg.norm(sides(edges), axis=1)
    expected, gate = centres(track.edges), _GATE_IN_BOXES * _FIRST_STEP_GATE_FACTOR
    if track.velocity is not None:
        # The further it goes unseen, the more it can have turned.
        travel = track.velocity * (boxes["t"][0] - track.box["t"])
        expected, gate = expected + travel, _GATE_IN_BOXES + float(np.linalg.norm(travel) / own)
    distance = np.linalg.norm(centres(edges) - expected, axis=1) / np.maximum(own, theirs)
    growth = np.abs(np.log(theirs / own))
    fits = (distance < gate) & (growth < 1) & (boxes["class_id"] == track.box["class_id"])
    # A track with a history outbids one that was only just born.
    return np.where(fits, distance + growth + 0.5 * (track.velocity is None), _UNMATCHED)


def stretches(boxes: Rows, grid: Times) -> list[NDArray[np.intp]]:
    """The row numbers of each part of a track that misses no instant of `grid`."""
    numbers = np.searchsorted(grid, boxes["t"])
    return [
        piece
        for rows in tracks(boxes)
        for piece in np.split(rows, np.flatnonzero(np.diff(numbers[rows]) != 1) + 1)
    ]


def drop_flickers(boxes: Rows, looked_at: Times) -> Rows:
    """Without the tracks that are very short, or missing more often than not."""
    kept = [boxes[:0]]
    for track in (boxes[rows] for rows in tracks(boxes)):
        chances = np.diff(np.searchsorted(looked_at, track["t"][[0, -1]]))[0] + 1
        if len(track) >= max(min(_MIN_TRACK_BOXES, len(looked_at)), _MIN_SEEN_SHARE * chances):
            kept.append(track)
    return np.concatenate(kept)


def _without_merged(boxes: Rows) -> Rows:
    """Without gap fillers centred in a detected box: the object was found there, with another."""
    detected = sort_boxes(boxes[boxes["origin"] != Origin.INTERPOLATED])
    times, edges = np.ascontiguousarray(detected["t"]), corners(detected)
    middles, is_merged = centres(corners(boxes)), np.zeros(len(boxes), bool)
    for row in np.flatnonzero(boxes["origin"] == Origin.INTERPOLATED):
        now = slice(*np.searchsorted(times, boxes["t"][row] + np.arange(2)))
        around = ((edges[now, :2] < middles[row]) & (middles[row] < edges[now, 2:])).all(axis=1)
        is_merged[row] = (around & (detected["class_id"][now] == boxes["class_id"][row])).any()
    return boxes[~is_merged]


def resample(boxes: Rows, times: Times, max_gap_us: float) -> Rows:
    """Each track at those of `times` where it has a box, or a gap short enough to bridge."""
    pieces = [boxes[:0]]
    for track in (boxes[rows] for rows in tracks(boxes)):
        own = track["t"]
        wanted = times[slice(*np.searchsorted(times, [own[0], own[-1] + 1]))]
        before = np.searchsorted(own, wanted, "right") - 1
        after = np.minimum(before + 1, len(own) - 1)
        gap, is_own = own[after] - own[before], own[before] == wanted
        between = blended(track[before], track[after], wanted)
        between["doubt"] = doubt.combined(between["doubt"], np.minimum(gap / _FILLED_DOUBT_US, 0.7))
        pieces += [track[before[is_own]], between[~is_own & (gap <= max_gap_us)]]
    return _without_merged(np.concatenate(pieces))
