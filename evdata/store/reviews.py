"""Which stretches of a label set its review log vouches for."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from evdata.core.labels import Labels, Spans, merge_spans, within
from evdata.store.records import Review, ReviewLog


def as_spans(pairs: Iterable[Sequence[int]]) -> Spans:
    return merge_spans(np.array(list(pairs), np.int64).reshape(-1, 2))


def subtract(spans: Spans, holes: Spans) -> Spans:
    edges = np.union1d(spans, holes)
    is_kept = within(edges[:-1], spans) & ~within(edges[:-1], holes)
    return merge_spans(np.stack([edges[:-1], edges[1:]], -1)[is_kept])


def intersect(spans: Spans, others: Spans) -> Spans:
    return subtract(spans, subtract(spans, others))


def restricted(labels: Labels, spans: Spans) -> Labels:
    return replace(
        labels,
        boxes=labels.boxes[within(labels.boxes["t"], spans)],
        times=labels.times[within(labels.times, spans)],
        spans=intersect(labels.spans, spans),
    )


def is_reopened(log: ReviewLog, span: tuple[int, int], since_round: int) -> bool:
    """Whether a clip was reopened after it was sent, so that its answers no longer count."""
    later = (pair for spans in log.reopened[since_round:] for pair in spans)
    return any(t0 < span[1] and span[0] < t1 for t0, t1 in later)


def standing(log: ReviewLog) -> list[Review]:
    return [review for review in log.reviews if not is_reopened(log, review.span, review.round)]


def spans_in_state(log: ReviewLog, state: str) -> Spans:
    return as_spans(review.span for review in standing(log) if review.state == state)


def open_spans(log: ReviewLog) -> Spans:
    """What was reopened, and has not been reviewed since."""
    reopened = as_spans(pair for spans in log.reopened for pair in spans)
    return subtract(reopened, spans_in_state(log, "accepted"))


def reviewed_spans(log: ReviewLog, edits: Labels | None) -> Spans:
    """Accepted clips and takes declared empty, without what is reopened or in dispute.

    Boxes written from Python do not count, since they may be a model's.
    """
    if edits is None:
        return as_spans([])
    vouched = spans_in_state(log, "accepted")
    if within(edits.boxes["t"], as_spans(review.span for review in log.reviews)).all():
        vouched = edits.spans
    doubted = as_spans([*open_spans(log), *spans_in_state(log, "disputed")])
    return subtract(intersect(vouched, edits.spans), doubted)
