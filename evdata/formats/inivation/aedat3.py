"""cAER's AEDAT 3.1: little-endian packets, each of one kind of record from one camera."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.samples import TRIGGER, Frame, Kind, Rows, Times, make_rows
from evdata.formats.blocks import BLOCK_BYTES, reading
from evdata.formats.hints import Hints
from evdata.formats.inivation import common
from evdata.formats.source import UNKNOWN_SIZE, Packet, Payload, Source, StreamInfo

_HEADER = struct.Struct("<hhiiiiii")
_FRAME = struct.Struct("<Iiiiiiiii")
_SPECIAL = np.dtype([("info", "<u4"), ("t", "<i4")])
_IMU = np.dtype([*_SPECIAL.descr, ("g", "<f4", 3), ("degrees", "<f4", 3), ("temperature", "<f4")])
_TYPES: dict[int, tuple[str, Kind]] = {
    1: ("events", "events"),
    2: ("rgb", "frames"),
    3: ("imu", "imu"),
    0: ("triggers", "triggers"),
}
_RECORD_BYTES = {0: 8, 1: 8, 3: _IMU.itemsize}
_FRAME_TYPE = 2
_OVERFLOW_BITS = 31
_TRIGGERS = {
    1: (common.RESET, 1),
    2: (common.EDGE, 1),
    3: (common.EDGE, 0),
    4: (common.PULSE, 1),
    6: (common.EDGE_1, 1),
    7: (common.EDGE_1, 0),
    8: (common.PULSE_1, 1),
    9: (common.EDGE_2, 1),
    10: (common.EDGE_2, 0),
    11: (common.PULSE_2, 1),
    12: (common.GENERATOR, 1),
    13: (common.GENERATOR, 0),
    14: (common.READOUT, 1),
    15: (common.READOUT, 0),
    16: (common.EXPOSURE, 1),
    17: (common.EXPOSURE, 0),
}

_Key = tuple[int, int]
"""A camera's number, and a type of record."""


def open_aedat3(path: Path, hints: Hints) -> Source:
    header, start = common.read_header(path)
    encoding = re.search(r"#Format: *(\S+)", header)
    if not header.startswith("#!AER-DAT3.1") or (encoding and encoding[1] != "RAW"):
        raise FormatError(f"{path} is AEDAT 3.0 or compressed; evdata reads 3.1 with Format: RAW")
    cameras = dict(re.findall(r"#Source (\d{1,4}): *(\S+)", header)) or {"1": ""}
    source, names = Source("AEDAT3.1", "davis", {}), {}
    for number, chip in cameras.items():
        for record_type, (name, kind) in _TYPES.items():
            name = f"cam{number}.{name}" if len(cameras) > 1 else name
            names[int(number), record_type] = name
            size = hints.size or common.chip_size(chip) if kind in ("events", "frames") else None
            source.streams[name] = StreamInfo(kind, size, lens=number)
    source.packets = _packets(path, start, source, names)
    return source


def _packets(path: Path, start: int, source: Source, names: dict[_Key, str]) -> Iterator[Packet]:
    for (key, overflow, record_bytes), body in _batches(path, start, source):
        if key not in names:
            source.skip("other packets")
            continue
        info = source.streams[names[key]]
        for payload in _payloads(info.kind, body, record_bytes, overflow << _OVERFLOW_BITS):
            if isinstance(payload, Frame):
                info.size = payload.pixels.shape[1], payload.pixels.shape[0]
            yield names[key], payload


def _batches(
    path: Path, start: int, source: Source
) -> Iterator[tuple[tuple[_Key, int, int], bytes]]:
    """Packets are often tiny, so those of one kind are joined."""
    held: dict[tuple[_Key, int, int], list[bytes]] = {}
    flushed, end = start, path.stat().st_size
    with reading(path, start) as (file, update):
        while head := file.read(_HEADER.size):
            record_type, camera, size, _, overflow, capacity, count, _ = _HEADER.unpack(
                head.ljust(_HEADER.size)
            )
            fits = size * capacity <= min(common.MAX_PACKET_BYTES, end - file.tell())
            if not (_is_record_size(size, record_type) and 0 <= count <= capacity and fits):
                source.cut_short = common.damage_at(file.tell() - len(head), path)
                break
            body = file.read(size * capacity)[: size * count]
            held.setdefault(((camera, record_type), overflow, size), []).append(body)
            if (position := file.tell()) - flushed > BLOCK_BYTES:
                yield from ((key, b"".join(bodies)) for key, bodies in held.items())
                held, flushed = {}, position
                update(position)
    yield from ((key, b"".join(bodies)) for key, bodies in held.items())


def _is_record_size(size: int, record_type: int) -> bool:
    if record_type in _RECORD_BYTES:
        return size == _RECORD_BYTES[record_type]
    return size >= (_FRAME.size if record_type == _FRAME_TYPE else 1)


def _payloads(kind: Kind, body: bytes, record_bytes: int, base: int) -> Iterator[Payload]:
    if kind == "events":
        events = Events.allocate(len(body) // 8, UNKNOWN_SIZE)
        yield events[: _unpack(np.frombuffer(body, "<i8"), base, *events.columns)]
    elif kind == "frames":
        records = (body[at : at + record_bytes] for at in range(0, len(body), record_bytes))
        yield from (frame for record in records if (frame := _frame(record, base)))
    elif kind == "imu":
        rows = _valid(np.frombuffer(body, _IMU))
        yield common.imu_rows(rows["t"] + np.int64(base), rows["g"], rows["degrees"])
    else:
        yield _triggers(_valid(np.frombuffer(body, _SPECIAL)), base)


def _valid(rows: NDArray[Any]) -> NDArray[Any]:
    return rows[rows["info"] & 1 == 1]


def _triggers(rows: NDArray[Any], base: int) -> Rows:
    types = rows["info"] >> 1 & 0x7F
    is_signal = np.isin(types, list(_TRIGGERS))
    signals = np.reshape([_TRIGGERS[each] for each in types[is_signal].tolist()], (-1, 2))
    return make_rows(TRIGGER, rows["t"][is_signal] + np.int64(base), *signals.T)


def _frame(record: bytes, base: int) -> Frame | None:
    info, _, _, opened, closed, width, height, _, _ = _FRAME.unpack_from(record)
    channels = info >> 1 & 7
    if not info & 1:
        return None
    if (
        channels not in (1, 3, 4)
        or min(width, height) < 1
        or 2 * width * height * channels > len(record) - _FRAME.size
    ):
        raise FormatError(
            f"a frame claims {width}x{height} pixels of {channels} channels, and is damaged"
        )
    levels = np.frombuffer(record, "<u2", width * height * channels, _FRAME.size)
    pixels = (levels >> 8).astype(np.uint8).reshape(height, width, channels)
    return Frame(
        base + (opened + closed) // 2, pixels[..., 0] if channels == 1 else pixels[..., :3]
    )


@kernel
def _unpack(
    records: NDArray[np.int64],
    base: int,
    t: Times,
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
) -> int:
    """Keeps those with their valid bit set."""
    count = np.uint64(0)
    for record in records:
        t[count], p[count] = base + (record >> 32), record >> 1 & 1
        x[count], y[count] = record >> 17 & 0x7FFF, record >> 2 & 0x7FFF
        count += np.uint64(record & 1)
    return int(np.int64(count))
