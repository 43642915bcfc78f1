"""COCO's mean average precision, accumulated frame by frame."""

from collections import Counter, defaultdict

import numpy as np
from numpy.typing import NDArray

from evdata.core.boxes import corners, iou
from evdata.core.camera import Floats
from evdata.core.samples import Rows

_IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_MISS, _HIT, _IGNORED = 0, 1, 2


class MeanAveragePrecision:
    def __init__(self) -> None:
        self._scores: dict[int, list[Floats]] = defaultdict(list)
        self._verdicts: dict[int, list[NDArray[np.uint8]]] = defaultdict(list)
        self._truths: Counter[int] = Counter()

    @property
    def boxes(self) -> int:
        return self._truths.total()

    def add(self, found: Rows, truth: Rows, counts: NDArray[np.bool_]) -> None:
        """A detection of a true box that does not count is neither a hit nor a miss."""
        found = found[np.argsort(-found["score"], kind="stable")]
        for class_id in np.union1d(found["class_id"], truth["class_id"]).tolist():
            ours, is_theirs = found[found["class_id"] == class_id], truth["class_id"] == class_id
            self._truths[class_id] += int(counts[is_theirs].sum())
            self._scores[class_id].append(ours["score"])
            overlaps = iou(corners(ours), corners(truth[is_theirs]))
            self._verdicts[class_id].append(_match(overlaps, counts[is_theirs]))

    def result(self) -> dict[str, float]:
        """Over the classes that have true boxes; empty if none has."""
        by_class = [self._average_precisions(c) for c, count in self._truths.items() if count]
        if not by_class:
            return {}
        mean = np.mean(by_class, axis=0)
        return {"map50": round(float(mean[0]), 4), "map50_95": round(float(mean.mean()), 4)}

    def _average_precisions(self, class_id: int) -> list[float]:
        order = np.argsort(-np.concatenate(self._scores[class_id]), kind="stable")
        averages = []
        for verdicts in np.concatenate(self._verdicts[class_id])[order].T:
            hits = np.cumsum(verdicts[verdicts != _IGNORED] == _HIT)
            precision = np.r_[hits / np.arange(1, len(hits) + 1), 0]
            envelope = np.maximum.accumulate(precision[::-1])[::-1]
            averages.append(
                envelope[np.searchsorted(hits / self._truths[class_id], _RECALLS)].mean()
            )
        return averages


def _match(overlaps: Floats, counts: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """Greedily by score, at every threshold at once. Boxes that count are preferred."""
    verdicts = np.full((len(overlaps), len(_IOU_THRESHOLDS)), _MISS, np.uint8)
    is_free = np.ones((len(_IOU_THRESHOLDS), len(counts)), bool)
    for row in np.flatnonzero((overlaps >= _IOU_THRESHOLDS[0]).any(axis=1)):
        eligible = is_free & (overlaps[row] >= _IOU_THRESHOLDS[:, None])
        matched = np.flatnonzero(eligible.any(axis=1))
        best = np.where(eligible, overlaps[row] + counts, -1).argmax(axis=1)[matched]
        is_free[matched, best] = False
        verdicts[row, matched] = np.where(counts[best], _HIT, _IGNORED)
    return verdicts
