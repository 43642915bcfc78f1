"""N-MNIST and N-Caltech101: five bytes an event, with no header."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.samples import Times
from evdata.formats.blocks import read_records
from evdata.formats.hints import Hints
from evdata.formats.source import UNKNOWN_SIZE, Packet, Source, StreamInfo

_RECORD = np.dtype([("x", "u1"), ("y", "u1"), ("high", "u1"), ("middle", "u1"), ("low", "u1")])
_OVERFLOW_ROW, _OVERFLOW_US = 240, 1 << 13
_RECORDS_JUDGED, _FEWEST_RECORDS = 4096, 16


def is_nmnist(path: Path) -> bool:
    """Nothing marks these files, but no other has times that rise in every fifth byte."""
    events, _ = _events(np.fromfile(path, _RECORD, _RECORDS_JUDGED), 0)
    steps = np.diff(events.t)
    if len(events) < _FEWEST_RECORDS or events.y.max() > _OVERFLOW_ROW:
        return False
    return bool((steps < 0).mean() < 0.01 and (steps > 0).mean() > 0.05)


def open_nmnist(path: Path, hints: Hints) -> Source:
    source = Source("N-MNIST", "atis", {"events": StreamInfo("events", hints.size)})

    def packets() -> Iterator[Packet]:
        base = 0
        for records in read_records(path, 0, _RECORD, source):
            events, base = _events(records, base)
            yield "events", events

    source.packets = packets()
    return source


def _events(records: NDArray[np.void], base: int) -> tuple[Events, int]:
    events = Events.allocate(len(records), UNKNOWN_SIZE)
    count, base = _decode(records, base, *events.columns)
    return events[:count], base


@kernel
def _decode(
    records: NDArray[np.void],
    base: int,
    t: Times,
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
) -> tuple[int, int]:
    count = 0
    for record in records:
        if record["y"] == _OVERFLOW_ROW:
            base += _OVERFLOW_US
            continue
        i = np.uint64(count)
        t[i] = base + ((record["high"] & 0x7F) << 16 | record["middle"] << 8 | record["low"])
        x[i], y[i], p[i] = record["x"], record["y"], record["high"] >> 7
        count += 1
    return count, base
