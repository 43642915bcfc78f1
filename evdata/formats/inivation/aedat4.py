"""iniVation AEDAT4: compressed FlatBuffers packets of events, frames, IMU samples and triggers."""

import os
import re
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree import ElementTree

import lz4.frame
import numpy as np
import zstandard
from flatbuffers import number_types
from flatbuffers.table import Table
from numpy.typing import NDArray

from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.samples import TRIGGER, Frame, Kind, Rows, Times
from evdata.core.threads import map_ahead
from evdata.formats.blocks import BLOCK_BYTES, reading
from evdata.formats.hints import Hints
from evdata.formats.inivation import common as maker
from evdata.formats.source import UNKNOWN_SIZE, Packet, Payload, Source, StreamInfo

MAGIC = b"#!AER-DAT4.0\r\n"
EVENT = np.dtype({"names": list("txyp"), "formats": ["<i8", "<u2", "<u2", "u1"], "itemsize": 16})
STREAMS: dict[str, tuple[str, Kind]] = {
    "EVTS": ("events", "events"),
    "FRME": ("rgb", "frames"),
    "IMUS": ("imu", "imu"),
    "TRIG": ("triggers", "triggers"),
}
_CHANNELS_BY_FRAME_FORMAT = {0: 1, 16: 3, 24: 4}

TRIGGERS = [
    *((maker.RESET, 1), (maker.EDGE, 1), (maker.EDGE, 0), (maker.PULSE, 1)),
    *((channel, v) for channel in (maker.GENERATOR, maker.READOUT, maker.EXPOSURE) for v in (1, 0)),
]
"""The channel and value of each of DV's trigger types."""

# What a damaged packet raises in the decompressors and the FlatBuffers accessors.
_DAMAGE = (struct.error, zstandard.ZstdError, RuntimeError, LookupError, TypeError, ValueError)


_Stored = tuple[int, Any, bytes]
"""A packet's position, its stream's key and its compressed body."""


class _Fields:
    """A FlatBuffers table, read by field number."""

    def __init__(self, data: bytes, pointer: int) -> None:
        self._table = Table(data, pointer + struct.unpack_from("<I", data, pointer)[0])

    def number(self, field: int, kind: Any = number_types.Int64Flags, default: int = 0) -> Any:
        return self._table.GetSlot(4 + 2 * field, default, kind)

    def array(self, field: int, dtype: Any) -> Any:
        start, count = self._vector(field)
        return np.frombuffer(self._table.Bytes, dtype, count, start)

    def tables(self, field: int) -> list["_Fields"]:
        start, count = self._vector(field)
        return [_Fields(self._table.Bytes, start + 4 * i) for i in range(count)]

    def _vector(self, field: int) -> tuple[int, int]:
        offset = self._table.Offset(4 + 2 * field)
        return (self._table.Vector(offset), self._table.VectorLen(offset)) if offset else (0, 0)


def open_aedat4(path: Path, hints: Hints) -> Source:
    with path.open("rb") as file:
        file.seek(len(MAGIC))
        try:
            header = _Fields(_read_sized(file), 0)
            decompress = _DECOMPRESSORS[header.number(0, number_types.Int32Flags)]
            packets_end = header.number(1, default=-1)
            source, names = _describe(ElementTree.fromstring(header.array(2, "u1").tobytes()))
        except (*_DAMAGE, ElementTree.ParseError) as error:
            raise FormatError(f"{path} has a damaged or incomplete AEDAT4 header") from error
        span = file.tell(), packets_end
    source.packets = _packets(path, span, decompress, source, names)
    return source


def _describe(description: ElementTree.Element) -> tuple[Source, dict[int, str]]:
    outputs = {
        int(node.attrib["name"]): {a.attrib["key"]: a.text or "" for a in node.iter("attr")}
        for node in description.iterfind("./node[@name='outInfo']/node")
    }
    known = {
        key: outputs[key] for key in sorted(outputs) if outputs[key]["typeIdentifier"] in STREAMS
    }
    of_type = Counter(output["typeIdentifier"] for output in known.values())
    cameras = [
        re.sub(r"\W+", "-", out.get("source", "")).strip("-").lower() for out in known.values()
    ]
    maker = re.match("[a-z]+", cameras[0]) if cameras else None
    source, names = Source("AEDAT4", maker[0] if maker else "dv", {}), {}
    for (key, output), camera in zip(known.items(), cameras, strict=True):
        name, kind = STREAMS[output["typeIdentifier"]]
        if of_type[output["typeIdentifier"]] > 1:
            # A camera's own name holds its serial number, which should not spread with the data.
            name = f"cam{list(dict.fromkeys(cameras)).index(camera)}.{name}"
        names[key] = f"{name}{key}" if name in source.streams else name
        size = (int(output["sizeX"]), int(output["sizeY"])) if "sizeX" in output else None
        source.streams[names[key]] = StreamInfo(kind, size, lens=camera)
    return source, names


def _packets(
    path: Path,
    span: tuple[int, int],
    decompress: Callable[[bytes], bytes],
    source: Source,
    names: dict[int, str],
) -> Iterator[Packet]:
    def parse(batch: list[_Stored]) -> tuple[list[Packet], int | None]:
        """The packets up to any damaged one, and that one's position."""
        packets = []
        for position, key, body in batch:
            try:
                parser = _PARSERS[source.streams[names[key]].kind]
                packets.append((names[key], parser(_Fields(decompress(body), 4))))
            except FormatError as error:
                raise FormatError(f"{path}: {error}") from None
            except _DAMAGE:
                return _joined(packets), position
        return _joined(packets), None

    for packets, damaged_at in map_ahead(parse, _batches(path, span, source, names)):
        yield from packets
        if damaged_at is not None:
            size = path.stat().st_size
            source.cut_short = f"the packet at byte {damaged_at:,} of {size:,} is cut or damaged"
            return


def _batches(
    path: Path, span: tuple[int, int], source: Source, names: dict[int, str]
) -> Iterator[list[_Stored]]:
    """A packet that the file's end cuts off comes last, with no key."""
    start, stated_end = span
    # A recorder that was killed never wrote where its packets end.
    end = stated_end if stated_end >= 0 else path.stat().st_size
    batch: list[_Stored] = []
    with reading(path, start) as (file, update):
        while (position := file.tell()) < end:
            if batch and position - batch[0][0] > BLOCK_BYTES:
                yield batch
                batch = []
                update(position)
            try:
                (key,), body = struct.unpack("<i", file.read(4)), _read_sized(file)
            except _DAMAGE:
                batch.append((position, None, b""))
                break
            if key not in names:
                source.skip("other packets")
            elif source.wants(names[key]):
                batch.append((position, key, body))
    yield batch


def _joined(packets: list[tuple[str, Any]]) -> list[Packet]:
    """Each camera's events as one block, since packets are often small."""
    cameras: dict[str, list[Rows]] = {}
    others: list[Packet] = []
    for name, payload in packets:
        if getattr(payload, "dtype", None) is EVENT:
            cameras.setdefault(name, []).append(payload)
        else:
            others.append((name, payload))
    for name, blocks in cameras.items():
        events, done = Events.allocate(sum(map(len, blocks)), UNKNOWN_SIZE), 0
        for rows in blocks:
            _unpack(rows.view("<i8"), *events[done:].columns)
            done += len(rows)
        others.append((name, events))
    return others


def _read_sized(file: BinaryIO) -> bytes:
    (size,) = struct.unpack("<I", file.read(4))
    if size > min(maker.MAX_PACKET_BYTES, os.fstat(file.fileno()).st_size - file.tell()):
        raise ValueError("the block is longer than the file")
    return file.read(size)


def _from_lz4(body: bytes) -> bytes:
    """In pieces, because the library allocates the most that it is allowed to return."""
    stream, piece_bytes = lz4.frame.LZ4FrameDecompressor(), 4 * len(body) + (1 << 16)
    pieces = [stream.decompress(body, piece_bytes)]
    while not stream.eof:
        if not pieces[-1] or len(pieces) * piece_bytes > maker.MAX_PACKET_BYTES:
            raise ValueError("the packet is incomplete or too large")
        pieces.append(stream.decompress(b"", piece_bytes))
    return b"".join(pieces)


def _from_zstd(body: bytes) -> bytes:
    if zstandard.frame_content_size(body) > maker.MAX_PACKET_BYTES:
        raise ValueError("the packet is too large")
    return zstandard.decompress(body, maker.MAX_PACKET_BYTES)


@kernel
def _unpack(
    words: NDArray[np.int64],
    t: Times,
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
) -> None:
    for i in range(len(words) // 2):
        address = words[2 * i + 1]
        t[i], x[i], y[i], p[i] = words[2 * i], address, address >> 16, address >> 32 & 0xFF != 0


def _frame(packet: _Fields) -> Frame:
    pixel_format = packet.number(5, number_types.Int8Flags)
    if pixel_format not in _CHANNELS_BY_FRAME_FORMAT:
        raise FormatError(f"its frames have OpenCV type {pixel_format}; evdata reads 8-bit frames")
    channels = _CHANNELS_BY_FRAME_FORMAT[pixel_format]
    width, height = (packet.number(field, number_types.Int16Flags) for field in (6, 7))
    pixels = packet.array(10, "u1").reshape(height, width, channels)
    # Older files give the exposure's two ends; newer ones stamp its start and give its length.
    opened, closed = packet.number(3), packet.number(4)
    middle = (opened + closed) // 2 if closed else packet.number(0) + packet.number(11) // 2
    return Frame(middle, pixels[..., 0] if channels == 1 else pixels[..., 2::-1])


def _imu(packet: _Fields) -> Rows:
    samples = packet.tables(0)
    motion = [[s.number(axis, number_types.Float32Flags) for axis in range(2, 8)] for s in samples]
    times = [sample.number(0) for sample in samples]
    return maker.imu_rows(times, *np.hsplit(np.reshape(motion, (-1, 6)), 2))


def _triggers(packet: _Fields) -> Rows:
    pulses = packet.tables(0)
    return np.array(
        [(p.number(0), *TRIGGERS[p.number(1, number_types.Uint8Flags)]) for p in pulses], TRIGGER
    )


_DECOMPRESSORS: dict[int, Callable[[bytes], bytes]] = dict(
    enumerate([bytes, _from_lz4, _from_lz4, _from_zstd, _from_zstd])
)
_PARSERS: dict[Kind, Callable[[_Fields], Payload]] = {
    "events": lambda packet: packet.array(0, EVENT),
    "frames": _frame,
    "imu": _imu,
    "triggers": _triggers,
}
