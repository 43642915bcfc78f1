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

from evdata.core import progress
from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.core.samples import IMU, TRIGGER, Frame, Kind, Rows
from evdata.formats.hints import Hints
from evdata.formats.source import UNKNOWN_SIZE, Packet, Payload, Source, StreamInfo

MAX_PACKET_BYTES = 1 << 28

_MAGIC_BYTES = 14
_STANDARD_GRAVITY = 9.80665
_EVENT = np.dtype({"names": list("txyp"), "formats": ["<i8", "<u2", "<u2", "u1"], "itemsize": 16})
_STREAMS: dict[str, tuple[str, Kind]] = {
    "EVTS": ("events", "events"),
    "FRME": ("rgb", "frames"),
    "IMUS": ("imu", "imu"),
    "TRIG": ("triggers", "triggers"),
}
_CHANNELS_BY_FRAME_FORMAT = {0: 1, 16: 3, 24: 4}

# DV's trigger types as (channel, value). Channels: 0 external edge, 1 signal generator, 2 frame
# readout, 3 exposure, 4 external pulse, 5 timestamp reset.
_TRIGGERS = [(5, 1), (0, 1), (0, 0), (4, 1), (1, 1), (1, 0), (2, 1), (2, 0), (3, 1), (3, 0)]

# What a damaged packet raises in the decompressors and the FlatBuffers accessors.
_DAMAGE = (struct.error, zstandard.ZstdError, RuntimeError, LookupError, TypeError, ValueError)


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
        file.seek(_MAGIC_BYTES)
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
        key: outputs[key] for key in sorted(outputs) if outputs[key]["typeIdentifier"] in _STREAMS
    }
    of_type = Counter(output["typeIdentifier"] for output in known.values())
    cameras = [
        re.sub(r"\W+", "-", out.get("source", "")).strip("-").lower() for out in known.values()
    ]
    maker = re.match("[a-z]+", cameras[0]) if cameras else None
    source, names = Source("AEDAT4", maker[0] if maker else "dv", {}), {}
    for (key, output), camera in zip(known.items(), cameras, strict=True):
        name, kind = _STREAMS[output["typeIdentifier"]]
        if of_type[output["typeIdentifier"]] > 1:
            name = f"{camera or key}.{name}"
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
    start, stated_end = span
    file_size = path.stat().st_size
    # A recorder that was killed never wrote where its packets end.
    end = stated_end if stated_end >= 0 else file_size
    with path.open("rb") as file, progress.listener.get().bar(path.name, end) as update:
        file.seek(start)
        while (position := file.tell()) < end:
            update(position)
            try:
                (key,) = struct.unpack("<i", file.read(4))
                body = _read_sized(file)
                if key not in names:
                    source.skipped["other packets"] = source.skipped.get("other packets", 0) + 1
                    continue
                payload = _PARSERS[source.streams[names[key]].kind](_Fields(decompress(body), 4))
            except FormatError as error:
                raise FormatError(f"{path}: {error}") from None
            except _DAMAGE:
                source.cut_short = (
                    f"the packet at byte {position:,} of {file_size:,} is cut or damaged"
                )
                return
            yield names[key], payload


def _read_sized(file: BinaryIO) -> bytes:
    (size,) = struct.unpack("<I", file.read(4))
    if size > min(MAX_PACKET_BYTES, os.fstat(file.fileno()).st_size - file.tell()):
        raise ValueError("the block is longer than the file")
    return file.read(size)


def _from_lz4(body: bytes) -> bytes:
    return lz4.frame.LZ4FrameDecompressor().decompress(body, MAX_PACKET_BYTES)


def _from_zstd(body: bytes) -> bytes:
    if zstandard.frame_content_size(body) > MAX_PACKET_BYTES:
        raise ValueError("the packet is too large")
    return zstandard.decompress(body, MAX_PACKET_BYTES)


def _events(packet: _Fields) -> Events:
    rows = packet.array(0, _EVENT)
    t, x, y = (rows[column].copy() for column in "txy")
    return Events.unchecked(t, x, y, (rows["p"] != 0).view(np.uint8), UNKNOWN_SIZE)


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
    in_g, in_degrees_per_s = np.hsplit(np.reshape(motion, (-1, 6)), 2)
    rows = np.empty(len(samples), IMU)
    rows["t"] = [sample.number(0) for sample in samples]
    rows["acceleration"] = in_g * _STANDARD_GRAVITY
    rows["angular_velocity"] = np.radians(in_degrees_per_s)
    return rows


def _triggers(packet: _Fields) -> Rows:
    pulses = packet.tables(0)
    return np.array(
        [(p.number(0), *_TRIGGERS[p.number(1, number_types.Uint8Flags)]) for p in pulses], TRIGGER
    )


_DECOMPRESSORS: dict[int, Callable[[bytes], bytes]] = dict(
    enumerate([bytes, _from_lz4, _from_lz4, _from_zstd, _from_zstd])
)
_PARSERS: dict[Kind, Callable[[_Fields], Payload]] = {
    "events": _events,
    "frames": _frame,
    "imu": _imu,
    "triggers": _triggers,
}
