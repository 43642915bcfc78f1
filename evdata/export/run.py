"""The export stage."""

from collections import Counter
from pathlib import Path
from typing import Any

from evdata.core import progress
from evdata.core.errors import ConflictError, EvdataError, FormatError, one_line
from evdata.core.lazy import load
from evdata.core.model import digest
from evdata.export.destination import Destination
from evdata.export.formats import PREVIEW, FileFormat, SetFormat, find_format
from evdata.export.selection import Selection
from evdata.export.sources import as_source, plan_files
from evdata.export.stages import Export
from evdata.store import provenance
from evdata.store.change import Outcome
from evdata.store.dataset import Dataset
from evdata.store.recording import Recording

Entry = dict[str, Any]


def export(dataset: Dataset, options: Export) -> Outcome:
    kind = find_format(options.format)
    if options.dest.resolve().is_relative_to(Path(dataset.location).resolve()):
        raise ConflictError(f"{options.dest} is inside the dataset; export to another folder")
    selection = Selection(dataset, options)
    if isinstance(kind, SetFormat):
        entries = [_export_set(selection, kind)]
    else:
        entries = _export_recordings(selection, kind)
    notes = list(dict.fromkeys([*selection.notes, *(n for e in entries for n in e["notes"])]))
    facts = {"format": kind.name, "files": [f for e in entries for f in e["files"]], "notes": notes}
    if isinstance(kind, SetFormat):
        facts |= {key: entries[0][key] for key in ("instants", "classes", "time_origins_us")}
    summary = "\n".join([*(entry["summary"] for entry in entries), *notes])
    return Outcome(summary, facts, unchanged=all("identity" in entry for entry in entries))


def _export_set(selection: Selection, kind: SetFormat) -> Entry:
    """All or nothing, since a set that lacked a recording would pass for whole."""
    destination = Destination(selection.options.dest)
    names = [recording.name for recording in selection.recordings]
    identity = _identity(selection, selection.recordings, kind)
    if made := destination.already_made(identity):
        return made
    destination.require_empty()
    with destination.draft() as draft:
        instants: Counter[str] = load(kind.writer)(draft, selection)
        if not instants.total():
            raise selection.nothing_left()
        files = destination.publish(draft)
    counts = ", ".join(f"{count:,} {split}" for split, count in instants.items())
    entry = _entry(selection, names, files, f"{destination.folder.name}: {counts} instants")
    entry |= {"instants": dict(instants), "classes": selection.classes}
    entry |= {"time_origins_us": selection.time_origins, "notes": selection.notes}
    destination.log(identity, entry)
    return entry


def _export_recordings(selection: Selection, kind: FileFormat) -> list[Entry]:
    plans = {r.name: plan_files(r, kind, selection) for r in selection.recordings}
    names = Counter(name.casefold() for plan in plans.values() for name in plan)
    if not names:
        raise selection.nothing_left()
    dest = selection.options.dest
    is_file = dest.suffix.lower() == kind.suffix and not dest.is_dir()
    if is_file and names.total() > 1:
        raise FormatError(
            f"{dest} is one file, and this export makes {names.total()}; give a folder, or choose "
            "with --recording and --streams"
        )
    destination = Destination(dest.parent if is_file else dest)
    entries, failed = [], {}
    for recording in progress.track([r for r in selection.recordings if plans[r.name]], "export"):
        plan = plans[recording.name]
        identity = _identity(selection, [recording], kind)
        try:
            if is_file:
                plan = {dest.name: next(iter(plan.values()))}
                entries.append(_write_files(selection, kind, recording, plan, destination))
            elif made := destination.already_made(identity):
                entries.append(made)
            else:
                entries.append(_write_files(selection, kind, recording, plan, destination))
                destination.log(identity, entries[-1])
        except (EvdataError, OSError) as error:
            if len(plans) == 1:
                raise
            failed[recording.name] = one_line(error)
    if failed:
        for name, reason in list(failed.items())[1:]:
            progress.say(f"{name}: failed: {reason}")
        name, reason = next(iter(failed.items()))
        raise EvdataError(f"{len(entries)} exported, {len(failed)} failed, first {name}: {reason}")
    return entries


def _write_files(
    selection: Selection,
    kind: FileFormat,
    recording: Recording,
    plan: dict[str, list[str]],
    destination: Destination,
) -> Entry:
    destination.require_free(plan)
    earlier = len(selection.notes)
    with destination.draft() as draft:
        for name, streams in plan.items():
            if kind is PREVIEW:
                load(kind.writer)(draft / name, recording, streams, selection)
            else:
                source = as_source(recording, streams)
                load(kind.writer)(draft / name, source)
                selection.notes += [f"{name}: {note}" for note in source.notes]
        files = destination.publish(draft)
    summary = "\n".join(f"{name}: {', '.join(streams)}" for name, streams in plan.items())
    entry = _entry(selection, [recording.name], files, summary)
    return entry | {"split": recording.split, "notes": selection.notes[earlier:]}


def _identity(
    selection: Selection, recordings: list[Recording], kind: FileFormat | SetFormat
) -> str:
    """Of only what the files depend on, so that a recipe's later steps do not spoil its rerun."""
    options, inputs = selection.options, {}
    for recording in recordings:
        keys = ["streams", *["split"] * isinstance(kind, SetFormat)]
        if isinstance(kind, SetFormat) or kind is PREVIEW:
            usual = [
                name for name in recording.labels if name in recording or name == options.labels
            ]
            for name in usual or recording.labels:
                keys += [f"labels/{name}", *recording.labels.stale(name)]
        if kind.name == "tracks":
            for name in recording.tracks:
                keys += [f"tracks/{name}", *recording.tracks.stale(name)]
        inputs[recording.name] = (
            {key: recording.fingerprint(key) for key in [*keys, "rig"]},
            [recording.clock(name) for name in recording],
        )
    return digest([provenance.identity(options, exclude=("dest",)), inputs])


def _entry(selection: Selection, recordings: list[str], files: list[str], summary: str) -> Entry:
    return {
        "options": provenance.identity(selection.options, exclude=("dest",)),
        "dataset_version": selection.dataset.version,
        "recordings": recordings,
        "files": files,
        "summary": summary,
    }
