"""Faults in a label set: stale boxes, and boxes with nothing in them."""

from collections.abc import Iterator

import numpy as np

from evdata.core.boxes import clip, corners
from evdata.core.labels import Labels
from evdata.core.words import counted
from evdata.quality.findings import Finding, command, few, found, runs
from evdata.represent import Histogram
from evdata.store.events.stream import EventStream
from evdata.store.recording import Recording

WINDOW_US = 33_333
_MIN_EVENTS = 10
_OVERHANG_US = 1_000_000


def staleness(recording: Recording, name: str) -> Iterator[Finding]:
    if changed := recording.labels.stale(name):
        labels = recording.labels[name]
        message = f"{', '.join(dict.fromkeys(changed))} changed after the labels {name} were made"
        span = (labels.spans[0, 0], labels.spans[-1, 1]) if len(labels.spans) else None
        fix = _again(recording, f"labels/{name}")
        yield found("stale-labels", recording, labels.stream, message, fix, span)


def stale_tracks(recording: Recording) -> Iterator[Finding]:
    for name, layer in recording.record.tracks.items():
        if changed := recording.tracks.stale(name):
            message = f"{', '.join(changed)} changed after the 3D tracks {name} were made"
            fix = _again(recording, f"tracks/{name}")
            yield found("stale-labels", recording, layer.stream, message, fix)


def empty_boxes(recording: Recording, name: str) -> Iterator[Finding]:
    labels = recording.labels[name]
    if labels.stream not in recording.names("events") or not len(labels.boxes):
        return
    stream = recording[labels.stream]
    empty = labels.boxes["t"][_support(stream, labels) < _MIN_EVENTS]
    # Cameras start and stop a moment apart, which leaves a few boxes just outside the events.
    outside = np.maximum(stream.span[0] - empty, empty - stream.span[1])
    empty = empty[(outside < -WINDOW_US // 2) | (outside > _OVERHANG_US)]
    for (first, stop), _ in few(runs(np.isin(labels.times, empty))):
        span = labels.times[first], labels.times[stop - 1] + 1
        count = int(np.ptp(np.searchsorted(empty, span)))
        message = (
            f"under {_MIN_EVENTS} events lie in {counted(count, 'box')} of {name}, so the object "
            "is elsewhere or still"
        )
        fix = command("review push", recording, "--labels", name)
        yield found("empty-boxes", recording, labels.stream, message, fix, span)


def class_counts(labels: Labels) -> dict[str, int]:
    counts = np.bincount(labels.boxes["class_id"], minlength=len(labels.classes))
    return dict(zip(labels.classes, counts.tolist(), strict=True))


def _support(stream: EventStream, labels: Labels) -> np.typing.NDArray[np.int64]:
    """The events in each box, during the window that training gives it."""
    edges = clip(corners(labels.boxes), stream.size)
    cells = np.hstack([np.floor(edges[:, :2]), np.ceil(edges[:, 2:])]).astype(int).tolist()
    support, shown = [], None
    for t, (left, top, right, bottom) in zip(labels.boxes["t"].tolist(), cells, strict=True):
        if t != shown:
            t0, shown = t - WINDOW_US // 2, t
            counts = stream.render(Histogram(), t0, t0 + WINDOW_US)
        support.append(counts[:, top:bottom, left:right].sum())
    return np.array(support, np.int64)


def _again(recording: Recording, entry: str) -> str:
    """The command that made a set, with the options that it had."""
    made, words = recording.record.provenance[entry], []
    for key, value in made.options.items():
        flag = "from" if key == "source" else key.replace("_", "-")
        if value is False:
            words.append(f"--no-{flag}")
        elif value is not True and isinstance(value, str | int | float):
            words += [f"--{flag}", str(value)]
    if made.stage != "label transfer":
        return f"{command(made.stage, recording)}  # with the files and options that it had"
    return command(made.stage, recording, *words)
