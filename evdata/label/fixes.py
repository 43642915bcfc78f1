"""Bulk fixes. They rewrite what is there, edits included, and outlive later auto-labelling."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from evdata.core.boxes import BOX, area, clip
from evdata.core.errors import FormatError, NotFoundError, not_found
from evdata.core.labels import Labels, within
from evdata.core.words import counted
from evdata.label.stages import (
    FixOptions,
    LabelDrop,
    LabelEmpty,
    LabelMask,
    LabelRename,
    LabelUnfix,
)
from evdata.store.change import Change, Outcome
from evdata.store.dataset import Dataset
from evdata.store.labelled import FIXES, Fix, standing_fixes
from evdata.store.recording import Recording
from evdata.store.records import Provenance, RecordingRecord

_Entries = dict[str, Any]

_EVENT_STEP_US = 33_333


def rename(dataset: Dataset, options: LabelRename) -> Outcome:
    return _fix_class(dataset, options, "label rename", options.old, options.new)


def drop(dataset: Dataset, options: LabelDrop) -> Outcome:
    return _fix_class(dataset, options, "label drop", options.name, None)


def mask(dataset: Dataset, options: LabelMask) -> Outcome:
    x, y, width, height = options.region
    region, fixes = (x, y, x + width, y + height), []
    for recording in dataset.select(options.recording, options.where):
        known = _cameras(recording)
        if (on := options.on or known[0]) not in known:
            raise not_found("camera stream", on, known, recording.name)
        if not area(clip(np.array(region), size := recording[on].size)):
            raise FormatError(
                f"the region covers none of the {size[0]}x{size[1]} pixels of {on}; give X,Y,W,H"
            )
        fixes.append((recording, Fix(labels=options.labels, on=on, region=region)))
    return _fix(fixes, "label mask", f"masked {width:g}x{height:g} at {x:g},{y:g}")


def empty(dataset: Dataset, options: LabelEmpty) -> Outcome:
    changes = {}
    for recording in dataset.select(options.recording, options.where):
        names = [options.labels] if options.labels else _cameras(recording)
        entries = dict(entry for name in names for entry in _emptied(recording, name, options))
        changes[recording.name] = entries | _kept_fresh(recording, entries, names)
    summary = f"declared {len(changes):,} of {counted(len(dataset), 'recording')} empty"
    return Outcome(summary, {"recordings": list(changes)}, Change(changes))


def unfix(dataset: Dataset, options: LabelUnfix) -> Outcome:
    changes, lines = {}, []
    for recording in dataset.select(options.recording, options.where):
        if fixes := standing_fixes(recording):
            made = recording.record.provenance
            entries: _Entries = {f"provenance/{FIXES}{number}": None for number in fixes}
            # With other options on record, the next run is not skipped.
            entries |= {
                f"provenance/{key}": how.model_copy(
                    update={"options": how.options | {"fixed": True}}
                )
                for key, how in made.items()
                if key.startswith("labels/")
            }
            changes[recording.name] = entries
            lines += [f"{recording.name}: forgot: {made[f'{FIXES}{n}'].summary}" for n in fixes]
    lines.append("detect or import again to get the boxes back" if lines else "no fixes stand")
    return Outcome("\n".join(lines), {"recordings": list(changes)}, Change(changes))


def _fix_class(
    dataset: Dataset, options: FixOptions, stage: str, old: str, new: str | None
) -> Outcome:
    recordings = dataset.select(options.recording, options.where)
    fix = Fix(labels=options.labels, classes={old: new})
    if options.labels and not any(options.labels in each.labels for each in recordings):
        raise not_found(
            "label set", options.labels, sorted({n for r in recordings for n in r.labels})
        )
    known = {
        name
        for record in (recording.record for recording in recordings)
        for set_name, layer in (*record.labels.items(), *record.edits.items())
        if options.labels in (None, set_name)
        for name in layer.classes
    }
    if old not in known and not any(fix in standing_fixes(r).values() for r in recordings):
        raise not_found("class", old, sorted(known), "these labels")
    what = f"renamed {old} to {new}" if new else f"dropped {old}"
    return _fix([(recording, fix) for recording in recordings], stage, what)


def _fix(fixes: list[tuple[Recording, Fix]], stage: str, what: str) -> Outcome:
    changes, count = {}, 0
    for recording, fix in fixes:
        entries: _Entries = {}
        concerned = []
        for key, layer in _layers(recording):
            if fix.concerns(recording, name := key.partition("/")[2], layer.stream):
                concerned.append(name)
                fixed = fix.applied(layer)
                if touched := _differences(layer, fixed):
                    entries[key], count = recording.labels.store_own(name, fixed), count + touched
                elif fixed.classes != layer.classes:
                    entries[key] = recording.labels.store_own(name, fixed)
        standing = standing_fixes(recording)
        if entries or fix not in standing.values():
            entries |= _kept_fresh(recording, entries, concerned)
            entries[f"provenance/{FIXES}{max(standing, default=0) + 1}"] = Provenance(
                stage=stage,
                options=fix.model_dump(mode="json"),
                inputs={},
                outputs=(),
                summary=what,
                facts={},
            )
            changes[recording.name] = entries
    summary = f"{what}: {counted(count, 'box')} in {counted(len(changes), 'recording')}"
    return Outcome(summary, {"boxes": count, "recordings": list(changes)}, Change(changes))


def _differences(before: Labels, after: Labels) -> int:
    """How many boxes are gone, or have another class."""
    if len(before.boxes) != len(after.boxes):
        return len(before.boxes) - len(after.boxes)
    old, new = (np.array(each.classes)[each.boxes["class_id"]] for each in (before, after))
    return int((old != new).sum()) if len(old) else 0


def _layers(recording: Recording) -> Iterator[tuple[str, Labels]]:
    """What was computed and what people wrote, apart, and in their streams' own time."""
    for name in recording.record.labels:
        yield f"labels/{name}", _Preview(recording, {f"edits/{name}": None}).labels.own(name)
    for name in recording.record.edits:
        yield f"edits/{name}", _Preview(recording, {f"labels/{name}": None}).labels.own(name)


def _emptied(recording: Recording, name: str, options: LabelEmpty) -> Iterator[tuple[str, Any]]:
    current = recording.labels.own(name) if name in recording.labels else None
    if current is None and name not in _cameras(recording):
        raise not_found("label set", name, recording.labels, recording.name)
    stream = recording[current.stream if current else name]
    span = np.array(stream.span)
    if options.start_s or options.end_s is not None:
        first = (recording.names("events") or _cameras(recording))[0]
        recording.clocks_between(first, stream.name)
        seconds = np.array([options.start_s, np.inf if options.end_s is None else options.end_s])
        span = np.clip(recording[first].span[0] + 1e6 * seconds, *span).astype(np.int64)
        if span[0] == span[1]:
            raise FormatError(f"{stream.name} of {recording.name} has nothing at that time")
    spans = stream.clock.to_device(span)[None]
    if stream.name in recording.names("frames"):
        times = stream.own_times
    elif current is None or not within(current.times, spans).any():
        times = np.arange(spans[0, 0] + _EVENT_STEP_US // 2, spans[0, 1], _EVENT_STEP_US)
    else:
        times = current.times
    classes = current.classes if current else ()
    edits = Labels(stream.name, classes, np.empty(0, BOX), times[within(times, spans)], spans)
    earlier = recording.labels.own_edits(name)
    layer = recording.labels.store_own(name, earlier.overlaid(edits) if earlier else edits)
    before = recording.record.edits.get(name)
    if not before or before.content != layer.content:
        yield f"edits/{name}", layer


def _kept_fresh(recording: Recording, entries: _Entries, fixed: list[str]) -> _Entries:
    """A set that gets the same fix as its source is no more stale than it was."""
    after, updates = _Preview(recording, entries), {}
    for key in (f"labels/{name}" for name in fixed):
        if made := recording.record.provenance.get(key):
            inputs = {
                source: after.fingerprint(source) if then == recording.fingerprint(source) else then
                for source, then in made.inputs.items()
            }
            updates[f"provenance/{key}"] = made.model_copy(update={"inputs": inputs})
    return updates


def _cameras(recording: Recording) -> list[str]:
    if names := recording.names("frames") + recording.names("events"):
        return names
    raise NotFoundError(f"{recording.name} has no frames or events; leave it out")


class _Preview(Recording):
    """A recording as it would be with some entries changed."""

    def __init__(self, recording: Recording, entries: _Entries) -> None:
        self._previewed = recording.record
        for key, value in entries.items():
            self._previewed = self._previewed.with_entry(key, value)
        super().__init__(recording.dataset, recording.name)

    @property
    def record(self) -> RecordingRecord:
        return self._previewed
