"""Stores an opened source's streams as parts."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any, Protocol

from evdata.core.samples import Kind
from evdata.formats.source import Payload, Source, StreamInfo
from evdata.store.events.writer import EventWriter
from evdata.store.frame_stream import FrameWriter
from evdata.store.parts import PartWriter
from evdata.store.recording import Recording
from evdata.store.records import Part, Stream
from evdata.store.row_stream import RowWriter


class StreamWriter(Protocol):
    def append(self, payload: Any, /) -> None: ...

    def close(self) -> tuple[Part, ...]:
        """Seal what is open, and return all the parts."""

    def stop(self) -> None:
        """End any threads, whether or not it was closed."""


def writer_for(kind: Kind, new_part: Callable[[], PartWriter]) -> StreamWriter:
    if kind == "events":
        return EventWriter(new_part)
    return FrameWriter(new_part) if kind in ("frames", "depth") else RowWriter(new_part)


def write_parts(
    kind: Kind, payloads: Iterable[Payload], new_part: Callable[[], PartWriter]
) -> tuple[Part, ...]:
    writer = writer_for(kind, new_part)
    try:
        for payload in payloads:
            writer.append(payload)
        return writer.close()
    finally:
        writer.stop()


def stream_record(info: StreamInfo, device: str, parts: tuple[Part, ...] = ()) -> Stream:
    return Stream(
        kind=info.kind,
        device=f"{device}.{info.clock}" if info.clock else device,
        lens=info.lens,
        size=info.size,
        depth_scale=info.depth_scale,
        host_offset_us=info.host_offset_us,
        parts=parts,
    )


def write_streams(
    recording: Recording, source: Source, names: Mapping[str, str], device: str
) -> dict[str, Stream]:
    """`names` maps the source's stream names to stored ones. Empty streams are left out."""
    writers: dict[str, StreamWriter] = {}
    with ExitStack() as threads:
        for name, info in source.streams.items():
            new_part = partial(recording.dataset.new_part, recording.name, names[name])
            writers[name] = writer_for(info.kind, new_part)
            threads.callback(writers[name].stop)
        for name, payload in source.packets:
            writers[name].append(payload)
        return {
            name: stream_record(info, device, parts)
            for name, info in source.streams.items()
            if (parts := writers[name].close())
        }
