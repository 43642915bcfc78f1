"""How far two sets of boxes agree, and what a random sample says about unreviewed labels."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from scipy.optimize import linear_sum_assignment

from evdata.core.boxes import corners, iou
from evdata.core.labels import Labels
from evdata.review.clips import Clip
from evdata.store.records import Tally

HIT_IOU = 0.5
AGREEMENT_IOU = 0.8
_Z_95 = 1.96


class Share(TypedDict):
    value: float
    low: float
    high: float


def hits(first: Labels, second: Labels, least_iou: float) -> int:
    """How many boxes pair off at the same instant and in the same class."""
    second, count = second.with_classes(first.classes), 0
    for t in np.intersect1d(first.boxes["t"], second.boxes["t"]):
        a, b = first.at(t), second.at(t)
        fits = (iou(corners(a), corners(b)) >= least_iou) & (
            a["class_id"][:, None] == b["class_id"]
        )
        count += int(fits[linear_sum_assignment(fits, maximize=True)].sum())
    return count


def agree(first: Labels, second: Labels) -> bool:
    """One box without a close partner is enough to differ, since it may be the one correction."""
    return len(first.boxes) == len(second.boxes) == hits(first, second, AGREEMENT_IOU)


def tally(clip: Clip, answer: Labels) -> Tally | None:
    if clip.sampled is None:
        return None
    boxes = clip.boxes
    boxes["t"] = np.array(clip.times)[boxes["t"]]
    shown = Labels(clip.stream, clip.classes, boxes, answer.times, answer.spans)
    found = hits(shown, answer, HIT_IOU)
    return Tally(labels=clip.sampled, shown=len(boxes), true=len(answer.boxes), hits=found)


def share(right: Sequence[int], totals: Sequence[int]) -> Share | None:
    """A ratio over clips, with Wilson's 95% interval.

    A clip's boxes tend to be right or wrong together, so the trials are clips and not boxes,
    weighted by their size as in Kish's effective sample size.
    """
    if not (total := sum(totals)):
        return None
    value, trials = sum(right) / total, total**2 / sum(count**2 for count in totals)
    prior = _Z_95**2 / trials
    middle = (value + prior / 2) / (1 + prior)
    reach = (prior * value * (1 - value) + prior**2 / 4) ** 0.5 / (1 + prior)
    return Share(
        value=round(value, 4), low=round(middle - reach, 4) + 0.0, high=round(middle + reach, 4)
    )
