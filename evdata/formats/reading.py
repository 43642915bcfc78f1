"""Reads any sensor file, with its events checked and in time order."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from evdata.core.errors import FormatError, not_found
from evdata.core.events import Events
from evdata.core.lazy import load
from evdata.formats.checking import EventCheck
from evdata.formats.hints import Hints
from evdata.formats.ordering import EventCollector, EventOrder
from evdata.formats.registry import recognise
from evdata.formats.source import UNKNOWN_SIZE, Packet, Source

_BYTES_PER_EVENT, _MAX_FIRST_ROOM = 2, 1 << 28
_LARGEST_KEPT_BYTES = 30 << 20


def open_source(path: Path, hints: Hints) -> Source:
    source = _open_unchecked(path, hints)
    source.packets = _checked(path, source, source.packets)
    return source


def read_events(path: str | Path, stream: str | None = None, **hints: Any) -> Events:
    """All the events of a file, in time order and on the sensor's own clock.

    `stream` chooses among several cameras. `size` and `time_unit` say what the file does not.
    """
    path = Path(path).expanduser()
    source = _open_unchecked(path, Hints.parse(hints))
    names = [name for name, info in source.streams.items() if info.kind == "events"]
    if not names:
        raise FormatError(f"{path} is {source.format} and holds no events")
    if (stream := stream or names[0]) not in names:
        raise not_found("event stream", stream, names, str(path))
    source.wanted, info = stream, source.streams[stream]
    room = min(path.stat().st_size // _BYTES_PER_EVENT, _MAX_FIRST_ROOM)
    collector = EventCollector(EventCheck(str(path), info), room)
    for name, block in source.packets:
        if name == stream and isinstance(block, Events):
            collector.push(block)
    if not len(events := collector.finish()):
        cause = f": {source.cut_short}" if source.cut_short else ""
        raise FormatError(f"{path} holds no events{cause}")
    if source.cut_short:
        warnings.warn(f"{path} is partial: {source.cut_short}", stacklevel=2)
    events.size = info.size or UNKNOWN_SIZE
    return events


def keep_freed_memory() -> None:
    """Freeing one large block makes glibc keep smaller ones, instead of returning each block's
    memory to the kernel and faulting it in again: a fifth of the time on sparse streams."""
    np.empty(_LARGEST_KEPT_BYTES, np.uint8)


def _open_unchecked(path: Path, hints: Hints) -> Source:
    keep_freed_memory()
    return load(recognise(path).reader)(path, hints)


def _checked(path: Path, source: Source, packets: Iterator[Packet]) -> Iterator[Packet]:
    orders = {
        name: EventOrder(EventCheck(str(path), info))
        for name, info in source.streams.items()
        if info.kind == "events"
    }
    for name, payload in packets:
        if isinstance(payload, Events):
            yield from ((name, block) for block in orders[name].push(payload))
        elif not isinstance(payload, np.ndarray) or len(payload):
            yield name, payload
    for name, order in orders.items():
        yield from ((name, block) for block in order.finish())
