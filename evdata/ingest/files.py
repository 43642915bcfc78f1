"""Stores files as the streams of a recording. Each file has clocks of its own."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from evdata.core.errors import ConflictError, FormatError
from evdata.core.samples import CAMERA_KINDS
from evdata.core.words import counted
from evdata.formats.hints import Hints
from evdata.formats.reading import open_source
from evdata.formats.registry import identify
from evdata.formats.source import Source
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
    entries: dict[str, Any] = {}
    for file, source, names in zip(files, sources, stream_names(files, sources), strict=True):
        content = identify(file.path)
        if not _is_stored(recording, file, content, list(names.values())):
            entries |= _store(recording, file, content, source, names)
    return entries


def stream_entries(streams: dict[str, Stream]) -> dict[str, Any]:
    return {f"streams/{name}": stream for name, stream in streams.items()}


def _store(
    recording: Recording, file: NamedFile, content: str, source: Source, names: dict[str, str]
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
            fingerprint=content,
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


def _is_stored(recording: Recording, file: NamedFile, content: str, names: list[str]) -> bool:
    stored = recording.record.streams
    same = [name for name, s in stored.items() if s.source and s.source.fingerprint == content]
    if same and (file.stream is None or set(same) & set(names)):
        return True
    if taken := [name for name in names if name in stored]:
        raise ConflictError(
            f"{recording.name} already has other data as {taken[0]!r}, and sensor data is never "
            f"replaced; give {file.path} another recording, or a stream name with NAME=PATH"
        )
    return False


def stream_names(files: Sequence[NamedFile], sources: Sequence[Source]) -> list[dict[str, str]]:
    """For each file, the stored name of each of its streams."""
    wanted = [
        _wanted_names(file.stream, source) for file, source in zip(files, sources, strict=True)
    ]
    uses = Counter(name for names in wanted for name in names.values())
    for file, source, names in zip(files, sources, wanted, strict=True):
        for own, name in names.items():
            if uses[name] > 1 and name != file.stream:
                names[own] = f"{source.device}.{name}"
    uses = Counter(name for names in wanted for name in names.values())
    if clashes := [name for name, count in uses.items() if count > 1]:
        raise ConflictError(
            f"two files both give the stream {clashes[0].rpartition('.')[2]!r}; name them, as in "
            "left=PATH right=PATH"
        )
    return wanted


def _wanted_names(given: str | None, source: Source) -> dict[str, str]:
    """A given name goes to a file's only camera. Everything else takes it as a prefix."""
    if given is None or given in source.streams:
        return {name: name for name in source.streams}
    cameras = [name for name, info in source.streams.items() if info.kind in CAMERA_KINDS]
    return {name: given if [name] == cameras else f"{given}.{name}" for name in source.streams}
