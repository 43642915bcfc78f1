"""Describes files and datasets. A dataset is described from its records alone."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evdata.core.clock import Clock
from evdata.core.lazy import load
from evdata.core.rig import Rig
from evdata.core.words import counted, dimensions
from evdata.formats import run_folder
from evdata.formats.source import Source, times_of
from evdata.quality.stages import Info
from evdata.store.change import Outcome
from evdata.store.dataset import Dataset, is_dataset
from evdata.store.dataset import open as open_dataset
from evdata.store.recording import Recording

_CLOCK_WORDS = {
    "reference": "",
    "unsynced": "not synced",
    "host": "roughly aligned, but not synced",
    "given": "offset given",
}


def info(options: Info) -> Outcome:
    if "://" in options.path or is_dataset(options.path):
        return _describe_dataset(open_dataset(options.path))
    path = Path(options.path).expanduser()
    if card := run_folder.read_card(path):
        return _describe_run(card, run_folder.read_scores(path))
    return _describe_file(load("evdata.formats.reading:open_source")(path, options))


def _describe_run(card: run_folder.Card, scores: dict[str, Any]) -> Outcome:
    lines = [
        f"a model for the task {card.task}, on {card.window_us / 1000:.1f} ms windows "
        f"({card.representation})",
        f"{card.learning}, from {counted(len(card.train_recordings), 'recording')}",
        *card.notes,
        scores.get("summary") or f"not scored yet; run `evdata eval {card.task}`",
    ]
    return Outcome("\n".join(lines), card.model_dump(exclude={"history"}) | {"scores": scores})


def describe_recording(recording: Recording) -> dict[str, Any]:
    record, streams = recording.record, {}
    for name, stream in record.streams.items():
        clock = recording.clock(name)
        ends = [stream.parts[0].t_first, stream.parts[-1].t_last]
        first, last = clock.to_recording(ends).tolist()
        streams[name] = {
            "kind": stream.kind,
            "size": stream.size,
            "count": stream.count,
            "t_first": first,
            "t_last": last,
            "bytes": sum(part.bytes for part in stream.parts),
            "clock": clock.model_dump(),
            "synced": clock.is_synced,
            "sync": _clock_words(clock),
            "partial": bool(stream.source and stream.source.cut_short),
            "notes": stream.source.notes if stream.source else [],
        }
    labels = {}
    for name in recording.labels:
        edited = name in record.edits
        layer = record.edits[name] if edited else record.labels[name]
        is_mixed = edited and (name in record.labels or layer.under)  # only then are boxes read
        labels[name] = {
            "stream": layer.stream,
            "classes": recording.labels[name].classes if is_mixed else layer.classes,
            "boxes": len(recording.labels[name].boxes) if is_mixed else layer.part.count,
            "edited": edited,
            "stale": recording.labels.stale(name),
        }
    return {
        "split": recording.split,
        "rig": record.rig,
        "own_rigs": {name: rig.model_dump() for name, rig in record.own_rigs.items()},
        "meta": record.meta,
        "seconds": max((s["t_last"] - s["t_first"] for s in streams.values()), default=0) / 1e6,
        "bytes": sum(about["bytes"] for about in streams.values()),
        "streams": streams,
        "labels": labels,
        "tracks": {
            name: {"states": layer.part.count, "stale": recording.tracks.stale(name)}
            for name, layer in record.tracks.items()
        },
    }


def _describe_dataset(dataset: Dataset) -> Outcome:
    rigs = {name: rig for name in dataset.root.rigs if (rig := dataset.rig(name))}
    tags = "".join(f" @{tag}" for tag in dataset.tags)
    held = counted(len(dataset), "recording")
    lines = [f"{dataset.location}: version {dataset.version}{tags}, {held}"]
    lines += [f"rig {name}, revision {rig.revision}: {_cameras(rig)}" for name, rig in rigs.items()]
    recordings = {}
    for name, recording in dataset.items():
        recordings[name] = facts = describe_recording(recording)
        pairs = [("split", facts["split"] or "none"), ("rig", facts["rig"]), *facts["meta"].items()]
        lines.append("  ".join([name, *(f"{key}={value}" for key, value in pairs)]))
        lines += _stream_lines(facts["streams"])
        lines += [f"  own rig: {_cameras(rig)}" for rig in recording.record.own_rigs.values()]
        lines += _label_lines(facts["labels"])
        lines += [
            f"  tracks {name}: {counted(about['states'], 'state')} in 3D{_stale_words(about)}"
            for name, about in facts["tracks"].items()
        ]
        notes = (note for about in facts["streams"].values() for note in about["notes"])
        lines += [f"  note: {note}" for note in dict.fromkeys(notes)]
    facts = {
        "version": dataset.version,
        "tags": dataset.history.tags(),
        "rigs": {name: rig.model_dump() for name, rig in rigs.items()},
        "recordings": recordings,
    }
    return Outcome("\n".join(lines), facts)


def _describe_file(source: Source) -> Outcome:
    seen: dict[str, dict[str, Any]] = {}
    for name, payload in source.packets:
        if len(times := times_of(payload)):
            about = seen.setdefault(name, {"count": 0, "t_first": int(times[0])})
            about.update(count=about["count"] + len(times), t_last=int(times[-1]))
    streams = {
        name: {"kind": stream.kind, "size": stream.size, **seen[name], "rejected": stream.rejected}
        for name, stream in source.streams.items()
        if name in seen
    }
    labels = {
        name: {"stream": name, "classes": each.classes, "boxes": len(each.boxes)}
        for name, each in source.labels.items()
    }
    notes = [*(f"skipped {what} ({n:,})" for what, n in source.skipped.items()), *source.notes]
    lines = [
        source.format + (f", partial: {source.cut_short}" if source.cut_short else ""),
        *_stream_lines(streams),
        *([f"  own rig: {_cameras(source.rig)}"] if source.rig else []),
        *_label_lines(labels),
        *(f"  note: {note}" for note in notes),
    ]
    facts = {
        "format": source.format,
        "partial": source.cut_short is not None,
        "streams": streams,
        "rig": source.rig and source.rig.model_dump(),
        "labels": labels,
        "skipped": source.skipped,
        "notes": source.notes,
    }
    return Outcome("\n".join(lines), facts)


def _stream_lines(streams: dict[str, dict[str, Any]]) -> Iterator[str]:
    width = max([10, *map(len, streams)])
    for name, about in streams.items():
        size = dimensions(about["size"]) if about["size"] else ""
        span = f"{(about['t_last'] - about['t_first']) / 1e6:.3f} s from {about['t_first']} us"
        remark = (
            f"{about['rejected']:,} rejected" if about.get("rejected") else about.get("sync", "")
        )
        what = f"{name:<{width}}{about['count']:>16,} {about['kind']:<9}{size:<10}"
        yield f"  {what}{span}  {remark}".rstrip()


def _label_lines(labels: dict[str, dict[str, Any]]) -> Iterator[str]:
    for name, about in labels.items():
        boxes, classes = counted(about["boxes"], "box"), ", ".join(about["classes"])
        yield f"  labels {name}: {boxes} on {about['stream']} ({classes}){_stale_words(about)}"


def _stale_words(about: dict[str, Any]) -> str:
    return f"  STALE: {', '.join(about['stale'])} changed" if about.get("stale") else ""


def _cameras(rig: Rig) -> str:
    return ", ".join(
        f"{name} ({camera.model}{'' if name in rig.camera_from_rig else ', lens only'})"
        for name, camera in rig.cameras.items()
    )


def _clock_words(clock: Clock) -> str:
    if clock.wired_to:
        return f"on the clock of {clock.wired_to}"
    if clock.method in _CLOCK_WORDS:
        return _CLOCK_WORDS[clock.method]
    synced = "synced by triggers" if clock.method == "triggers" else "synced"
    return f"{synced} to {(clock.uncertainty_us or 0) / 1000:.2f} ms"
