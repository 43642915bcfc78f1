"""The labelled instants of a split."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evdata.core.errors import NotReadyError, not_found
from evdata.core.labels import Labels
from evdata.core.model import digest
from evdata.core.samples import Rows, Times
from evdata.store.dataset import Dataset
from evdata.store.event_stream import EventStream
from evdata.store.recording import Recording
from evdata.store.records import Block


@dataclass(frozen=True)
class Sample:
    recording: str
    events: EventStream
    t: int
    boxes: Rows
    """Empty for an instant that is known to show nothing."""


class Samples(Sequence[Sample]):
    """Unlabelled time is left out, and stale labels are refused."""

    def __init__(
        self, dataset: Dataset, split: str, label_set: str, classes: Sequence[str] = ()
    ) -> None:
        members = [r for r in dataset.values() if any(b.split == split for b in r.record.split)]
        self._recordings = [r for r in members if label_set in r.labels]
        self.unlabelled = [r.name for r in members if label_set not in r.labels]
        found = [_usable_labels(recording, label_set) for recording in self._recordings]
        in_use = (
            labels.classes[i] for labels in found for i in np.unique(labels.boxes["class_id"])
        )
        self.classes = list(classes or dict.fromkeys(in_use))
        self._labels = [labels.with_classes(self.classes) for labels in found]
        self._times = [
            _times_in(r, split, labels) for r, labels in zip(self._recordings, found, strict=True)
        ]
        self._starts = np.cumsum([0, *map(len, self._times)])
        self._split, self._label_set = split, label_set

    @property
    def names(self) -> list[str]:
        return [recording.name for recording in self._recordings]

    @property
    def contents(self) -> dict[str, str]:
        """A digest of each recording's events and of the stretch in use, whatever its name."""
        return {
            r.name: digest([r.fingerprint(f"streams/{labels.stream}"), block.t0, block.t1])
            for r, labels in zip(self._recordings, self._labels, strict=True)
            for block in [_block(r, self._split)]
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

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, number: int) -> Sample:  # type: ignore[override]
        which = int(np.searchsorted(self._starts, number, "right")) - 1
        recording, labels = self._recordings[which], self._labels[which]
        t = int(self._times[which][number - self._starts[which]])
        return Sample(recording.name, recording.events(labels.stream), t, labels.at(t))


def require_samples(
    dataset: Dataset, split: str, label_set: str, classes: Sequence[str] = ()
) -> Samples:
    samples = Samples(dataset, split, label_set, classes)
    if len(samples):
        return samples
    if not (samples.unlabelled or samples.names):
        raise NotReadyError(f"{dataset.location} has no {split} recordings; run `evdata split`")
    known = {name for recording in dataset.values() for name in recording.labels}
    if label_set not in known and label_set != "events":
        raise not_found("label set", label_set, sorted(known), dataset.location)
    raise NotReadyError(
        f"the {split} split has no labels {label_set!r}; run `evdata label transfer`"
    )


def _usable_labels(recording: Recording, label_set: str) -> Labels:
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


def _block(recording: Recording, split: str) -> Block:
    return next(block for block in recording.record.split if block.split == split)


def _times_in(recording: Recording, split: str, labels: Labels) -> Times:
    block = _block(recording, split)
    first = 0 if block.t0 is None else np.searchsorted(labels.times, block.t0)
    return labels.times[
        first : None if block.t1 is None else np.searchsorted(labels.times, block.t1)
    ]
