"""Where a trained model's boxes contradict the labels."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from evdata.core.boxes import corners, iou
from evdata.core.camera import Floats
from evdata.core.labels import Labels
from evdata.core.samples import Rows
from evdata.represent import Histogram
from evdata.represent.visibility import MIN_EVENTS, has_events
from evdata.review.agreement import HIT_IOU
from evdata.store.events.windows import Cut
from evdata.store.recording import Recording

_WINDOW_US = 33_333
_MISS_WEIGHT = 0.25
"""A model overlooks things more often than it invents them. Its own boxes weigh their score."""


def disagreements(recording: Recording, name: str, labels: Labels) -> Floats:
    """At each instant of a set on events, about how many boxes the models' sets dispute."""
    found = []
    for other in recording.labels:
        if other == name or not recording.labels.is_from_event_model(other):
            continue
        opinion = recording.labels.own(other)
        if opinion.stream == labels.stream and not recording.labels.stale(other):
            found.append(_against(recording, labels, opinion))
    return np.max(found, axis=0) if found else np.zeros(len(labels.times))


def _against(recording: Recording, labels: Labels, opinion: Labels) -> Floats:
    # A model cannot miss a class that it does not know.
    own, counts = labels.with_classes(opinion.classes), np.zeros(len(labels.times))
    for number in np.flatnonzero(opinion.covers(labels.times)):
        t = int(labels.times[number])
        ours, theirs = own.at(t), opinion.interpolated(t)
        if not len(ours) + len(theirs):
            continue
        is_alike = ours["class_id"][:, None] == theirs["class_id"]
        fits = np.minimum(iou(corners(ours), corners(theirs)) / HIT_IOU, 1) * is_alike
        rows, columns = linear_sum_assignment(fits, maximize=True)
        missed, extra = np.ones(len(ours)), np.ones(len(theirs))
        missed[rows] = extra[columns] = 1 - fits[rows, columns]
        if missed.any():
            missed *= _are_visible(recording, labels.stream, ours, t)
        counts[number] = _MISS_WEIGHT * missed.sum() + extra @ theirs["score"]
    return counts


def _are_visible(recording: Recording, stream: str, boxes: Rows, t: int) -> NDArray[np.bool_]:
    """A drone that hovers gives no events, so a model that misses it says nothing of its label."""
    window = Cut(_WINDOW_US).at(
        recording.events(stream), int(recording.clock(stream).to_recording(t))
    )
    return has_events(window.render(Histogram()), corners(boxes), MIN_EVENTS)
