"""Stores files as the streams of a recording. Each file has clocks of its own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from evdata.core.errors import ConflictError, FormatError
from evdata.core.words import counted
from evdata.formats.hints import Hints
from evdata.formats.reading import open_source
from evdata.formats.source import Source
from evdata.ingest.naming import stream_names
from evdata.ingest.stages import Ingest, NamedFile
from evdata.store.change import Change, Outcome
from evdata.store.recording import Recording
from evdata.store.records import LabelLayer, SourceFile, Stream
from evdata.store.writing import write_streams


def ingest(recording: Recording, options: Ingest) -> Outcome:
    entries = store_files(recording, options.files, options) | options.entries()
    if all(recording.record.entry(key) == value for key, value in entries.items()):
        return Outcome("already stored")
    streams = _streams_of(entries)
    facts = {"streams": {name: _facts(stream) for name, stream in streams.items()}}
    return Outcome(summarise(entries) or "metadata set", facts, Change({recording.name: entries}))


def store_files(recording: Recording, files: Sequence[NamedFile], hints: Hints) -> dict[str, Any]:
    """Write the parts of the files that the recording does not hold yet. Return their entries."""
    sources = [open_source(file.path, hints) for file in files]
    all_names = stream_names([file.stream for file in files], sources)
    new = []
    for file, source, names in zip(files, sources, all_names, strict=True):
        if not (stored := _stored_from(recording, file, list(names.values()))):
            new.append((file, source, names))
        elif _has_other_hints(recording, stored[0], hints):
            _require_same_data(recording, file, source, names)
    return {key: entry for each in new for key, entry in _store(recording, *each).items()}


def stream_entries(streams: dict[str, Stream]) -> dict[str, Any]:
    return {f"streams/{name}": stream for name, stream in streams.items()}


def _store(
    recording: Recording, file: NamedFile, source: Source, names: dict[str, str]
) -> dict[str, Any]:
    device = next(iter(names.values()), "")
    written = write_streams(recording, source, names, device)
    if not written:
        cause = f": {source.cut_short}" if source.cut_short else ""
        raise FormatError(f"{file.path} is {source.format} but holds no data{cause}")
    entries: dict[str, Any] = {}
    for name, stream in written.items():
        origin = SourceFile(
            file=file.path.absolute().name,
            format=source.format,
            fingerprint=file.content,
            cut_short=source.cut_short,
            rejected=source.streams[name].rejected,
            skipped=source.skipped,
            remarks=source.notes,
        )
        entries[f"streams/{names[name]}"] = stream.model_copy(update={"source": origin})
        if labels := source.labels.get(name):
            renamed = replace(labels, stream=names[name])
            entries[f"labels/{names[name]}"] = recording.labels.store_own(names[name], renamed)
    if source.rig:
        entries[f"own_rigs/{device}"] = source.rig.renamed({name: names[name] for name in written})
    return entries


def _streams_of(entries: dict[str, Any]) -> dict[str, Stream]:
    return {k.partition("/")[2]: entry for k, entry in entries.items() if isinstance(entry, Stream)}


def summarise(entries: dict[str, Any]) -> str:
    streams = _streams_of(entries)
    counts = [f"{name} {stream.count:,}" for name, stream in streams.items()]
    layers = [entry for entry in entries.values() if isinstance(entry, LabelLayer)]
    counts += [f"{counted(layer.part.count, 'box')} on {layer.stream}" for layer in layers]
    sources = [stream.source for stream in streams.values() if stream.source]
    notes = [note for source in sources for note in source.notes]
    return "; ".join([", ".join(counts), *dict.fromkeys(notes)])


def _facts(stream: Stream) -> dict[str, Any]:
    assert stream.source
    return {
        "read": stream.count + stream.source.rejected,
        "kept": stream.count,
        "rejected": stream.source.rejected,
        "partial": stream.source.cut_short is not None,
    }


def _stored_from(recording: Recording, file: NamedFile, names: list[str]) -> list[str]:
    """The streams that already hold this file. Refuses a name that other data has."""
    stored = recording.record.streams
    same = [name for name, s in stored.items() if s.source and s.source.fingerprint == file.content]
    if same and (file.stream is None or set(same) & set(names)):
        return same
    if taken := [name for name in names if name in stored]:
        raise ConflictError(
            f"{recording.name} already has other data as {taken[0]!r}, and sensor data is never "
            f"replaced; give {file.path} another recording, or a stream name with NAME=PATH"
        )
    return []


def _has_other_hints(recording: Recording, stream: str, hints: Hints) -> bool:
    made = recording.record.provenance.get(f"streams/{stream}")
    given = hints.model_dump(mode="json", include=set(Hints.model_fields), exclude_defaults=True)
    return not given.items() <= (made.options if made else {}).items()


def _require_same_data(
    recording: Recording, file: NamedFile, source: Source, names: dict[str, str]
) -> None:
    """Only reading the file again tells whether other hints make a difference to it."""
    with recording.dataset.drafting():
        again = write_streams(recording, source, names, device="")
    stored = {stream.content for stream in recording.record.streams.values()}
    if any(stream.content not in stored for stream in again.values()):
        raise ConflictError(
            f"{recording.name} already has {file.path} as other options read it, and sensor data "
            "is never replaced; `evdata remove` the recording first, or give another"
        )
