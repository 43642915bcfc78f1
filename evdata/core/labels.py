"""Label sets: boxes, and the record of where someone looked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evdata.core.boxes import NO_TRACK, blended, centres, corners, sort_boxes
from evdata.core.errors import FormatError
from evdata.core.samples import Rows, Times, nearest_index

Spans = NDArray[np.int64]
"""(n, 2) sorted, disjoint, half-open time spans."""

_GAP_IN_STEPS = 1.75


@dataclass(frozen=True, eq=False)
class Labels:
    """The boxes on one stream.

    `times` are the instants that were looked at, and `spans` the stretches that they cover. An
    instant with no boxes is empty; time outside the spans is unlabelled.
    """

    stream: str
    classes: tuple[str, ...]
    boxes: Rows
    times: Times
    spans: Spans

    @classmethod
    def of(cls, stream: str, classes: Sequence[str], boxes: Rows, times: ArrayLike = ()) -> Self:
        """Checked labels that cover `times` and the boxes' own times."""
        if not np.isfinite(corners(boxes)).all() or (np.minimum(boxes["w"], boxes["h"]) <= 0).any():
            raise FormatError("every box needs a finite position and a size above zero")
        if (unnamed := (boxes["class_id"] < 0) | (boxes["class_id"] >= len(classes))).any():
            raise FormatError(
                f"class_id {boxes['class_id'][unnamed][0]} has no name among {list(classes)}; "
                "give the class names"
            )
        times = np.union1d(np.asarray(times, np.int64), boxes["t"])
        return cls(stream, tuple(classes), sort_boxes(boxes), times, spans_around(times))

    def at(self, t: int) -> Rows:
        """The boxes of one instant."""
        first, stop = np.searchsorted(self.boxes["t"], [t, t + 1])
        return self.boxes[first:stop]

    def nearest(self, t: int) -> Rows:
        """The boxes of the labelled instant nearest to `t`."""
        return self.at(self.times[nearest_index(self.times, t)])

    def interpolated(self, t: int) -> Rows:
        """The boxes at any time. There are none where it is unlabelled, which `covers` tells.

        A box that only the nearest labelled instant has is held as it is.
        """
        if not len(self.times) or not self.covers(t):
            return self.boxes[:0]
        near = nearest_index(self.times, t)
        boxes, far = self.at(self.times[near]).copy(), near + int(np.sign(t - self.times[near]))
        if far == near:
            return boxes
        if 0 <= far < len(self.times) and self.covers((self.times[near] + self.times[far]) // 2):
            others = self.at(self.times[far])
            others = others[others["track_id"] != NO_TRACK]
            _, own, theirs = np.intersect1d(
                boxes["track_id"], others["track_id"], return_indices=True
            )
            first, second = (boxes[own], others[theirs])[:: far - near]
            boxes[own] = blended(first, second, t)
        boxes["t"] = t
        return boxes

    def covers(self, t: ArrayLike) -> NDArray[np.bool_]:
        return within(t, self.spans)

    def with_classes(self, classes: Sequence[str]) -> Self:
        """Numbered by another list of classes, without the boxes of classes that it lacks."""
        numbers = np.array([classes.index(c) if c in classes else -1 for c in self.classes], int)
        boxes = self.boxes.copy()
        boxes["class_id"] = numbers[boxes["class_id"]]
        return replace(self, classes=tuple(classes), boxes=boxes[boxes["class_id"] >= 0])

    def renamed(self, names: Mapping[str, str | None]) -> Self:
        """With classes renamed, merged where names meet, and dropped where the name is `None`."""
        new = [names.get(name, name) for name in self.classes]
        kept = [name for name in dict.fromkeys(new) if name is not None]
        return replace(self, classes=tuple(name or "" for name in new)).with_classes(kept)

    def masked(self, region: Sequence[float]) -> Self:
        """Without the boxes centred within a left, top, right and bottom."""
        middles = centres(corners(self.boxes))
        is_inside = ((middles >= region[:2]) & (middles < region[2:])).all(axis=1)
        return replace(self, boxes=self.boxes[~is_inside])

    def overlaid(self, edits: "Labels") -> Self:
        """These labels, replaced by `edits` wherever those have a span."""
        kept = self.boxes[~edits.covers(self.boxes["t"])]
        in_use = np.array(self.classes)[np.unique(kept["class_id"])].tolist()
        classes = tuple(dict.fromkeys([*edits.classes, *in_use]))
        kept = replace(self, boxes=kept).with_classes(classes).boxes
        return replace(
            self,
            classes=classes,
            boxes=sort_boxes(np.concatenate([kept, edits.boxes])),
            times=np.union1d(self.times[~edits.covers(self.times)], edits.times),
            spans=merge_spans(np.concatenate([self.spans, edits.spans])),
        )


def within(t: ArrayLike, spans: Spans) -> NDArray[np.bool_]:
    return np.searchsorted(spans.ravel(), t, "right") % 2 == 1


def spans_around(times: Times, rhythm: Times | None = None) -> Spans:
    """Each run of evenly spaced instants, widened by half a step at both ends.

    The step is that of `rhythm`, where `times` are only some of a stream's instants.
    """
    rhythm = times if rhythm is None else rhythm
    if len(rhythm) < 2 or not len(times):
        return np.stack([times, times + 1], -1)
    step = int(np.median(np.diff(rhythm)))
    gaps = np.flatnonzero(np.diff(times) > _GAP_IN_STEPS * step)
    first, last = times[np.r_[0, gaps + 1]], times[np.r_[gaps, -1]]
    return np.stack([first - step // 2, last + (step + 1) // 2], -1)


def merge_spans(spans: Spans) -> Spans:
    if not len(spans):
        return spans
    starts, stops = spans[np.argsort(spans[:, 0])].T
    reach = np.maximum.accumulate(stops)
    gaps = np.flatnonzero(starts[1:] > reach[:-1])
    return np.stack([starts[np.r_[0, gaps + 1]], reach[np.r_[gaps, -1]]], -1)
