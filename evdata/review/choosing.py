"""Which clips go out next: reopened ones, those a model disputes, doubtful ones, and a sample."""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from evdata.core.errors import NotReadyError
from evdata.review import page
from evdata.review.clips import Clip, label_set, runs, stretches
from evdata.review.disagreement import disagreements
from evdata.review.findings import sampled_content
from evdata.review.stages import ReviewPush
from evdata.review.videos import companion_of
from evdata.store.dataset import Dataset
from evdata.store.recording import Recording
from evdata.store.reviews import as_spans, intersect, open_spans, spans_in_state, subtract


class Candidate(NamedTuple):
    recording: str
    labels: str
    span: tuple[int, int]
    doubt: float
    is_reopened: bool
    disputed: int = 0
    """About how many of its boxes a model contradicts."""
    is_sampled: bool = False


def candidates(recording: Recording, out: list[Clip], options: ReviewPush) -> list[Candidate]:
    """A recording's clips that are neither reviewed nor among those that are `out`."""
    name = label_set(recording, options.labels)
    if changed := recording.labels.stale(name):
        raise NotReadyError(f"the labels {name!r} are stale, since {changed[0]} changed; redo them")
    labels, log = recording.labels.own(name), recording.labels.review_log(name)
    companion_of(recording, labels.stream)
    page.check_classes(labels.classes)
    taken = as_spans(
        [
            *recording.labels.reviewed_spans(name),
            *spans_in_state(log, "disputed"),
            *(clip.span for clip in out if clip.labels == name),
        ]
    )
    free, due = subtract(runs(labels.times), taken), open_spans(log)
    so_far = np.r_[0, np.cumsum(disagreements(recording, name, labels))]
    return [
        Candidate(recording.name, name, span, doubt, is_reopened, int(disputed))
        for spans, is_reopened in ((intersect(free, due), True), (subtract(free, due), False))
        for span, doubt in stretches(labels, spans, options.frames)
        for disputed in np.diff(so_far[labels.times.searchsorted(span)]).tolist()
    ]


def choose(found: list[Candidate], doubtful: int, sample: int, seed: int) -> list[Candidate]:
    """The sample comes from the clips that are left, since those are what it has to speak for."""
    ranked = sorted(found, key=lambda each: (-each.disputed, -each.doubt))
    again, fresh = ([c for c in ranked if c.is_reopened is wanted] for wanted in (True, False))
    count = max(min(doubtful - len(again), len(fresh) - sample), 0)
    rest = fresh[count:]
    drawn = np.random.default_rng(seed).permutation(len(rest))[:sample]
    return [*again, *fresh[:count], *(rest[n]._replace(is_sampled=True) for n in drawn)]


def cut(dataset: Dataset, chosen: list[Candidate], tolerance_px: float | None) -> list[Clip]:
    """In the order given, having read each recording's labels once."""
    clips = {}
    for (name, labels), group in groupby(sorted(chosen), key=lambda each: each[:2]):
        recording = dataset[name]
        own, content = recording.labels.own(labels), sampled_content(recording, labels)
        for each in group:
            clips[each] = Clip.cut(
                recording,
                labels,
                own,
                each.span,
                tolerance_px=tolerance_px,
                doubt=round(each.doubt, 3),
                sampled=content if each.is_sampled else None,
            )
    return [clips[each] for each in chosen]
