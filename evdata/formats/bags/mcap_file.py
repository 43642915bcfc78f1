"""MCAP. A record is an opcode, a length and that many bytes."""

import struct
from collections.abc import Iterator
from functools import cached_property
from typing import BinaryIO

from evdata.formats.bags.chunked import Block, ChunkedBag, Span

_MAGIC = b"\x89MCAP0\r\n"
_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _CHUNK_INDEX, _STATISTICS = 3, 4, 5, 6, 8, 11
_RECORD = struct.Struct("<BQ")
_FOOTER = struct.Struct("<9xQ12x8s")
_MESSAGE_START = struct.Struct("<H4xQ8x")
_BY_CHANNEL = struct.Struct("<HQ")


class McapBag(ChunkedBag):
    @cached_property
    def _types(self) -> dict[int, str]:
        return {0: ""}

    def _read_index(self, file: BinaryIO) -> list[Span]:
        start, stop = self._summary(file)
        file.seek(start)
        spans, counts = [], {}
        for opcode, body in _split(self._read(file, stop - start)):
            if opcode == _CHUNK_INDEX:
                (position,) = struct.unpack_from("<16xQ", body)
                channels = {channel for channel, _ in _BY_CHANNEL.iter_unpack(_sized(body, 32))}
                spans.append(Span(position, position + 1, channels or set(self._channels)))
            elif opcode == _STATISTICS:
                counts = dict(_BY_CHANNEL.iter_unpack(_sized(body, 42)))
            else:
                self._define(opcode, body)
        if not (spans and counts):
            raise LookupError("every part of a summary is optional")
        for channel, count in counts.items():
            self._channels[channel].count += count
        return self._checked(spans)

    def _find_records(self, file: BinaryIO) -> tuple[int, int]:
        try:
            return len(_MAGIC), self._summary(file)[0]
        except EOFError:
            self.cut_short = "it has no footer, which the recorder writes last"
            return len(_MAGIC), self._size

    def _read_block(self, file: BinaryIO) -> Block:
        position, head = file.tell(), file.read(_RECORD.size)
        opcode, length = _RECORD.unpack(head)
        body = self._read(file, length)
        if opcode != _CHUNK:
            return Block(position, memoryview(head + body))
        size, crc = struct.unpack_from("<16xQI", body)
        compression = str(_sized(body, 28), "utf-8")
        start = 32 + len(compression) + 8
        (stored,) = struct.unpack_from("<Q", body, start - 8)
        data = body[start : start + stored]
        return Block(position, data, compression, size, crc, is_whole=len(data) == stored)

    def _parse(self, records: memoryview) -> Iterator[tuple[int, int, memoryview]]:
        for opcode, body in _split(records):
            if opcode == _MESSAGE:
                channel, arrival_ns = _MESSAGE_START.unpack_from(body)
                yield channel, arrival_ns, body[_MESSAGE_START.size :]
            else:
                self._define(opcode, body)

    def _define(self, opcode: int, body: memoryview) -> None:
        if opcode == _SCHEMA:
            self._types[struct.unpack_from("<H", body)[0]] = str(_sized(body, 2), "utf-8")
        elif opcode == _CHANNEL:
            channel, schema = struct.unpack_from("<HH", body)
            if channel not in self._channels:
                name = _sized(body, 4)
                serialisation = str(_sized(body, 8 + len(name)), "utf-8")
                topic = self._topic(str(name, "utf-8"), self._types[schema], serialisation)
                self._channels[channel] = topic

    def _summary(self, file: BinaryIO) -> tuple[int, int]:
        """Where it starts and stops. It may be empty."""
        stop = self._size - _FOOTER.size
        if stop < len(_MAGIC):
            raise EOFError
        file.seek(stop)
        start, magic = _FOOTER.unpack(file.read(_FOOTER.size))
        if magic != _MAGIC or start > stop:
            raise EOFError
        return start or stop, stop


def _split(records: memoryview) -> Iterator[tuple[int, memoryview]]:
    position = 0
    while position < len(records):
        opcode, length = _RECORD.unpack_from(records, position)
        position += _RECORD.size + length
        if position > len(records) or not opcode:
            raise EOFError
        yield opcode, records[position - length : position]


def _sized(body: memoryview, position: int) -> memoryview:
    (length,) = struct.unpack_from("<I", body, position)
    if position + 4 + length > len(body):
        raise EOFError
    return body[position + 4 : position + 4 + length]
