"""The layout that ROS 1 bags and MCAP share: chunks of records, with an index at the end."""

import zlib
from abc import abstractmethod
from collections.abc import Iterator, Set
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

from evdata.core.threads import map_ahead
from evdata.formats.bags.container import DAMAGE, MAX_BLOCK_BYTES, Bag, Message, Topic, unpack

_SPAN_BYTES = 1 << 20
_KEPT_SPANS, _KEPT_SPAN_BYTES = 8, 1 << 23


class Span(NamedTuple):
    """The blocks that start in a stretch of the file, and the channels of their messages."""

    start: int
    stop: int
    channels: set[int]


class Block(NamedTuple):
    """A chunk's records as stored, or one record that is in no chunk."""

    position: int
    data: memoryview
    compression: str = ""
    size: int = 0
    crc: int = 0
    is_whole: bool = True


class ChunkedBag(Bag):
    """Without a usable index, as a killed recorder leaves it, one pass over the file makes one."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._size = path.stat().st_size
        self._channels: dict[int, Topic] = {}
        self._kept: dict[int, list[Block]] = {}
        with path.open("rb") as file:
            try:
                self._spans = self._read_index(file)
            except DAMAGE:
                self.topics.clear()
                self._channels.clear()
                self._spans = self._rebuild_index(file)

    @abstractmethod
    def _read_index(self, file: BinaryIO) -> list[Span]:
        """Also lists the channels and counts their messages."""

    @abstractmethod
    def _find_records(self, file: BinaryIO) -> tuple[int, int]:
        """Where records start and stop. Notes it if the file was never closed."""

    @abstractmethod
    def _read_block(self, file: BinaryIO) -> Block: ...

    @abstractmethod
    def _parse(self, records: memoryview) -> Iterator[tuple[int, int, memoryview]]:
        """The channel, arrival time and data of each message. Also takes note of new channels."""

    def messages(self, wanted: Set[str]) -> Iterator[Message]:
        spans = (
            span
            for span in self._spans
            if any(self._channels[channel].name in wanted for channel in span.channels)
        )
        position = 0
        try:
            for block in chain.from_iterable(map_ahead(self._blocks, spans)):
                position = block.position
                for channel, arrival_ns, data in self._parse(block.data):
                    if (topic := self._channels[channel]).name in wanted:
                        yield Message(topic, arrival_ns, data)
                if not block.is_whole:
                    raise EOFError
        except DAMAGE:
            self._note_damage(position)
        self._kept.clear()

    def _blocks(self, span: Span) -> list[Block]:
        """The first are kept, since a look at each topic's first messages precedes the reading."""
        blocks = self._kept.get(span.start) or self._read_span(span)
        if len(self._kept) < _KEPT_SPANS and sum(len(b.data) for b in blocks) < _KEPT_SPAN_BYTES:
            self._kept[span.start] = blocks
        return blocks

    def _read_span(self, span: Span) -> list[Block]:
        blocks = []
        with self.path.open("rb") as file:
            file.seek(span.start)
            while (position := file.tell()) < span.stop:
                try:
                    blocks.append(_unpacked(self._read_block(file)))
                except DAMAGE:
                    return [*blocks, Block(position, memoryview(b""), is_whole=False)]
        return blocks

    def _rebuild_index(self, file: BinaryIO) -> list[Span]:
        spans: list[Span] = []
        position = 0
        try:
            position, stop = self._find_records(file)
            file.seek(position)
            while (position := file.tell()) < stop:
                block = self._read_block(file)
                if not spans or block.compression or position - spans[-1].start > _SPAN_BYTES:
                    spans.append(Span(position, position, set()))
                spans[-1], block = spans[-1]._replace(stop=file.tell()), _unpacked(block)
                for channel, _, _ in self._parse(block.data):
                    self._channels[channel].count += 1
                    spans[-1].channels.add(channel)
                if not block.is_whole:
                    raise EOFError
        except DAMAGE:
            self._note_damage(position)
        return spans

    def _read(self, file: BinaryIO, count: int) -> memoryview:
        """Fewer bytes where the file ends first."""
        count = min(count, self._size - file.tell())
        if not 0 <= count <= MAX_BLOCK_BYTES:
            raise ValueError("the block is too large")
        return memoryview(file.read(count))

    def _checked(self, spans: list[Span]) -> list[Span]:
        """An index's spans in file order, if they can be true."""
        spans, reached = sorted(spans, key=lambda span: span.start), 0
        for start, stop, channels in spans:
            if not (reached <= start < stop <= self._size and channels <= self._channels.keys()):
                raise ValueError("the index does not fit the file")
            reached = stop
        return spans

    def _note_damage(self, position: int) -> None:
        self.cut_short = f"the chunk at byte {position:,} of {self._size:,} is cut or damaged"


def _unpacked(block: Block) -> Block:
    records = unpack(block.compression, block.data, block.size)
    if block.is_whole and block.compression and len(records) != block.size:
        raise ValueError("the chunk has the wrong size")
    if block.is_whole and block.crc and zlib.crc32(records) != block.crc:
        raise ValueError("the chunk fails its checksum")
    return block._replace(data=records)
