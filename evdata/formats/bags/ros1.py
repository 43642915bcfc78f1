"""The ROS 1 bag format, version 2.0. A record is a header of `name=value` fields, then data."""

import struct
from collections.abc import Iterator
from typing import BinaryIO

from evdata.formats.bags.chunked import Block, ChunkedBag, Span
from evdata.formats.bags.container import MAX_BLOCK_BYTES

MAGIC = b"#ROSBAG V2.0\n"

_MESSAGE, _CHUNK, _CHUNK_INFO, _CONNECTION = b"\x02", b"\x05", b"\x06", b"\x07"
_U32, _U64, _PAIR = struct.Struct("<I"), struct.Struct("<Q"), struct.Struct("<II")


class Ros1Bag(ChunkedBag):
    def _read_index(self, file: BinaryIO) -> list[Span]:
        header = self._bag_header(file)
        (start,) = _U64.unpack(header[b"index_pos"])
        if not file.tell() <= start <= self._size:
            raise EOFError
        file.seek(start)
        spans = []
        for fields, data in _split(self._read(file, self._size - start)):
            if fields[b"op"] == _CONNECTION:
                self._connect(fields, data)
            elif fields[b"op"] == _CHUNK_INFO:
                (position,) = _U64.unpack(fields[b"chunk_pos"])
                counts = dict(_PAIR.iter_unpack(data))
                spans.append(Span(position, position + 1, set(counts)))
                for channel, count in counts.items():
                    self._channels[channel].count += count
        if (len(spans),) != _U32.unpack(header[b"chunk_count"]):
            raise EOFError
        return self._checked(spans)

    def _find_records(self, file: BinaryIO) -> tuple[int, int]:
        self.cut_short = "it has no whole index, which the recorder writes last"
        self._bag_header(file)
        return file.tell(), self._size

    def _read_block(self, file: BinaryIO) -> Block:
        start = file.tell()
        fields, length = self._read_header(file)
        if fields[b"op"] != _CHUNK:
            length += file.tell() - start
            file.seek(start)
            return Block(start, self._read(file, length))
        compression = "" if fields[b"compression"] == b"none" else fields[b"compression"].decode()
        if compression and not length:
            # A chunk's lengths are filled in when it is closed.
            rest = self._read(file, self._size)
            return Block(start, rest, compression, MAX_BLOCK_BYTES, is_whole=False)
        data, (size,) = self._read(file, length), _U32.unpack(fields[b"size"])
        return Block(start, data, compression, size, is_whole=len(data) == length)

    def _parse(self, records: memoryview) -> Iterator[tuple[int, int, memoryview]]:
        for fields, data in _split(records):
            if fields[b"op"] == _MESSAGE:
                seconds, nanoseconds = _PAIR.unpack(fields[b"time"])
                yield _U32.unpack(fields[b"conn"])[0], seconds * 10**9 + nanoseconds, data
            elif fields[b"op"] == _CONNECTION:
                self._connect(fields, data)

    def _connect(self, fields: dict[bytes, bytes], data: memoryview) -> None:
        name, type_name = fields[b"topic"].decode(), _fields(bytes(data))[b"type"].decode()
        if (channel := _U32.unpack(fields[b"conn"])[0]) not in self._channels:
            self._channels[channel] = self._topic(name, type_name, "ros1")

    def _bag_header(self, file: BinaryIO) -> dict[bytes, bytes]:
        file.seek(len(MAGIC))
        fields, padding = self._read_header(file)
        file.seek(padding, 1)
        return fields

    def _read_header(self, file: BinaryIO) -> tuple[dict[bytes, bytes], int]:
        """A record's fields, and the length of the data that comes next."""
        fields = _fields(bytes(self._read(file, *_U32.unpack(file.read(4)))))
        return fields, _U32.unpack(file.read(4))[0]


def _split(records: memoryview) -> Iterator[tuple[dict[bytes, bytes], memoryview]]:
    position = 0
    while position < len(records):
        header_end = position + 4 + _U32.unpack_from(records, position)[0]
        end = header_end + 4 + _U32.unpack_from(records, header_end)[0]
        if end > len(records):
            raise EOFError
        yield _fields(bytes(records[position + 4 : header_end])), records[header_end + 4 : end]
        position = end


def _fields(header: bytes) -> dict[bytes, bytes]:
    fields, position = {}, 0
    while position < len(header):
        end = position + 4 + _U32.unpack_from(header, position)[0]
        name, value = header[position + 4 : end].split(b"=", 1)
        fields[name], position = value, end
    return fields
