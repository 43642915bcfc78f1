"""Prophesee DAT: a text header, an event type and size, then a 32-bit time and word an event."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.samples import TRIGGER, Rows, Times, make_rows
from evdata.formats.blocks import Unwrapper, read_records
from evdata.formats.hints import Hints
from evdata.formats.prophesee.header import format_header, geometry, read_header, time_offset
from evdata.formats.source import UNKNOWN_SIZE, Packet, Source, StreamInfo

_RECORD = np.dtype([("t", "<u4"), ("word", "<u4")])
_CD, _TRIGGER = b"\x0c\x08", b"\x0e\x08"
_BITS = 14
_FIRST_VERSION_BITS = 9, 8
_WRAP_US = 1 << 32


def open_dat(path: Path, hints: Hints) -> Source:
    header, start = read_header(path)
    with path.open("rb") as file:
        file.seek(start)
        name = "triggers" if file.read(2) == _TRIGGER else "events"
    info = StreamInfo("events", hints.size or geometry(header))
    source = Source(
        "DAT", "prophesee", {name: info if name == "events" else StreamInfo("triggers")}
    )
    bits = _FIRST_VERSION_BITS if header.get("version") == "1" else (_BITS, _BITS)

    def packets() -> Iterator[Packet]:
        unwrap = Unwrapper(time_offset(header))
        for records in read_records(path, start + 2, _RECORD, source):
            t = unwrap(records["t"])
            if name == "triggers":
                yield name, _triggers(t, records["word"])
            else:
                x, y, p = _addresses(records.view("<u8"), *bits)
                yield name, Events.unchecked(t, x, y, p, UNKNOWN_SIZE)

    source.packets = packets()
    return source


def write_dat(path: Path, source: Source) -> None:
    blocks = source.events()
    first = next(blocks)
    width, height = first.size
    if max(width, height) > 1 << _BITS:
        raise FormatError(f"DAT holds up to {1 << _BITS} pixels a side, not {width}x{height}")
    offset, latest = int(first.t[0]) // _WRAP_US * _WRAP_US, first.t[0]
    values = {"Data": "file containing CD events.", "Version": 2, "Height": height, "Width": width}
    with path.open("wb") as file:
        file.write(format_header(values, offset) + _CD)
        for events in chain([first], blocks):
            if np.diff(events.t, prepend=latest).max() >= _WRAP_US // 2:
                raise FormatError("DAT cannot hold a silence of over 35 minutes")
            records, latest = np.empty(len(events), _RECORD), events.t[-1]
            records["t"] = events.t
            records["word"] = (events.p.astype("u4") << _BITS | events.y) << _BITS | events.x
            file.write(records.data)


def _triggers(t: Times, words: NDArray[np.uint32]) -> Rows:
    return make_rows(TRIGGER, t, words >> 26, words & 1)


@kernel
def _addresses(
    records: NDArray[np.uint64], x_bits: int, y_bits: int
) -> tuple[NDArray[np.uint16], NDArray[np.uint16], NDArray[np.uint8]]:
    count = len(records)
    x, y, p = np.empty(count, np.uint16), np.empty(count, np.uint16), np.empty(count, np.uint8)
    for i in range(count):
        word = np.int64(records[i]) >> 32
        x[i], y[i] = word & (1 << x_bits) - 1, word >> x_bits & (1 << y_bits) - 1
        p[i] = word >> x_bits + y_bits & 1
    return x, y, p
