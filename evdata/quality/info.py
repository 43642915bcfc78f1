"""Describes files and datasets. A dataset is described from its records alone."""

from pathlib import Path
from typing import Any

from evdata.core.events import Events
from evdata.core.lazy import load
from evdata.core.samples import Frame
from evdata.formats.source import EncodedVideo, Payload, Source
from evdata.quality.stages import Info
from evdata.store.change import Outcome
from evdata.store.dataset import Dataset, is_dataset
from evdata.store.dataset import open as open_dataset
from evdata.store.recording import Recording


def info(options: Info) -> Outcome:
    if "://" in options.path or is_dataset(options.path):
        return _describe_dataset(open_dataset(options.path))
    return _describe_file(
        load("evdata.formats.reading:open_source")(Path(options.path).expanduser(), options)
    )


def describe_recording(recording: Recording) -> dict[str, Any]:
    record, streams = recording.record, {}
    for name, stream in record.streams.items():
        clock = recording.clock(name)
        first, last = clock.to_recording(
            [stream.parts[0].t_first, stream.parts[-1].t_last]
        ).tolist()
        streams[name] = {
            "kind": stream.kind,
            "size": stream.size,
            "count": stream.count,
            "t_first": first,
            "t_last": last,
            "bytes": sum(part.bytes for part in stream.parts),
            "clock": clock.model_dump(),
            "partial": bool(stream.source and stream.source.cut_short),
            "notes": stream.source.notes if stream.source else [],
        }
    labels = {}
    for name in recording.labels:
        edited = name in record.edits
        layer = record.edits[name] if edited else record.labels[name]
        labels[name] = {
            "stream": layer.stream,
            "classes": recording.labels[name].classes if edited else layer.classes,
            "boxes": len(recording.labels[name].boxes) if edited else layer.part.count,
            "edited": edited,
            "stale": recording.labels.stale(name),
        }
    return {
        "split": recording.split,
        "rig": record.rig,
        "meta": record.meta,
        "streams": streams,
        "labels": labels,
    }


def _describe_dataset(dataset: Dataset) -> Outcome:
    recordings = {name: describe_recording(recording) for name, recording in dataset.items()}
    rigs = {name: rig.model_dump() for name in dataset.root.rigs if (rig := dataset.rig(name))}
    tags = "".join(f" @{tag}" for tag in dataset.tags)
    lines = [f"{dataset.location}: version {dataset.version}{tags}, {len(recordings)} recordings"]
    lines += [
        f"rig {name}, revision {rig['revision']}: {', '.join(rig['cameras'])}"
        for name, rig in rigs.items()
    ]
    for name, facts in recordings.items():
        meta = [f"{key}={value}" for key, value in facts["meta"].items()]
        lines.append(
            "  ".join([name, f"split={facts['split'] or 'none'}", f"rig={facts['rig']}", *meta])
        )
        for stream, about in facts["streams"].items():
            lines.append(
                "  ".join(
                    [_stream_line(stream, about), *_clock_words(about["clock"]), *about["notes"]]
                )
            )
        for label_set, about in facts["labels"].items():
            stale = f"  STALE: {', '.join(about['stale'])} changed" if about["stale"] else ""
            lines.append(
                f"  labels {label_set}: {about['boxes']:,} boxes on {about['stream']}{stale}"
            )
    facts = {
        "version": dataset.version,
        "tags": dataset.history.tags(),
        "rigs": rigs,
        "recordings": recordings,
    }
    return Outcome("\n".join(lines), facts)


def _describe_file(source: Source) -> Outcome:
    seen: dict[str, dict[str, Any]] = {}
    for name, payload in source.packets:
        if len(times := _times(payload)):
            about = seen.setdefault(name, {"count": 0, "t_first": int(times[0])})
            about.update(count=about["count"] + len(times), t_last=int(times[-1]))
    streams = {
        name: {"kind": stream.kind, "size": stream.size, **seen[name], "rejected": stream.rejected}
        for name, stream in source.streams.items()
        if name in seen
    }
    lines = [source.format + (f", partial: {source.cut_short}" if source.cut_short else "")]
    for name, about in streams.items():
        lines.append(
            _stream_line(name, about)
            + (f"  {about['rejected']:,} rejected" if about["rejected"] else "")
        )
    facts = {"format": source.format, "partial": source.cut_short is not None, "streams": streams}
    return Outcome("\n".join(lines), facts | {"skipped": source.skipped})


def _times(payload: Payload) -> Any:
    if isinstance(payload, EncodedVideo):
        return payload.frames.t
    if isinstance(payload, Frame):
        return [payload.t]
    return payload.t if isinstance(payload, Events) else payload["t"]


def _stream_line(name: str, about: dict[str, Any]) -> str:
    size = "{}x{}".format(*about["size"]) if about["size"] else ""
    seconds = (about["t_last"] - about["t_first"]) / 1e6
    span = f"{seconds:.3f} s from {about['t_first']} us"
    return f"  {name:<10}{about['count']:>14,} {about['kind']:<9}{size:<10}{span}"


def _clock_words(clock: dict[str, Any]) -> list[str]:
    if clock["method"] == "zncc":
        return [f"synced to {clock['uncertainty_us'] / 1000:.2f} ms"]
    return {"unsynced": ["NOT SYNCED"], "given": ["offset given"]}.get(clock["method"], [])
