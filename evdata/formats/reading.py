"""Reads any sensor file, with its events checked and in time order."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evdata.core.errors import FormatError, not_found
from evdata.core.events import Events, check_size
from evdata.core.lazy import load
from evdata.formats.hints import Hints
from evdata.formats.ordering import EventOrder
from evdata.formats.registry import recognise
from evdata.formats.source import UNKNOWN_SIZE, Packet, Source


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
    blocks = [
        payload
        for name, payload in source.packets
        if name == stream and isinstance(payload, Events)
    ]
    if not blocks:
        raise FormatError(f"{path} holds no events")
    return Events.concatenate(blocks, source.streams[stream].size or UNKNOWN_SIZE)


def _checked(path: Path, source: Source, packets: Iterator[Packet]) -> Iterator[Packet]:
    orders = {
        name: EventOrder(str(path), check_size(info.size or UNKNOWN_SIZE), info)
        for name, info in source.streams.items()
        if info.kind == "events"
    }
    for name, payload in packets:
        if isinstance(payload, Events):
            yield from ((name, block) for block in orders[name].push(payload))
        else:
            yield name, payload
    for name, order in orders.items():
        yield from ((name, block) for block in order.finish())
