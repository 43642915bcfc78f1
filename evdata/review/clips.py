"""A clip is a short stretch of one label set. Its times are the stream's own."""

from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from evdata.core.boxes import corners, make_boxes
from evdata.core.errors import NotReadyError, suggest
from evdata.core.labels import Labels, Spans
from evdata.core.model import Model, Size, digest
from evdata.core.samples import Rows, Times
from evdata.review.stages import MAX_CLIP_FRAMES
from evdata.store.label_sets import REVIEWED, UNNAMED_CLASS
from evdata.store.labelled import standing_fixes
from evdata.store.recording import Recording
from evdata.store.reviews import as_spans

_CUT_AT_GAP_IN_STEPS = 4
_COLUMNS = ("t", "x", "y", "w", "h", "class_id", "track_id")


class Clip(Model):
    """Travels with its task, so that a pull needs nothing but the server and the dataset."""

    recording: str
    labels: str
    stream: str
    content: str
    """The stream's fingerprint."""
    size: Size
    span: tuple[int, int]
    times: tuple[int, ...] = Field(min_length=1, max_length=MAX_CLIP_FRAMES)
    """The instant that each video frame shows."""
    round: int
    edits: str
    """A digest of the span's edits when the clip was sent."""
    fixes: tuple[str, ...] = ()
    """Digests of the bulk fixes that stood then."""
    classes: tuple[str, ...]
    rows: tuple[tuple[int, float, float, float, float, int, int], ...]
    """The stored boxes, with the frame, counted from 0, in place of the time."""
    tolerance_px: float | None
    doubt: float
    sampled: str | None
    """For a clip of the random sample, the content of the computed labels."""

    @classmethod
    def cut(
        cls, recording: Recording, name: str, labels: Labels, span: tuple[int, int], **rest: object
    ) -> Self:
        labels = between(labels, span)
        boxes = labels.boxes.copy()
        boxes["t"] = np.searchsorted(labels.times, boxes["t"])
        return cls.model_validate(
            {
                "recording": recording.name,
                "labels": name,
                "stream": labels.stream,
                "content": recording.fingerprint(f"streams/{labels.stream}"),
                "size": recording[labels.stream].size,
                "span": span,
                "times": labels.times.tolist(),
                "round": len(recording.labels.review_log(name).reopened),
                "edits": edits_digest(recording.labels.own_edits(name), span),
                "fixes": [digest(fix) for fix in standing_fixes(recording).values()],
                "classes": labels.classes or [UNNAMED_CLASS],
                "rows": boxes[list(_COLUMNS)].tolist(),
                **rest,
            }
        )

    @cached_property
    def key(self) -> str:
        return digest([self.recording, self.labels, self.content, self.times, self.round])

    @property
    def boxes(self) -> Rows:
        columns = np.reshape(self.rows, (-1, len(_COLUMNS))).T
        return make_boxes(**dict(zip(_COLUMNS, columns, strict=True)))

    @model_validator(mode="after")
    def _rows_fit(self) -> Self:
        frames, classes = range(len(self.times)), range(len(self.classes))
        if not all(row[0] in frames and row[5] in classes for row in self.rows):
            raise ValueError("a box is outside the clip's frames or classes")
        return self


class Stretch(NamedTuple):
    span: tuple[int, int]
    doubt: float
    """The sum over its boxes, which stands for how many of them are wrong."""


def stretches(labels: Labels, free: Spans, most_frames: int) -> list[Stretch]:
    """`free` in even pieces that meet halfway between instants."""
    times = labels.times
    spans: list[tuple[int, int]] = []
    for t0, t1 in free.tolist():
        first, stop = np.searchsorted(times, [t0, t1])
        if pieces := -(-(stop - first) // most_frames):
            cuts = first + (stop - first) * np.arange(1, pieces) // pieces
            edges = [t0, *((times[cuts - 1] + times[cuts] + 1) // 2).tolist(), t1]
            spans += pairwise(edges)
    so_far = np.r_[0, np.cumsum(np.nan_to_num(labels.boxes["doubt"]), dtype=float)]
    doubts = np.diff(so_far[np.searchsorted(labels.boxes["t"], spans)].reshape(-1, 2)).ravel()
    return list(map(Stretch, spans, doubts.tolist()))


def runs(times: Times) -> Spans:
    """The stretches that clips can span. A dropped frame or two does not end one."""
    if not len(times):
        return as_spans([])
    step = step_of(times)
    gaps = np.flatnonzero(np.diff(times) > _CUT_AT_GAP_IN_STEPS * step)
    first, last = times[np.r_[0, gaps + 1]], times[np.r_[gaps, -1]]
    return np.stack([first - step // 2, last + (step + 1) // 2], -1)


def step_of(times: Times) -> int:
    return int(np.median(np.diff(times))) if len(times) > 1 else 1


def between(labels: Labels, span: tuple[int, int]) -> Labels:
    boxes = labels.boxes[slice(*np.searchsorted(labels.boxes["t"], span))]
    times = labels.times[slice(*np.searchsorted(labels.times, span))]
    return replace(labels, boxes=boxes, times=times, spans=as_spans([span]))


def edits_digest(edits: Labels | None, span: tuple[int, int]) -> str:
    """It leaves the classes out, so that renaming one is no rival edit."""
    if edits is None:
        return digest([[], []])
    edits = between(edits, span)
    places = sorted(zip(edits.boxes["t"].tolist(), corners(edits.boxes).tolist(), strict=True))
    return digest([edits.times.tolist(), places])


def default_set(recording: Recording) -> str:
    """The first camera's own, where event cameras come first."""
    return next(iter(recording.names("events") or recording.names("frames")), "events")


def label_set(recording: Recording, name: str | None) -> str:
    if name == REVIEWED:
        raise NotReadyError(f"{name!r} is a view of another label set; leave out --labels")
    name = name or default_set(recording)
    if name not in recording.labels:
        others = f"give --labels: {suggest(name, recording.labels)}"
        fix = f"run `evdata label transfer`, or {others}" if len(recording.labels) else ""
        raise NotReadyError(f"no labels {name!r}; {fix or 'run `evdata label detect`'}")
    return name


def place(recording: Recording, stream: str, span: tuple[int, int]) -> tuple[float, float]:
    """A span in seconds after its stream's start."""
    start = recording.record.streams[stream].parts[0].t_first
    return max(round((span[0] - start) / 1e6, 3), 0), round((span[1] - start) / 1e6, 3)
