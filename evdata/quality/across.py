"""Faults between recordings: duplicates, leaks between splits, and class balance."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from evdata.core.words import counted
from evdata.quality.findings import Finding, command, found
from evdata.quality.labels import class_counts
from evdata.store.dataset import Dataset
from evdata.store.recording import Recording

Marks = Mapping[str, Mapping[str, Sequence[tuple[int, int]]]]
"""A survey's marks, by recording and stream."""

_MIN_SHARED_MARKS, _SHARED_SHARE = 3, 0.1
_RARE_SHARE = 0.05


def repeats(dataset: Dataset, marks: Marks) -> Iterator[Finding]:
    """Each recording is reported once for each earlier one that it repeats, whole or in part."""
    seen = set()
    for (name, stream), other, span in [*_copies(dataset), *_overlaps(marks)]:
        if name == other or (pair := frozenset([name, other])) in seen:
            continue
        seen.add(pair)
        recording, twin = dataset[name], dataset[other]
        message, fix = f"{other} holds the same data", command("remove", recording)
        if recording.split and twin.split and recording.record.split != twin.record.split:
            message += f", and is in {twin.split} while this is in {recording.split}"
            yield found("leak", recording, stream, message, fix, span)
            yield found(
                "leak", twin, next(iter(twin)), f"{name} repeats it in {recording.split}", fix
            )
        else:
            yield found("duplicate", recording, stream, message, fix, span)


def balance(recordings: Sequence[Recording]) -> Iterator[Finding]:
    """A class that is rare, or that is scored but never learnt. Told where it has most boxes."""
    counts: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    by_name = {r.name: r for r in recordings if not r.is_calibration_take}
    for recording in by_name.values():
        for label_set, labels in recording.labels.items():
            for class_name, count in class_counts(labels).items():
                if count:
                    counts[label_set][class_name][recording.name] = count
    for label_set, classes in counts.items():
        most = max(classes, key=lambda name: classes[name].total())
        trained = {c for c, each in classes.items() if any(_trains(by_name[r]) for r in each)}
        for class_name, each in classes.items():
            recording, total = by_name[each.most_common(1)[0][0]], each.total()
            if total < _RARE_SHARE * classes[most].total():
                problem = (
                    f"has {counted(total, 'box')}, against {classes[most].total():,} of {most}"
                )
            elif trained and class_name not in trained and recording.split:
                problem = f"is in {recording.split}, but nowhere in train"
            else:
                continue
            labels = recording.labels[label_set]
            times = labels.boxes["t"][labels.boxes["class_id"] == labels.classes.index(class_name)]
            words = recording.dataset.location, class_name, "--labels", label_set
            fix = f"evdata label drop {shlex.join(words)}  # or record more of it"
            message = f"the class {class_name} of {label_set} {problem}"
            span = times[0], times[-1] + 1
            yield found("class-balance", recording, labels.stream, message, fix, span)


def _trains(recording: Recording) -> bool:
    return any(block.split == "train" for block in recording.record.split)


_Repeat = tuple[tuple[str, str], str, tuple[int, int] | None]
"""A recording and its stream, the recording that it repeats, and where, if not throughout."""


def _copies(dataset: Dataset) -> Iterator[_Repeat]:
    first_with: dict[str, str] = {}
    # Those in a split come first, so that the newcomer is the one to remove.
    for recording in sorted(dataset.values(), key=lambda recording: not recording.split):
        for name, stream in recording.record.streams.items():
            if stream.size:
                first = first_with.setdefault(stream.content, recording.name)
                yield (recording.name, name), first, None


def _overlaps(marks: Marks) -> Iterator[_Repeat]:
    owners: dict[int, tuple[str, str]] = {}
    streams = [(name, stream) for name in marks for stream in marks[name]]
    for name, stream in sorted(streams, key=lambda key: -len(marks[key[0]][key[1]])):
        shared = defaultdict(list)
        for mark, t in dict(marks[name][stream]).items():
            shared[owners.setdefault(mark, (name, stream))[0]].append(t)
        for other, times in shared.items():
            if len(times) >= max(_MIN_SHARED_MARKS, _SHARED_SHARE * len(marks[name][stream])):
                yield (name, stream), other, (min(times), max(times) + 1)
