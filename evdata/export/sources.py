"""A stored recording as a `Source`, which is what sensor formats' writers take."""

import heapq
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np

from evdata.core import progress
from evdata.core.events import Events
from evdata.core.model import check_name
from evdata.core.samples import Frame, Rows, Times
from evdata.export.formats import FileFormat
from evdata.export.selection import Selection
from evdata.formats.source import Packet, Payload, Source, StreamInfo
from evdata.store.depth_stream import DepthStream
from evdata.store.events.stream import EventStream
from evdata.store.frame_stream import FrameStream
from evdata.store.recording import Recording

_Block = TypeVar("_Block", Events, Rows)

_PACKET_US = 10_000


def plan_files(
    recording: Recording, kind: FileFormat, selection: Selection
) -> dict[str, list[str]]:
    """The streams of each file. Those that are not synced never share one."""
    names = [name for each in kind.holds for name in selection.streams(recording, each)]
    if kind.one_camera:
        groups = _by_camera(recording, names)
    else:
        clocks = dict.fromkeys(_clock_of(recording, name) for name in names)
        groups = [[name for name in names if _clock_of(recording, name) == c] for c in clocks]
    if not groups:
        needed = "events" if kind.one_camera else " or ".join(kind.holds)
        selection.leave_out(recording, f"it has no {needed} to write")
        return {}
    written, asked = [name for group in groups for name in group], selection.options.streams
    for name in recording:
        if name not in written and (not asked or name in asked):
            reason = _why_not(recording, name, kind)
            selection.notes.append(f"left out {name} of {recording.name}: {reason}")
    if len(groups) == 1:
        return {f"{recording.name}{kind.suffix}": groups[0]}
    return {f"{recording.name}.{check_name('stream', g[0])}{kind.suffix}": g for g in groups}


def as_source(recording: Recording, names: list[str]) -> Source:
    """On the recording's clock. Packets come in the order of their first times."""
    records = {name: recording.record.streams[name] for name in names}
    streams = {
        name: StreamInfo(
            each.kind, each.size, f"{each.device}/{each.lens}", depth_scale=each.depth_scale
        )
        for name, each in records.items()
    }
    rig = recording.known_rig
    lenses = {n: n for n in names if rig and n in rig and rig[n].size == records[n].size}
    return Source(
        "evdata",
        records[names[0]].device,
        streams,
        _interleaved(recording, names),
        rig=rig.renamed(lenses) if rig and lenses else None,
    )


def _clock_of(recording: Recording, name: str) -> str:
    is_alone = recording.clock(name).method == "unsynced"
    return recording.record.streams[name].device if is_alone else ""


def _by_camera(recording: Recording, names: list[str]) -> list[list[str]]:
    """Each event stream, with the streams that have most to do with it, one of a kind."""
    records = recording.record.streams
    groups = {name: {"events": name} for name in names if records[name].kind == "events"}

    def closeness(pair: tuple[str, str]) -> tuple[bool, ...]:
        camera, other = pair
        prefix = other.rpartition(".")[0]
        return (
            records[camera].device == records[other].device,
            prefix in (camera, camera.rpartition(".")[0]),
            recording.share_pixels(camera, other),
        )

    free = [name for name in names if name not in groups]
    pairs = [(camera, other) for other in free for camera in groups]
    for camera, other in sorted(pairs, key=closeness, reverse=True):
        is_synced = _clock_of(recording, camera) == _clock_of(recording, other)
        if is_synced and other in free and records[other].kind not in groups[camera]:
            groups[camera][records[other].kind] = other
            free.remove(other)
    return [list(group.values()) for group in groups.values()]


def _why_not(recording: Recording, name: str, kind: FileFormat) -> str:
    own = recording.record.streams[name].kind
    if own not in kind.holds:
        return f"{kind.name} holds no {own}"
    if _clock_of(recording, name):
        return "it is not synced; run `evdata sync`"
    return f"{kind.name} holds one stream of {own} for each event camera; choose with --streams"


def _interleaved(recording: Recording, names: list[str]) -> Iterator[Packet]:
    streams = [recording[name] for name in names]
    start, stop = min(s.span[0] for s in streams), max(s.span[1] for s in streams)
    timed = (_packets(stream, is_alone=len(streams) == 1) for stream in streams)
    with progress.listener.get().bar(recording.name, stop - start) as update:
        for t, name, payload in heapq.merge(*timed, key=lambda packet: packet[0]):
            update(t - start)
            yield name, payload


def _packets(stream: Any, is_alone: bool) -> Iterator[tuple[int, str, Payload]]:
    if isinstance(stream, FrameStream):
        read = stream.raw if isinstance(stream, DepthStream) else stream.__getitem__
        for number, t in enumerate(stream.times.tolist()):
            yield t, stream.name, Frame(t, read(number))
    elif isinstance(stream, EventStream):
        for block in stream.blocks():
            pieces = [(int(block.t[0]), block)] if is_alone else _sliced(block, block.t)
            yield from ((t, stream.name, piece) for t, piece in pieces)
    else:
        yield from ((t, stream.name, rows) for t, rows in _sliced(stream.rows, stream.times))


def _sliced(block: _Block, times: Times) -> Iterator[tuple[int, _Block]]:
    start = 0
    while start < len(times):
        t = int(times[start])
        stop = int(np.searchsorted(times, t - t % _PACKET_US + _PACKET_US))
        yield t, block[start:stop]
        start = stop
