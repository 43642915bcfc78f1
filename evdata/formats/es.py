"""Event Stream 2 (`.es`) from DVS and ATIS cameras. Its rows count from the bottom."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.samples import Times
from evdata.formats.blocks import read_records
from evdata.formats.hints import Hints
from evdata.formats.source import Packet, Source, StreamInfo

_HEADER = struct.Struct("<12xBxxBHH")
_DVS, _ATIS = 1, 2
_EVENT_BYTES = 5


def open_es(path: Path, hints: Hints) -> Source:
    with path.open("rb") as file:
        version, camera, width, height = _HEADER.unpack(
            file.read(_HEADER.size).ljust(_HEADER.size, b"\0")
        )
    if version != 2 or camera not in (_DVS, _ATIS):
        raise FormatError(
            f"{path} is Event Stream {version} of type {camera}; evdata reads version 2 from DVS "
            "and ATIS cameras"
        )
    source = Source("Event Stream", "dvs", {"events": StreamInfo("events", (width, height))})

    def packets() -> Iterator[Packet]:
        data, now = np.empty(0, np.uint8), 0
        for block in read_records(path, _HEADER.size, np.uint8, source):
            data = np.concatenate([data, block])
            events = Events.allocate(len(data) // _EVENT_BYTES, (width, height))
            used, count, exposures, now = _decode(data, camera, height, now, *events.columns)
            data = data[used:]
            source.skip("exposure measurements", exposures)
            yield "events", events[:count]
        if len(data):
            source.cut_short = "it ends in the middle of an event"

    source.packets = packets()
    return source


@kernel
def _decode(
    data: NDArray[np.uint8],
    flag_bits: int,
    height: int,
    now: int,
    t: Times,
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
) -> tuple[int, int, int, int]:
    """An event's first byte is a step above its flags. With the longest step, it is only a wait."""
    at = count = exposures = 0
    longest = 0xFF >> flag_bits
    while at < len(data):
        first = np.int64(data[np.uint64(at)]).item()
        step, flags = first >> flag_bits, first & (1 << flag_bits) - 1
        if step == longest:
            now, at = now + flags * longest, at + 1
            continue
        if at + _EVENT_BYTES > len(data):
            break
        i, event = np.uint64(count), data[at:]
        now += step
        t[i], p[i] = now, flags >> flag_bits - 1
        x[i], y[i] = event[1] | event[2] << 8, height - 1 - (event[3] | event[4] << 8)
        is_exposure = flags & flag_bits - 1
        at, count, exposures = at + _EVENT_BYTES, count + 1 - is_exposure, exposures + is_exposure
    return at, count, exposures, now
