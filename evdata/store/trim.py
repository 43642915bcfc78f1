"""Cuts a recording down to one stretch. Only the parts at its two ends are written again."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from evdata.core.errors import FormatError
from evdata.core.samples import ROW_TYPES, Frame
from evdata.formats.source import Payload
from evdata.store.change import Change, Outcome
from evdata.store.dataset import Dataset
from evdata.store.events.stream import EventStream
from evdata.store.frame_stream import FrameStream
from evdata.store.parts import PartReader
from evdata.store.record_edits import for_each, settled, with_faults
from evdata.store.recording import Recording
from evdata.store.records import Part, Provenance, RecordingRecord
from evdata.store.remux import remuxed
from evdata.store.reviews import restricted
from evdata.store.row_stream import RowStream
from evdata.store.stages import Trim
from evdata.store.writing import write_parts

_BLOCK_EVENTS = 1 << 20
_FOREVER = 1 << 60
_KEY = "provenance/trim"


def trim(dataset: Dataset, options: Trim) -> Outcome:
    asked, lines, kept = options.model_dump(include={"start", "end"}), list[str](), {}

    def trim_one(recording: Recording) -> None:
        earlier = recording.record.entry(_KEY)
        # Seconds count from the start, which trimming moves, so a rerun would cut again.
        if earlier and earlier.options == asked:
            lines.append(f"{recording.name}: {earlier.summary} (unchanged)")
            return
        span, summary = _span(recording, options)
        made = Provenance(
            stage="trim", options=asked, inputs={}, outputs=(), summary=summary, facts={}
        )
        with dataset.drafting():
            record = _trimmed(recording, span).with_entry(_KEY, made)
            dataset.commit(Change(records={recording.name: record}), f"trim: {recording.name}")
        lines.append(f"{recording.name}: {summary}")
        kept[recording.name] = {name: stream.count for name, stream in record.streams.items()}

    for_each(dataset.select(options.recording), "trim", trim_one)
    return Outcome("\n".join(lines), {"kept": kept}, unchanged=not kept)


def _span(recording: Recording, options: Trim) -> tuple[tuple[int, int], str]:
    if not recording:
        raise FormatError(f"{recording.name} holds no data; use `evdata remove`")
    recording.clocks_between(*recording)
    reference = recording.reference
    first, stop = recording[reference].span
    t0 = first + round(options.start * 1e6) if options.start else -_FOREVER
    t1 = _FOREVER if options.end is None else first + round(options.end * 1e6)
    seconds = (stop - first) / 1e6
    if not _count(recording[reference], t0, t1):
        raise FormatError(
            f"{reference} of {recording.name} lasts {seconds:.3f} s, and has nothing in that "
            "stretch; give seconds from its start"
        )
    return (t0, t1), f"kept {(min(t1, stop) - max(t0, first)) / 1e6:.3f} of {seconds:.3f} s"


def _count(stream: Any, t0: int, t1: int) -> int:
    if isinstance(stream, EventStream):
        return stream.count(t0, t1)
    return int(np.ptp(np.searchsorted(stream.times, [t0, t1])))


def _trimmed(recording: Recording, span: tuple[int, int]) -> RecordingRecord:
    record = recording.record
    own = {name: [recording.clock(name).first_device_time(t) for t in span] for name in recording}
    for name, stream in record.streams.items():
        t0, t1 = own[name]
        parts = tuple(new for part in stream.parts for new in _cut(recording, name, part, t0, t1))
        kept = stream.model_copy(update={"parts": parts}) if parts else None
        record = record.with_entry(f"streams/{name}", kept)
        for section in ("labels", "edits"):
            for label_set, layer in getattr(record, section).items():
                if layer.stream == name:
                    labels = restricted(recording.labels.read_layer(layer), np.array([[t0, t1]]))
                    cut = recording.labels.store_own(label_set, labels) if kept else None
                    record = record.with_entry(f"{section}/{label_set}", cut)
    for name, layer in record.tracks.items():
        rows = recording.tracks[name]
        rows = rows[slice(*rows["t"].searchsorted(span))]
        cut = (
            recording.tracks.store(name, rows, layer.stream)
            if layer.stream in record.streams
            else None
        )
        record = record.with_entry(f"tracks/{name}", cut)
    record = settled(recording, record)
    return with_faults(record, lambda f: f.t0 < own[f.stream][1] and own[f.stream][0] < f.t1)


def _cut(recording: Recording, name: str, part: Part, t0: int, t1: int) -> tuple[Part, ...]:
    """What is left of a part between two of its own times."""
    if part.t_last < t0 or t1 <= part.t_first:
        return ()
    if t0 <= part.t_first and part.t_last < t1:
        return (part,)
    storage, stream = recording.dataset.history.storage, recording.record.streams[name]
    alone = storage, name, stream.model_copy(update={"parts": (part,)})
    new_part = partial(recording.dataset.new_part, recording.name, name)
    kept: Iterable[Payload]
    if stream.kind == "events":
        windows = EventStream(*alone).windows(count=_BLOCK_EVENTS, span=(t0, t1))
        kept = (window.events() for window in windows)
    elif stream.kind in ROW_TYPES:
        kept = [RowStream(*alone).window(t0, t1)]
    else:
        frames = FrameStream(*alone)
        first, stop = np.searchsorted(frames.times, [t0, t1]).tolist()
        if part.attributes["kind"] == "video" and first < stop:
            return remuxed(PartReader(storage, part), first, stop, new_part)
        kept = (Frame(int(frames.times[n]), frames[n]) for n in range(first, stop))
    return write_parts(stream.kind, kept, new_part)
