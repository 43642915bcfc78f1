"""Where the source's picture ends within the target's, as a phone's does when held upright."""

import numpy as np
from numpy.typing import NDArray

from evdata.core.boxes import OUTWARD, area, clip, corners, shared_area, sort_boxes
from evdata.core.camera import Floats
from evdata.core.model import Size
from evdata.core.samples import Rows
from evdata.label.geometry.mapping import PixelMap

_MARGIN_PX = 2


class View:
    def __init__(self, pixels: PixelMap, source: Size, target: Size) -> None:
        self._source, self._target = source, target
        self._is_apart = pixels.by != "shared pixels"
        self._edges = pixels.boxes(np.array([[0.0, 0.0, *source]]), np.zeros(1))[0]

    def cuts(self, in_source: Floats, in_target: Floats) -> NDArray[np.bool_]:
        """Which boxes end at the source's border, where the target sees on."""
        is_cut = ~_is_clear(in_source, self._source) & _is_clear(in_target, self._target)
        return is_cut & self._is_apart

    def misses(self, edges: Floats) -> bool:
        """Whether the target sees a part of this box of its own that the source does not."""
        return bool((OUTWARD * (clip(edges[None], self._target) - self._edges) > 0).any())


def _is_clear(edges: Floats, size: Size) -> NDArray[np.bool_]:
    roomy = edges + OUTWARD * _MARGIN_PX
    return np.asarray((clip(roomy, size) == roomy).all(axis=1))


def with_uncovered(whole: Rows, cut: Rows) -> Rows:
    """A cut box stays where no whole one has taken its place."""
    whole, is_covered = sort_boxes(whole), np.zeros(len(cut), bool)
    bounds = np.searchsorted(whole["t"], np.stack([cut["t"], cut["t"] + 1], -1))
    for row, (edges, (first, stop)) in enumerate(zip(corners(cut), bounds, strict=True)):
        now = whole[first:stop]
        others = corners(now[now["class_id"] == cut["class_id"][row]])
        is_covered[row] = (shared_area(edges, others) > area(edges) / 2).any()
    return sort_boxes(np.concatenate([whole, cut[~is_covered]]))
