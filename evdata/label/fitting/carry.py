"""Carries tracks on the events alone, through stretches in which the frames show nothing."""

from collections.abc import Callable, Iterator
from functools import cache

import cv2
import numpy as np

from evdata.core import progress
from evdata.core.boxes import Origin, around, centres, corners, sides, sort_boxes, with_corners
from evdata.core.camera import Floats
from evdata.core.samples import Rows, Times, nearest_index
from evdata.label import doubt
from evdata.label.fitting.cloud import Path
from evdata.label.fitting.extent import measure
from evdata.label.fitting.smoothing import smoothed_track
from evdata.label.fitting.tighten import credible, slack_for
from evdata.label.fitting.view import View
from evdata.label.tracking import are_same, stretches
from evdata.represent.brightness import grey
from evdata.store.events.stream import EventStream
from evdata.store.frame_stream import FrameStream

IsBlind = Callable[[int, Times], bool]
"""Whether the source could not see at a time, judged against times at which it could."""

_MAX_LOST_US = 400_000
_SLACK = 0.3, 3.0
_MAX_GROWTH, _SIZE_RATE, _SPEED_RATE = 1.6, 0.3, 0.5
_STEPS_FOR_SPEED, _SIGHT_CHECK_STEPS = 3, 6
_DOUBT, _OPEN_END_DOUBT = 0.25, 0.5
_BLIND_DETAIL_SHARE, _NO_DETAIL = 0.5, 2.0


def blindness(frames: FrameStream) -> IsBlind:
    """Dark, glaring and blurred frames have all lost their sharpest detail."""

    @cache
    def detail(number: int) -> float:
        image = cv2.GaussianBlur(grey(frames[number]).astype(np.float32), (0, 0), 1)
        strongest = np.abs(cv2.Laplacian(image, -1)).ravel()
        return float(np.partition(strongest, -10)[-10])

    def is_blind(t: int, seen_at: Times) -> bool:
        usual = np.median([detail(nearest_index(frames.times, each)) for each in seen_at])
        return detail(nearest_index(frames.times, t)) < max(_BLIND_DETAIL_SHARE * usual, _NO_DETAIL)

    return is_blind


class Carrier:
    """A track is carried while the source is blind, and beyond the source's view.

    Where the source saw well and gave no box, it is believed after `patience_us`, and at once
    unless the events lead to the start of a track.
    """

    def __init__(
        self,
        events: EventStream,
        grid: Times,
        free: Times,
        is_blind: IsBlind,
        view: View,
        patience_us: float,
        period_us: int,
    ) -> None:
        """Tracks are carried along the instants of `grid`, as far as those are also in `free`."""
        self._events, self._grid, self._is_blind, self._view = events, grid, is_blind, view
        self._closed = set(np.setdiff1d(grid, free).tolist())
        self._patience_us, self._period_us = patience_us, period_us

    def carried(self, boxes: Rows) -> Rows:
        """The boxes and those carried from them. Tracks that turn out to be one are joined."""
        for direction in (1, -1):
            boxes, added = sort_boxes(boxes), []
            pieces = [rows[::direction] for rows in stretches(boxes, self._grid)]
            times, starts = boxes["t"].copy(), {rows[0] for rows in pieces}
            ids = {int(each): int(each) for each in np.unique(boxes["track_id"])}
            for rows in progress.track(pieces, "carry"):
                run, arrival = self._run(boxes[rows], direction, boxes, times, starts)
                added.append(run)
                if arrival is not None:
                    starts.remove(arrival)
                    _join(ids, boxes, rows[-1], arrival)
            boxes = np.concatenate([boxes, *added])
            boxes["track_id"] = [ids[each] for each in boxes["track_id"].tolist()]
        return boxes

    def _run(
        self, piece: Rows, direction: int, boxes: Rows, times: Times, starts: set[int]
    ) -> tuple[Rows, int | None]:
        """From the last box of a piece: the carried boxes, and the row at which they arrive."""
        seen_at = piece["t"][np.linspace(0, len(piece) - 1, 3).astype(int)]
        found: list[tuple[int, Floats]] = []
        sighted_us, kept, is_blind = 0, 0, True
        for steps, (t, elapsed_us, edges, is_found) in enumerate(self._followed(piece, direction)):
            now = np.arange(*np.searchsorted(times, [t, t + 1]))
            now = now[boxes["class_id"][now] == piece["class_id"][-1]]
            if met := now[are_same(edges[None], corners(boxes[now]))[0]].tolist():
                if met[0] in starts and 2 * len(found) >= steps:
                    return self._boxes(piece[-1:], found, boxes[met[:1]]), met[0]
                break
            if is_found:
                found.append((t, edges))
            if self._view.misses(edges):
                is_blind = True
            elif found and (is_blind or steps % _SIGHT_CHECK_STEPS == 0):
                is_blind = self._is_blind(t, seen_at)
            kept = len(found) if is_blind else kept
            sighted_us += 0 if is_blind else elapsed_us
            if t in self._closed or sighted_us > self._patience_us:
                break
        return self._boxes(piece[-1:], found[:kept], None), None

    def _followed(self, piece: Rows, direction: int) -> Iterator[tuple[int, int, Floats, bool]]:
        """Each next time and the step to it, the box then, and whether events show it there."""
        t, edges = int(piece["t"][-1]), corners(piece[-1:])[0]
        earlier = piece[-_STEPS_FOR_SPEED:][:1]
        velocity = centres(edges - corners(earlier)[0]) / (t - int(earlier["t"][0]) or 1)
        last_found = t
        for now in map(int, self._grid[np.searchsorted(self._grid, t) :: direction][1:]):
            if abs(t - last_found) > _MAX_LOST_US:
                return
            elapsed, t = now - t, now
            edges = edges + np.tile(velocity * elapsed, 2)
            measured = None if t in self._closed else self._step(edges, velocity, t)
            if measured is not None:
                velocity = velocity + _SPEED_RATE * centres(measured - edges) / (t - last_found)
                edges, last_found = measured, t
            yield t, abs(elapsed), edges, measured is not None

    def _step(self, expected: Floats, velocity: Floats, t: int) -> Floats | None:
        offsets = np.array([-2, 0, 2]) * self._period_us
        path = Path(t + offsets, expected + np.outer(offsets, np.tile(velocity, 2)))
        slack = slack_for(expected, *_SLACK) + np.abs(velocity) * self._period_us / 2
        measured = measure(self._events, path, 1, slack, self._period_us)
        growth = (sides(measured) + 2) / (sides(expected) + 2)
        if not (np.abs(np.log(growth)) < np.log(_MAX_GROWTH)).all():
            return None
        size = sides(expected) + _SIZE_RATE * credible(sides(measured) - sides(expected))
        return around(centres(measured), size)

    def _boxes(self, first: Rows, found: list[tuple[int, Floats]], last: Rows | None) -> Rows:
        if not found:
            return first[:0]
        known = [(first["t"][0], corners(first)[0]), *found]
        known += [] if last is None else [(last["t"][0], corners(last)[0])]
        t, edges = (
            np.array(column) for column in zip(*sorted(known, key=lambda e: e[0]), strict=True)
        )
        path = Path(t, smoothed_track(t, edges, np.ones(len(t))))
        times = self._grid[slice(*np.searchsorted(self._grid, [t[0], t[-1] + 1]))]
        times = np.setdiff1d(times, [first["t"][0], *([] if last is None else last["t"])])
        boxes = with_corners(first.repeat(len(times)), path.at(times))
        boxes["t"], boxes["origin"] = times, Origin.INTERPOLATED
        boxes["doubt"] = doubt.combined(
            _OPEN_END_DOUBT if last is None else _DOUBT, 0.5 * ~np.isin(times, t)
        )
        return boxes


def _join(ids: dict[int, int], boxes: Rows, end: int, start: int) -> None:
    """Give two tracks one id, unless they are ever seen together."""
    kept, replaced = (ids[int(boxes["track_id"][row])] for row in (end, start))
    own, theirs = (
        boxes["t"][np.isin(boxes["track_id"], [k for k, v in ids.items() if v == each])]
        for each in (kept, replaced)
    )
    if own.max() < theirs.min() or theirs.max() < own.min():
        ids.update({key: kept for key, value in ids.items() if value == replaced})
