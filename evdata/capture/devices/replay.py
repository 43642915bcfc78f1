"""Plays any readable file at its own pace."""

import heapq
import time
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evdata.capture.device import POLL_S, Device, DeviceError, Reading, Samples, Settings, host_us
from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.core.samples import CAMERA_KINDS, Frame, Rows
from evdata.formats.files import existing
from evdata.formats.hints import Hints
from evdata.formats.reading import open_source
from evdata.formats.source import EncodedVideo, Source, times_of
from evdata.formats.video import decoded
from evdata.store.takes.records import DeviceRecord

_PACKET_US = 10_000


class ReplaySettings(Settings, Hints):
    pass


class Piece(NamedTuple):
    t_first: int
    t_last: int
    stream: str
    samples: Samples


class Replay(Device):
    settings_model = ReplaySettings

    def __init__(self, address: str, settings: ReplaySettings) -> None:
        if not address:
            raise FormatError("replay needs a file; write replay:PATH")
        path = existing(Path(address).expanduser())
        self.source, self.settings = open_source(path, settings), settings
        self.record = DeviceRecord(
            model=f"replay of {self.source.format}", settings={"file": path.absolute().name}
        )
        streams = self.source.streams
        cameras = [name for name, info in streams.items() if info.kind in CAMERA_KINDS]
        if not all(streams[name].size for name in cameras):
            # Only a whole pass tells the missing sizes, or that those streams are empty.
            held = {name for name, _ in self.source.packets}
            cameras = [name for name in cameras if name in held]
        # A file need not interleave its cameras, so each is read on its own.
        rows = {name for name, info in streams.items() if info.kind not in CAMERA_KINDS}
        wanted = [{*cameras[:1], *rows}, *({name} for name in cameras[1:])]
        self._files = [open_source(path, settings) for _ in wanted]
        self.begin(list(map(pieces, self._files, wanted)), path.name)

    def begin(self, passes: list[Iterator[Piece]], name: str) -> None:
        """Read ahead to the first samples, which say where each clock starts."""
        heads = [(head, rest) for rest in passes if (head := next(rest, None))]
        if not heads:
            raise FormatError(f"{name} holds no data to replay")
        self._passes = [chain([head], rest) for head, rest in heads]
        self._origins: dict[str, int] = {}
        for t, stream in sorted((head.t_first, head.stream) for head, _ in heads):
            self._origins.setdefault(self.source.streams[stream].clock, t)
        offsets = {info.clock: info.host_offset_us for info in self.source.streams.values()}
        known = {clock: offset for clock, offset in offsets.items() if offset is not None}
        if len(known) == len(offsets):
            start = min(origin + known[clock] for clock, origin in self._origins.items())
            self._origins = {clock: start - offset for clock, offset in known.items()}

    def read(self, start_us: int) -> Iterator[Reading | None]:
        def due(piece: Piece) -> int:
            clock = self.source.streams[piece.stream].clock
            return start_us + piece.t_last - self._origins.setdefault(clock, piece.t_first)

        for piece in heapq.merge(*self._passes, key=due):
            while (wait_s := (due(piece) - host_us()) / 1e6) > 0:
                time.sleep(min(wait_s, POLL_S))
                if wait_s > POLL_S:
                    yield None
            yield Reading(piece.stream, piece.samples, due(piece))
        for file in self._files:
            if file.cut_short:
                raise DeviceError(f"its file is partial: {file.cut_short}")

    def close(self) -> None:
        self._passes = []


def pieces(source: Source, wanted: set[str]) -> Iterator[Piece]:
    """One camera in small packets, with each row among them at its time."""
    clocks = {name: info.clock for name, info in source.streams.items()}
    waiting: dict[str, Rows] = {}
    for name, payload in source.packets:
        if name not in wanted:
            continue
        if isinstance(payload, np.ndarray):
            waiting[name] = np.concatenate([waiting.get(name, payload[:0]), payload])
            continue
        for piece in _camera(name, payload):
            for other, rows in waiting.items():
                is_comparable = clocks[other] == clocks[name]
                if is_comparable and (count := rows["t"].searchsorted(piece.t_last, "right")):
                    yield from _sliced(other, rows[:count])
                    waiting[other] = rows[count:]
            yield piece
    rest = (_sliced(name, rows) for name, rows in waiting.items())
    yield from heapq.merge(*rest, key=lambda piece: piece.t_last)


def _camera(name: str, payload: Events | Frame | EncodedVideo) -> Iterator[Piece]:
    if isinstance(payload, Events):
        return _sliced(name, payload)
    frames = [payload] if isinstance(payload, Frame) else decoded(payload)
    return (Piece(frame.t, frame.t, name, frame) for frame in frames)


def _sliced(name: str, samples: Events | Rows) -> Iterator[Piece]:
    start, t = 0, np.ascontiguousarray(times_of(samples))
    while start < len(t):
        stop = max(int(t.searchsorted(t[start] + _PACKET_US)), start + 1)
        yield Piece(int(t[start]), int(t[stop - 1]), name, samples[start:stop])
        start = stop
