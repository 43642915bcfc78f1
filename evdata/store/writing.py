"""Stores an opened source's streams as parts."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

from evdata.core.samples import Kind
from evdata.formats.source import Source
from evdata.store.events.writer import EventWriter
from evdata.store.frame_stream import FrameWriter
from evdata.store.parts import PartWriter
from evdata.store.recording import Recording
from evdata.store.records import Stream
from evdata.store.row_stream import RowWriter

_WRITERS = {"events": EventWriter, "frames": FrameWriter, "depth": FrameWriter}


def writer_for(kind: Kind, new_part: Callable[[], PartWriter]) -> Any:
    return _WRITERS.get(kind, RowWriter)(new_part)


def write_streams(
    recording: Recording, source: Source, names: Mapping[str, str], device: str
) -> dict[str, Stream]:
    """`names` maps the source's stream names to stored ones. Empty streams are left out."""
    writers: dict[str, Any] = {}
    with ExitStack() as threads:
        for name, info in source.streams.items():
            new_part = partial(recording.dataset.new_part, recording.name, names[name])
            writers[name] = writer_for(info.kind, new_part)
            if info.kind == "events":
                threads.callback(writers[name].stop)
        for name, payload in source.packets:
            writers[name].append(payload)
        return {
            name: Stream(
                kind=info.kind,
                device=f"{device}.{info.clock}" if info.clock else device,
                lens=info.lens,
                size=info.size,
                depth_scale=info.depth_scale,
                host_offset_us=info.host_offset_us,
                parts=parts,
            )
            for name, info in source.streams.items()
            if (parts := writers[name].close())
        }
