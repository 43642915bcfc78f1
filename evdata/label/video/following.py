"""Follows objects from where a detector saw them, forward and then backward."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from evdata.core import progress
from evdata.core.boxes import BOX, Origin, area, centres, corners, iou, sides, with_corners
from evdata.core.camera import Floats
from evdata.core.samples import Image, Rows
from evdata.label import doubt
from evdata.label.tracking import are_same
from evdata.label.video.background import Background, levelled
from evdata.label.video.follower import Follower, Scene

_MAX_MISSES = 8
_MAX_UNSEEN_US, _MAX_UNSEEN_AT_REST_US = 10_000_000, 2_000_000
_MERGED_IOU, _TINY_PX = 0.6, 20
_BACKWARD_CHUNK_BYTES = 1 << 27


@dataclass(eq=False)
class _Run:
    """From one sighting, until it arrives at another box or the object is lost."""

    seed: Rows
    places: dict[int, Floats]
    """By frame number, in the order of travel and starting with the seed's."""
    matches: dict[int, float] = field(default_factory=dict)
    arrival: tuple[int, Floats] | None = None

    def end_at(self, number: int, edges: Floats) -> None:
        self.arrival = number, edges


def follow(sightings: Mapping[int, Rows], background: Background) -> Rows:
    """Boxes for the frames between sightings. `sightings` are by frame number."""
    seen = {number: corners(boxes) for number, boxes in sightings.items()}
    forward, unreached = _Sweep(background, +1), {}
    for number in progress.track(range(len(background.frames)), "follow"):
        boxes = sightings.get(number, np.empty(0, BOX))
        reached = forward.advance(number, boxes)
        unreached[number] = np.delete(boxes, reached)
        forward.start(number, boxes, _unless_next(boxes, seen.get(number + 1)))

    # A run that arrived nowhere may have gone astray. One that comes back to it knows better.
    backward, open_runs = _Sweep(background, -1), [r for r in forward.runs if r.arrival is None]
    ends = _by_frame(open_runs)
    for number in progress.track(range(len(background.frames))[::-1], "follow back"):
        boxes, runs = sightings.get(number, np.empty(0, BOX)), ends.get(number, [])
        if backward.is_active:
            theirs = [with_corners(run.seed, run.places[number]) for run in runs]
            for row in backward.advance(number, np.concatenate([*theirs, boxes])):
                if row < len(runs) and runs[row].arrival is None:
                    runs[row].end_at(number, runs[row].places[number])
        new = unreached[number]
        backward.start(number, new, _unless_next(new, seen.get(number - 1)))
    runs = sorted(forward.runs + backward.runs, key=lambda run: run.arrival is None)
    return _one_each(np.concatenate([np.empty(0, BOX), *(_boxes(r, background) for r in runs)]))


def _one_each(boxes: Rows) -> Rows:
    """Where several runs hold one object, only the first one's box."""
    boxes, kept = boxes[np.argsort(boxes["t"], kind="stable")], []
    for now in np.split(boxes, np.flatnonzero(np.diff(boxes["t"])) + 1):
        edges = corners(now)
        same = are_same(edges, edges) & (now["class_id"][:, None] == now["class_id"])
        same &= (iou(edges, edges) > _MERGED_IOU) | (sides(edges).max(axis=1) < _TINY_PX)
        kept.append(now[~np.triu(same, 1).any(axis=0)])
    return np.concatenate(kept)


def _unless_next(boxes: Rows, following: Floats | None) -> list[int]:
    """The rows that need following, because the next frame has no sighting of them."""
    if following is None or not len(boxes):
        return list(range(len(boxes)))
    return np.flatnonzero(~are_same(corners(boxes), following).any(axis=1)).tolist()


def _by_frame(runs: list[_Run]) -> dict[int, list[_Run]]:
    found: dict[int, list[_Run]] = {}
    for run in runs:
        for number in run.places:
            found.setdefault(number, []).append(run)
    return found


class _Sweep:
    def __init__(self, background: Background, direction: int) -> None:
        self._background, self._direction = background, direction
        self._images: dict[int, Image] = {}
        self._live: dict[_Run, Follower] = {}
        self.runs: list[_Run] = []

    @property
    def is_active(self) -> bool:
        return bool(self._live)

    def start(self, number: int, boxes: Rows, rows: list[int]) -> None:
        if rows:
            scene = self._scene(number)
            for row in rows:
                run = _Run(boxes[[row]], {number: corners(boxes)[row]})
                self._live[run] = Follower(run.places[number], scene)
                self.runs.append(run)

    def advance(self, number: int, targets: Rows) -> list[int]:
        """Move on to a frame. Returns the rows of `targets` at which runs arrived."""
        if not self._live:
            return []
        scene, edges, reached = self._scene(number), corners(targets), []
        for run, follower in list(self._live.items()):
            last = self._background.carried(follower.centre, number - self._direction, number)
            if (match := follower.step(scene, last)) is not None:
                run.places[number], run.matches[number] = follower.edges, match
            same = are_same(follower.edges[None], edges)[0]
            rows = np.flatnonzero(same & (targets["class_id"] == run.seed["class_id"]))
            if len(rows):
                away = np.linalg.norm(centres(edges[rows]) - follower.centre, axis=1)
                reached.append(row := int(rows[away.argmin()]))
                run.places[number] = follower.edges
                run.end_at(number, edges[row])
            if len(rows) or self._is_lost(run, follower, number):
                del self._live[run]
        self._drop_twins()
        return reached

    def _is_lost(self, run: _Run, follower: Follower, number: int) -> bool:
        frames = self._background.frames
        unseen_us = abs(frames.times[number] - run.seed["t"][0])
        return bool(
            follower.misses > _MAX_MISSES
            or unseen_us > (_MAX_UNSEEN_US if follower.is_moving else _MAX_UNSEEN_AT_REST_US)
            or not ((follower.centre > 0) & (follower.centre < frames.size)).all()
        )

    def _drop_twins(self) -> None:
        """Of two followers on one object, the one that started later stays."""
        if len(runs := list(self._live)) > 1:
            edges = np.array([follower.edges for follower in self._live.values()])
            for row in np.flatnonzero(np.triu(iou(edges, edges) > _MERGED_IOU, 1).any(axis=1)):
                del self._live[runs[row]]

    def _scene(self, number: int) -> Scene:
        frames = self._background.frames
        if number not in self._images:
            # Video decodes only forward, so going backward reads a stretch at a time.
            stretch = _BACKWARD_CHUNK_BYTES // (3 * frames.size[0] * frames.size[1])
            first = number if self._direction > 0 else max(number - min(stretch, 32), 0)
            self._images = {each: frames[each] for each in range(first, number + 1)}
        image = self._images[number]
        return Scene(image, levelled(self._background.behind(number, image), image))


def _boxes(run: _Run, background: Background) -> Rows:
    numbers, edges = np.array(list(run.places)), np.array(list(run.places.values()))
    steps = np.abs(numbers - numbers[0])
    is_kept = steps > 0
    if run.arrival:
        # What it is off by on arrival, in place and size, is spread over the way.
        last, target = run.arrival
        length = abs(last - numbers[0])
        edges = edges + (target - run.places[last]) * (steps / max(length, 1))[:, None]
        is_kept &= steps < length + np.array_equal(target, run.places[last])
    numbers, edges = numbers[is_kept], edges[is_kept]
    boxes = with_corners(run.seed.repeat(len(numbers)), edges)
    boxes["t"], boxes["origin"] = background.frames.times[numbers], Origin.INTERPOLATED
    matches = np.array([run.matches.get(number, 0) for number in numbers])
    unseen_us = np.abs(boxes["t"] - run.seed["t"]) * (run.arrival is None)
    boxes["doubt"] = doubt.of_following(matches, unseen_us)
    return boxes[area(edges) > 0]
