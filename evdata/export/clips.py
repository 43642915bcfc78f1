"""The labelled stretches that a training set is made of."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

from evdata.core.boxes import area, clip, corners, with_corners
from evdata.core.errors import ConflictError, NotReadyError, not_found
from evdata.core.labels import Labels
from evdata.core.model import Size
from evdata.core.samples import Kind, Rows, Times
from evdata.export.selection import Selection, Stretch
from evdata.store.recording import Recording


@dataclass(frozen=True)
class Clip(Stretch):
    """A stretch with its labels, whose boxes are cut to the image."""

    name: str
    labels: Labels

    @property
    def size(self) -> Size:
        return self.recording[self.labels.stream].size

    def part(self, t0: int, t1: int) -> Self:
        t0, t1 = max(t0, self.t0), min(t1, self.t1)
        boxes, times = self.labels.boxes, self.labels.times
        labels = replace(
            self.labels,
            boxes=boxes[bisect_left(boxes["t"], t0) : bisect_left(boxes["t"], t1)],
            times=times[bisect_left(times, t0) : bisect_left(times, t1)],
        )
        return replace(self, t0=t0, t1=t1, labels=labels)

    def cut(self, at: Times) -> list[Self]:
        """The parts that have a labelled instant."""
        parts = (self.part(*span) for span in pairwise([self.t0, *at.tolist(), self.t1]))
        kept = [part for part in parts if len(part.labels.times)]
        return [replace(p, name=part_name(self.name, n, len(kept))) for n, p in enumerate(kept)]


def part_name(name: str, number: int, count: int) -> str:
    """No recording's name has a `~`, so a part's cannot clash with one."""
    return name if count == 1 else f"{name}~{number + 1:03d}"


def labelled_clips(selection: Selection, kinds: tuple[Kind, ...]) -> list[Clip]:
    """`kinds` are those of the streams that the labels may be on."""
    found = {}
    for recording in selection.recordings:
        if selection.label_set in recording.labels:
            found[recording.name] = _usable_labels(selection, recording, kinds)
        else:
            selection.leave_out(recording, f"it has no labels {selection.label_set!r}")
    selection.classes, clips = _classes(selection), []
    for stretch in selection.stretches([r for r in selection.recordings if r.name in found]):
        name = stretch.recording.name
        labels = found[name].with_classes(selection.classes)
        stream = stretch.recording[labels.stream]
        labels = replace(labels, boxes=cut_to(labels.boxes, stream.size))
        whole = Clip(**vars(stretch), name=name, labels=labels).part(stretch.t0, stretch.t1)
        # Where the sensor was not running, a box would sit on a blank picture.
        reach, (start, stop) = selection.options.window_us // 2, stream.span
        clips.append(whole.part(start - reach, stop + reach))
        if lost := len(whole.labels.times) - len(clips[-1].labels.times):
            selection.notes.append(
                f"left out {lost:,} instants of {name}: outside its {stream.name}"
            )
    return [each for each in clips if len(each.labels.times)]


def staleness(recording: Recording, label_set: str) -> str | None:
    if changed := recording.labels.stale(label_set):
        return (
            f"the labels {label_set!r} of {recording.name} are stale, since {changed[0]} changed; "
            "run the stage that made them again"
        )
    return None


def cut_to(boxes: Rows, size: Size) -> Rows:
    """Without those that lie wholly outside."""
    edges = clip(corners(boxes), size)
    return with_corners(boxes, edges)[area(edges) > 0]


def _usable_labels(selection: Selection, recording: Recording, kinds: tuple[Kind, ...]) -> Labels:
    name, options = selection.label_set, selection.options
    if problem := staleness(recording, name):
        raise NotReadyError(problem)
    labels = recording.labels[name]
    if (kind := recording.record.streams[labels.stream].kind) not in kinds:
        raise NotReadyError(
            f"the labels {name!r} of {recording.name} are on {kind}, and {options.format} needs "
            "them on events; run `evdata label transfer`"
        )
    if options.streams and labels.stream not in options.streams:
        raise ConflictError(f"the labels {name!r} are on {labels.stream}; leave out --streams")
    return labels


def _classes(selection: Selection) -> list[str]:
    """From the whole dataset, so that exports of its parts agree on the ids."""
    asked = selection.options.classes
    layers = (
        kind.get(recording.labels.source(selection.label_set))
        for recording in selection.dataset.values()
        for kind in (recording.record.labels, recording.record.edits)
    )
    known = list(dict.fromkeys(name for layer in layers if layer for name in layer.classes))
    if unknown := [name for name in asked if name not in known]:
        raise not_found("class", unknown[0], known)
    return list(dict.fromkeys(asked)) or known
