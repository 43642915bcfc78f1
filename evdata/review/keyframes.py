"""Boxes as Label Studio's tracks, and a reviewer's tracks as boxes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from evdata.core.boxes import NO_TRACK, Origin, area, clip, corners, sides, tracks, with_corners
from evdata.core.camera import Floats
from evdata.core.errors import FormatError
from evdata.core.labels import Labels
from evdata.core.samples import Rows
from evdata.formats.labels.regions import TRACK, region_boxes
from evdata.review import page
from evdata.review.clips import Clip
from evdata.store.reviews import as_spans

Regions = list[dict[str, Any]]

_UNMOVED_PX = 0.002
_TOLERANCE_SHARE = 0.05
_LEAST_TOLERANCE_PX = 1.0


def regions(shown: Clip) -> Regions:
    """A region for each track, with as few keyframes as the tolerance allows."""
    boxes, count = shown.boxes, len(shown.times)
    return [
        {
            "id": f"r{number}t{boxes['track_id'][rows[0]]}",
            "type": TRACK,
            "from_name": page.BOXES,
            "to_name": page.VIDEO,
            "value": {
                "labels": [shown.classes[boxes["class_id"][rows[0]]]],
                "sequence": _sequence(boxes[rows], shown),
                "framesCount": count,
                "duration": count / page.RATE_HZ,
            },
        }
        for number, rows in enumerate(_region_rows(boxes))
    ]


def answered(shown: Clip, result: Any, source: str) -> Labels:
    """What a reviewer handed in. Tracks that they drew are numbered -2, -3 and so on."""
    found = region_boxes(result, shown.size, len(shown.times), source)
    chosen = {name for each in result for name in each.get("value", {}).get("labels") or ()}
    names = [name if name in chosen else _only_class(shown, source) for name in found.classes]
    classes = list(dict.fromkeys([*shown.classes, *names]))
    boxes, stored = found.boxes, shown.boxes
    boxes["class_id"] = np.array([classes.index(name) for name in names], int)[boxes["class_id"]]
    region_of, edges = boxes["track_id"].copy(), corners(boxes)
    boxes = with_corners(boxes, clip(edges, shown.size))
    boxes["track_id"] = NO_TRACK - 1 - region_of
    sent = region_boxes(regions(shown), shown.size, len(shown.times))
    for number, stored_rows in enumerate(_region_rows(stored)):
        if sent.ids[number] not in found.ids:
            continue
        rows = np.flatnonzero(region_of == found.ids.index(sent.ids[number]))
        boxes["track_id"][rows] = stored["track_id"][stored_rows[0]]
        # Keyframes only approximate a track, so a box that nobody moved goes back as it was.
        drawn = sent.boxes[sent.boxes["track_id"] == number]
        _, now, then = np.intersect1d(boxes["t"][rows], drawn["t"], return_indices=True)
        is_unmoved = np.abs(edges[rows[now]] - corners(drawn[then])).max(1) <= _UNMOVED_PX
        originals = stored_rows[np.searchsorted(stored["t"][stored_rows], drawn["t"][then])]
        for side in "xywh":
            boxes[side][rows[now][is_unmoved]] = stored[side][originals[is_unmoved]]
    boxes = boxes[area(corners(boxes)) > 0]
    boxes["t"] = np.array(shown.times)[boxes["t"]]
    boxes["origin"], boxes["score"], boxes["doubt"] = Origin.REVIEWED, 1, 0
    labels = Labels.of(shown.stream, classes, boxes, shown.times)
    return replace(labels, spans=as_spans([shown.span]))


def _only_class(shown: Clip, source: str) -> str:
    """Label Studio lets people draw without choosing a class."""
    if len(shown.classes) == 1:
        return shown.classes[0]
    raise FormatError(f"{source} has a box with no class; give it one and press Update")


def _region_rows(boxes: Rows) -> Iterator[Any]:
    """A region has one class, and one box in a frame."""
    for rows in tracks(boxes):
        for class_id in np.unique(boxes["class_id"][rows]):
            rest = rows[boxes["class_id"][rows] == class_id]
            while len(rest):
                _, first = np.unique(boxes["t"][rest], return_index=True)
                yield rest[first]
                rest = np.delete(rest, first)


def _sequence(track: Rows, shown: Clip) -> list[dict[str, Any]]:
    edges, frames = corners(track), track["t"]
    tolerance = np.maximum(_TOLERANCE_SHARE * np.tile(sides(edges), 2), _LEAST_TOLERANCE_PX)
    if shown.tolerance_px is not None:
        tolerance[:] = max(shown.tolerance_px, _UNMOVED_PX)
    percent = np.hstack([edges[:, :2], sides(edges)]) * 100 / (shown.size * 2)
    return [
        dict(zip(("x", "y", "width", "height"), percent[row].tolist(), strict=True))
        | {
            "frame": int(frames[row]) + 1,
            "time": (int(frames[row]) + 1) / page.RATE_HZ,
            "enabled": bool(row != run[-1]),
            "rotation": 0,
        }
        for run in np.split(np.arange(len(track)), np.flatnonzero(np.diff(frames) > 1) + 1)
        for row in run[_fewest_keyframes(edges[run], tolerance[run])]
    ]


def _fewest_keyframes(edges: Floats, tolerance: Floats) -> list[int]:
    """The shortest chain of straight moves that keeps every edge of every frame in tolerance."""
    hops, before = np.full(len(edges), len(edges)), np.zeros(len(edges), int)
    hops[0] = 0
    for start in range(len(edges) - 1):
        # Each frame that a move passes narrows the range of speeds that it may have.
        steps = np.arange(1, len(edges) - start)[:, None]
        speed, slack = (edges[start + 1 :] - edges[start]) / steps, tolerance[start + 1 :] / steps
        slowest = np.maximum.accumulate(speed - slack)
        fastest = np.minimum.accumulate(speed + slack)
        ends = start + 1 + np.flatnonzero(((slowest <= speed) & (speed <= fastest)).all(1))
        ends = ends[hops[ends] > hops[start] + 1]
        hops[ends], before[ends] = hops[start] + 1, start
    chain = [len(edges) - 1]
    while chain[-1]:
        chain.append(int(before[chain[-1]]))
    return chain[::-1]
