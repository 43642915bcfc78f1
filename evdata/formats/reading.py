"""Reads any sensor file, with its events checked and in time order."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evdata.core.errors import FormatError, not_found
from evdata.core.events import Events
from evdata.core.lazy import load
from evdata.formats.hints import Hints
from evdata.formats.ordering import EventOrder
from evdata.formats.registry import recognise
from evdata.formats.source import UNKNOWN_SIZE, Packet, Source

_GROWTH = 8


def open_source(path: Path, hints: Hints) -> Source:
    source: Source = load(recognise(path).reader)(path, hints)
    source.packets = _checked(path, source, source.packets)
    return source


def read_events(path: str | Path, stream: str | None = None, **hints: Any) -> Events:
    """All the events of a file, in time order and on the sensor's own clock.

    `stream` chooses among several cameras. `size` and `time_unit` say what the file does not.
    """
    source = open_source(Path(path).expanduser(), Hints.parse(hints))
    names = [name for name, info in source.streams.items() if info.kind == "events"]
    if not names:
        raise FormatError(f"{path} is {source.format} and holds no events")
    stream = stream or names[0]
    if stream not in names:
        raise not_found("event stream", stream, names, str(path))
    events = _collected(block for name, block in source.packets if name == stream)
    if not len(events):
        raise FormatError(f"{path} holds no events")
    events.size = source.streams[stream].size or UNKNOWN_SIZE
    return events


def _collected(blocks: Iterator[Any]) -> Events:
    """Copied while they are still in the cache, into columns that grow without being moved."""
    columns, count = Events.allocate(0, UNKNOWN_SIZE).columns, 0
    for block in blocks:
        start, count = count, count + len(block)
        if count > len(columns[0]):
            columns = tuple(_grown(column, start, _GROWTH * count) for column in columns)
        for column, values in zip(columns, block.columns, strict=True):
            column[start:count] = values
    for column in columns:
        column.resize(count, refcheck=False)
    return Events.unchecked(*columns, UNKNOWN_SIZE)


def _grown(column: NDArray[Any], used: int, length: int) -> NDArray[Any]:
    grown = np.empty(length, column.dtype)
    grown[:used] = column[:used]
    return grown


def _checked(path: Path, source: Source, packets: Iterator[Packet]) -> Iterator[Packet]:
    orders = {
        name: EventOrder(str(path), info.size or UNKNOWN_SIZE, info)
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
