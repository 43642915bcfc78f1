"""The instants of a split that a model learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from evdata.core.boxes import BOX
from evdata.core.errors import FormatError, NotReadyError, not_found
from evdata.core.labels import Labels
from evdata.core.model import digest
from evdata.core.samples import Rows, Times
from evdata.represent.checks import check_duration
from evdata.store.dataset import Dataset
from evdata.store.events.stream import EventStream
from evdata.store.recording import Recording
from evdata.store.records import Block
from evdata.tasks.timeline import regular_times

_SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Sample:
    recording: str
    events: EventStream
    t: int
    boxes: Rows
    is_labelled: bool
    """A labelled instant with no boxes is known to show nothing."""


class Samples(Sequence[Sample]):
    """The labelled instants of a split, or of all recordings. Stale labels are refused.

    `every_us` gives instants about that far apart instead, through unlabelled time too, which fall
    on the labelled ones where there are any. With it, `label_set` may be `None`.
    """

    def __init__(
        self,
        dataset: Dataset,
        split: str | None = None,
        label_set: str | None = "events",
        classes: Sequence[str] = (),
        every_us: float | None = None,
    ) -> None:
        if split is not None and split not in _SPLITS:
            raise not_found("split", split, _SPLITS)
        if every_us is not None:
            check_duration("every_us", every_us)
        elif label_set is None:
            raise FormatError("without labels there are no instants; give every_us")
        self._dataset, self._split, self._label_set = dataset, split, label_set
        self.every_us = every_us
        members = _members(dataset, split)
        self._recordings = [
            r for r in members if (label_set in r.labels if label_set else r.names("events"))
        ]
        self.unlabelled = [r.name for r in members if label_set and label_set not in r.labels]
        found = [_usable_labels(recording, label_set) for recording in self._recordings]
        self.classes = list(classes or self._default_classes(found))
        self._labels = [labels.with_classes(self.classes) for labels in found]
        self._times = [
            _times_in(recording, split, labels, every_us)
            for recording, labels in zip(self._recordings, found, strict=True)
        ]
        self._starts = np.cumsum([0, *map(len, self._times)])

    @property
    def names(self) -> list[str]:
        return [recording.name for recording in self._recordings]

    @property
    def contents(self) -> dict[str, str]:
        """A digest of each recording's events and of the stretch in use, whatever its name."""
        return {
            r.name: digest([r.fingerprint(f"streams/{labels.stream}"), block.t0, block.t1])
            for r, labels in zip(self._recordings, self._labels, strict=True)
            if (block := r.block(self._split))
        }

    @property
    def boxes(self) -> Rows:
        pairs = zip(self._labels, self._times, strict=True)
        return np.concatenate(
            [labels.boxes[np.isin(labels.boxes["t"], times)] for labels, times in pairs]
        )

    @property
    def fingerprint(self) -> str:
        keys = ("streams", "split", f"labels/{self._label_set}")
        return digest({r.name: [r.fingerprint(key) for key in keys] for r in self._recordings})

    @property
    def runs(self) -> list[range]:
        """The numbers of the samples in each stretch that has no gap and is of one recording."""
        edges = set(self._starts.tolist())
        if self.every_us is None:
            for start, labels, times in zip(self._starts, self._labels, self._times, strict=False):
                edges.update((start + np.searchsorted(times, labels.spans[:, 0])).tolist())
        return [range(*pair) for pair in pairwise(sorted(edges))]

    def require_some(self) -> Self:
        if len(self):
            return self
        location, label_set = self._dataset.location, self._label_set
        if self._split and not _members(self._dataset, self._split):
            raise NotReadyError(f"{location} has no {self._split} recordings; run `evdata split`")
        if label_set is None:
            raise NotReadyError(f"{location} has no events; add them with `evdata ingest`")
        known = {name for recording in self._dataset.values() for name in recording.labels}
        if label_set not in known and label_set != "events":
            raise not_found("label set", label_set, sorted(known), location)
        where = f"the {self._split} split" if self._split else location
        raise NotReadyError(f"{where} has no labels {label_set!r}; run `evdata label transfer`")

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, number: int) -> Sample:  # type: ignore[override]
        number = range(len(self))[number]
        which = int(self._starts.searchsorted(number, "right")) - 1
        recording, labels = self._recordings[which], self._labels[which]
        t = int(self._times[which][number - self._starts[which]])
        is_labelled = labels.times.searchsorted(t + 1) > labels.times.searchsorted(t)
        return Sample(recording.name, recording[labels.stream], t, labels.at(t), bool(is_labelled))

    def _default_classes(self, found: list[Labels]) -> list[str]:
        """Those in use, with the train split's first, so that all splits number them alike."""
        if self._label_set and self._split != "train":
            trained = (r.labels.get(self._label_set) for r in _members(self._dataset, "train"))
            found = [*filter(None, trained), *found]
        in_use = (each.classes[i] for each in found for i in np.unique(each.boxes["class_id"]))
        return list(dict.fromkeys(in_use))


def _members(dataset: Dataset, split: str | None) -> list[Recording]:
    if split is None:
        return [r for r in dataset.values() if not r.is_calibration_take]
    return [r for r in dataset.values() if r.block(split)]


def _usable_labels(recording: Recording, label_set: str | None) -> Labels:
    if label_set is None:
        return Labels.of(recording.events().name, (), np.empty(0, BOX))
    if changed := recording.labels.stale(label_set):
        raise NotReadyError(
            f"the labels {label_set!r} of {recording.name} are stale, since {changed[0]} changed; "
            "run `evdata label transfer` again"
        )
    labels = recording.labels[label_set]
    if labels.stream not in recording.names("events"):
        raise NotReadyError(
            f"the labels {label_set!r} are on frames, not events; run `evdata label transfer`"
        )
    return labels


def _times_in(
    recording: Recording, split: str | None, labels: Labels, every_us: float | None
) -> Times:
    block, times = recording.block(split), labels.times
    assert block
    if every_us is not None:
        times = regular_times(times, recording.events(labels.stream).span, every_us)
    return times[rows_in(block, times)]


def rows_in(block: Block, times: Times) -> slice:
    """Which of some sorted times lie in a split's stretch."""
    return slice(*(None if t is None else times.searchsorted(t) for t in (block.t0, block.t1)))
