"""COCO's mean average precision, accumulated frame by frame."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evdata.core.boxes import area, centres, corners, iou
from evdata.core.camera import Floats
from evdata.core.samples import Rows

SIZES = {
    "all": (0, np.inf),
    "small": (0, 32**2),
    "medium": (32**2, 96**2),
    "large": (96**2, np.inf),
}
"""COCO's ranges of area, in square pixels."""
_MISS, _HIT, _IGNORED = 0, 1, 2

_IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_TESTS = len(_IOU_THRESHOLDS) + 1
"""One for each threshold, and last the centre hit: a box centred within the true one."""
_RECALLS = np.linspace(0, 1, 101)
_RANGES = np.array(list(SIZES.values()))


class _Judged(NamedTuple):
    """The detections of one class in one frame."""

    scores: Floats
    verdicts: NDArray[np.uint8]
    """(detections, sizes, tests)."""
    truths: NDArray[np.int64]
    """How many true boxes count, for each size."""


class MeanAveragePrecision:
    def __init__(self, parts: Iterable["MeanAveragePrecision"] = ()) -> None:
        self._judged: dict[int, list[_Judged]] = defaultdict(list)
        for part in parts:
            for class_id, frames in part._judged.items():
                self._judged[class_id] += frames

    def boxes(self, size: str = "all") -> int:
        return sum(self._truths(list(SIZES).index(size)).values())

    def add(self, found: Rows, truth: Rows, counts: NDArray[np.bool_]) -> None:
        """A detection of a true box that does not count is neither a hit nor a miss."""
        found = found[np.argsort(-found["score"], kind="stable")]
        for class_id in {*found["class_id"].tolist(), *truth["class_id"].tolist()}:
            ours, is_theirs = found[found["class_id"] == class_id], truth["class_id"] == class_id
            theirs = corners(truth[is_theirs])
            in_size = _in_sizes(theirs) & counts[is_theirs, None]
            verdicts = _match(corners(ours), theirs, in_size.T)
            self._judged[class_id].append(_Judged(ours["score"], verdicts, in_size.sum(0)))

    def result(self, size: str = "all", class_id: int | None = None) -> dict[str, float]:
        """Over the classes that have true boxes of this size; empty if none has."""
        place = list(SIZES).index(size)
        by_class = [
            _average_precisions(self._judged[each], place, count)
            for each, count in self._truths(place).items()
            if count and class_id in (None, each)
        ]
        if not by_class:
            return {}
        *by_iou, centre = np.mean(by_class, axis=0)
        means = {"map50": by_iou[0], "map50_95": np.mean(by_iou), "centre_ap": centre}
        return {key: round(float(value), 4) for key, value in means.items()}

    def _truths(self, size: int) -> dict[int, int]:
        return {c: int(sum(f.truths[size] for f in frames)) for c, frames in self._judged.items()}


def _average_precisions(frames: list[_Judged], size: int, truths: int) -> list[float]:
    order = np.argsort(-np.concatenate([frame.scores for frame in frames]), kind="stable")
    averages = []
    for verdicts in np.concatenate([frame.verdicts[:, size] for frame in frames])[order].T:
        hits = np.cumsum(verdicts[verdicts != _IGNORED] == _HIT)
        precision = np.r_[hits / np.arange(1, len(hits) + 1), 0]
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        averages.append(envelope[np.searchsorted(hits / truths, _RECALLS)].mean())
    return averages


def _in_sizes(edges: Floats) -> NDArray[np.bool_]:
    """(boxes, sizes). As in COCO, a box on a limit is of both sizes."""
    areas = area(edges)[:, None]
    return (_RANGES[:, 0] <= areas) & (areas <= _RANGES[:, 1])


def _match(ours: Floats, theirs: Floats, counts: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """Greedily by score, for every size and test at once. Boxes that count are preferred."""
    overlaps, middles = iou(ours, theirs), centres(ours)[:, None]
    is_inside = (theirs[:, :2] <= middles) & (middles <= theirs[:, 2:])
    is_centred = is_inside[..., 0] & is_inside[..., 1]
    passes = np.concatenate([overlaps[:, None] >= _IOU_THRESHOLDS[:, None], is_centred[:, None]], 1)
    unmatched = np.where(_in_sizes(ours), _MISS, _IGNORED).astype(np.uint8)
    verdicts = np.repeat(unmatched[..., None], _TESTS, axis=-1)
    is_free = np.ones((len(SIZES), _TESTS, len(theirs)), bool)
    for row in np.flatnonzero(passes.any(axis=(1, 2))):
        eligible = is_free & passes[row]
        sizes, tests = np.nonzero(eligible.any(axis=-1))
        best = np.where(eligible, overlaps[row] + counts[:, None], -1).argmax(axis=-1)[sizes, tests]
        is_free[sizes, tests, best] = False
        verdicts[row, sizes, tests] = np.where(counts[sizes, best], _HIT, _IGNORED)
    return verdicts
