"""Adds one dataset's recordings to another. What the other has, it keeps."""

import time
from typing import Any

from evdata.core.errors import ConflictError
from evdata.core.model import check_name, digest
from evdata.core.words import megabytes
from evdata.store.change import Change, Outcome
from evdata.store.dataset import Dataset
from evdata.store.dataset import open as open_dataset
from evdata.store.record_edits import entries_of, for_each, with_parts
from evdata.store.recording import Recording
from evdata.store.records import Part, RecordingRecord
from evdata.store.stages import Copy
from evdata.store.transfer import is_intact, send

_RESUMABLE_SECONDS = 20 * 3600
"""Less than gc's grace, so that no gc can be deleting the leftovers that a copy picks up."""


def copy(dataset: Dataset, options: Copy) -> Outcome:
    chosen = dataset.select(options.recording, options.where)
    dest = open_dataset(options.dest, create=True, argument="DEST")
    dest.check_writable()
    lines, copied, sizes = list[str](), list[str](), list[int]()

    def copy_one(recording: Recording) -> None:
        name, (change, kept) = recording.name, _missing(recording, dest)
        entries = _fetched(recording, change.recordings[name], dest, sizes)
        if dest.commit(Change({name: entries}, change.rigs), f"copy: {name}"):
            copied.append(name)
        if kept:
            lines.append(f"{name}: {dest.location} keeps its own {', '.join(kept)}")

    for_each(chosen, "copy", copy_one)
    there = len(chosen) - len(copied)
    lines.append(f"{len(copied)} copied ({megabytes(sum(sizes))}), {there} already there")
    facts = {"copied": copied, "files": len(sizes), "bytes": sum(sizes)}
    return Outcome("\n".join(lines), facts, unchanged=not copied)


def _missing(recording: Recording, dest: Dataset) -> tuple[Change, list[str]]:
    """What the destination lacks, and the keys of what it has differently."""
    name, record, own = recording.name, recording.record, dest.record(recording.name)
    if (own.streams or own.take) and own != record and not _have_same_data(own, record):
        raise ConflictError(
            f"{dest.location} has other data as {name}, and sensor data is never replaced; "
            "remove one of the two, or copy to another dataset"
        )
    theirs, ours = entries_of(record), entries_of(own) if name in dest else {}
    rigs = {}
    if rig := recording.dataset.rig(record.rig):
        if not _may_share_rig(recording, dest):
            theirs["rig"] = f"{record.rig[:90]}-{digest(rig)[:6]}"
        if ours.get("rig", theirs["rig"]) == theirs["rig"] and not dest.rig(theirs["rig"]):
            rigs[theirs["rig"]] = rig
    kept = [
        key
        for key, entry in theirs.items()
        if _content(ours.get(key, entry)) != _content(entry) and not key.startswith("provenance/")
    ]
    # Provenance must describe the entry beside it, and reviews the edits beside them.
    unfit = {f"provenance/{k}" for k in kept} | {k.replace("edits/", "reviews/", 1) for k in kept}
    entries = {key: entry for key, entry in theirs.items() if key not in ours and key not in unfit}
    return Change({name: entries}, rigs), kept


def _have_same_data(one: RecordingRecord, other: RecordingRecord) -> bool:
    shared = one.streams.keys() & other.streams.keys()
    return bool(shared) and all(one.streams[n].content == other.streams[n].content for n in shared)


def _may_share_rig(recording: Recording, dest: Dataset) -> bool:
    """Whether the rig's name can stay without giving any recording a wrong calibration."""
    source, name = recording.dataset, recording.record.rig
    if name in dest.root.rigs:
        return dest.rig(name) == source.rig(name)
    return all(r.name in source for r in dest.values() if r.record.rig == name)


def _content(entry: Any) -> Any:
    return getattr(entry, "content", entry)


def _fetched(
    recording: Recording, entries: dict[str, Any], dest: Dataset, sizes: list[int]
) -> dict[str, Any]:
    """The entries, with their parts stored in the destination."""
    storage, folder = dest.history.storage, f"recordings/{recording.name}"
    files = storage.files(folder) if entries else {}
    is_stale = all(file.time < time.time() - _RESUMABLE_SECONDS for file in files.values())
    taken = {"/".join(key.split("/")[:4]) for key in files} if is_stale else set()

    def fetch(part: Part) -> Part:
        # The path is built anew, since a stranger's record may name any.
        stream = check_name("stream", ("", *part.path.split("/"))[-2])
        path = part.path
        while (path := f"{folder}/{stream}/{digest([path, part.files])[:16]}") in taken:
            pass
        keys = {f"{path}/{name}": sha256 for name, sha256 in part.files.items()}
        there = {key for key in keys if key in files and is_intact(storage, key, keys[key])}
        sizes.extend(send(part, recording.dataset.history.storage, storage, path, there))
        return part.model_copy(update={"path": path})

    return with_parts(entries, fetch)
