"""iniVation AEDAT4: a header that lists the streams, and then their compressed packets."""

import os
import re
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree import ElementTree

import lz4.frame
import zstandard
from flatbuffers import number_types

from evdata.core.errors import FormatError
from evdata.core.samples import Kind
from evdata.core.threads import map_ahead
from evdata.formats.blocks import BLOCK_BYTES, reading
from evdata.formats.hints import Hints
from evdata.formats.inivation import common
from evdata.formats.inivation.aedat4_payloads import PARSERS, Fields, joined
from evdata.formats.source import Packet, Source, StreamInfo

MAGIC = b"#!AER-DAT4.0\r\n"
STREAMS: dict[str, tuple[str, Kind]] = {
    "EVTS": ("events", "events"),
    "FRME": ("rgb", "frames"),
    "IMUS": ("imu", "imu"),
    "TRIG": ("triggers", "triggers"),
}
# What a damaged packet raises in the decompressors and the FlatBuffers accessors.
_DAMAGE = (struct.error, zstandard.ZstdError, RuntimeError, LookupError, TypeError, ValueError)


_Stored = tuple[int, Any, bytes]
"""A packet's position, its stream's key and its compressed body."""


def open_aedat4(path: Path, hints: Hints) -> Source:
    with path.open("rb") as file:
        file.seek(len(MAGIC))
        try:
            header = Fields(_read_sized(file), 0)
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
                parser = PARSERS[source.streams[names[key]].kind]
                packets.append((names[key], parser(Fields(decompress(body), 4))))
            except FormatError as error:
                raise FormatError(f"{path}: {error}") from None
            except _DAMAGE:
                return joined(packets), position
        return joined(packets), None

    for packets, damaged_at in map_ahead(parse, _batches(path, span, source, names)):
        yield from packets
        if damaged_at is not None:
            source.cut_short = common.damage_at(damaged_at, path)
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


def _read_sized(file: BinaryIO) -> bytes:
    (size,) = struct.unpack("<I", file.read(4))
    if size > min(common.MAX_PACKET_BYTES, os.fstat(file.fileno()).st_size - file.tell()):
        raise ValueError("the block is longer than the file")
    return file.read(size)


def _from_lz4(body: bytes) -> bytes:
    """In pieces, because the library allocates the most that it is allowed to return."""
    stream, piece_bytes = lz4.frame.LZ4FrameDecompressor(), 4 * len(body) + (1 << 16)
    pieces = [stream.decompress(body, piece_bytes)]
    while not stream.eof:
        if not pieces[-1] or len(pieces) * piece_bytes > common.MAX_PACKET_BYTES:
            raise ValueError("the packet is incomplete or too large")
        pieces.append(stream.decompress(b"", piece_bytes))
    return b"".join(pieces)


def _from_zstd(body: bytes) -> bytes:
    if zstandard.frame_content_size(body) > common.MAX_PACKET_BYTES:
        raise ValueError("the packet is too large")
    return zstandard.decompress(body, common.MAX_PACKET_BYTES)


_DECOMPRESSORS: dict[int, Callable[[bytes], bytes]] = {
    0: bytes,
    **dict.fromkeys((1, 2), _from_lz4),
    **dict.fromkeys((3, 4), _from_zstd),
}
