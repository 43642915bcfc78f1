"""The layout that ROS 1 bags and MCAP share: chunks of records, with an index at the end."""

import zlib
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator, Set
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO, NamedTuple

from evdata.formats.bags.container import DAMAGE, MAX_BLOCK_BYTES, Bag, Message, Topic, unpack

_SPAN_BYTES = 1 << 20
_UNPACKERS = 2


class Span(NamedTuple):
    """A stretch of the file, and the channels that have messages in it."""

    start: int
    stop: int
    channels: set[int]


class Block(NamedTuple):
    """A chunk's records as stored, or one record that is in no chunk."""

    data: memoryview
    compression: str = ""
    size: int = 0
    crc: int = 0
    whole: bool = True


class ChunkedBag(Bag):
    """Without a usable index, as a killed recorder leaves it, one pass over the file makes one."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._size = path.stat().st_size
        self._channels: dict[int, Topic] = {}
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
        position = 0
        with self.path.open("rb") as file, ThreadPoolExecutor(_UNPACKERS) as pool:
            try:
                for position, whole, records in self._unpacked(file, wanted, pool):  # noqa: B007
                    for channel, arrival_ns, data in self._parse(records.result()):
                        if (topic := self._channels[channel]).name in wanted:
                            yield Message(topic, arrival_ns, data)
                    if not whole:
                        raise EOFError
            except DAMAGE:
                self._note_damage(position)

    def _unpacked(
        self, file: BinaryIO, wanted: Set[str], pool: ThreadPoolExecutor
    ) -> Iterator[tuple[int, bool, Future[memoryview]]]:
        """The blocks that hold wanted topics, with the next few being unpacked meanwhile."""
        ahead: deque[tuple[int, bool, Future[memoryview]]] = deque()
        for position in self._positions(file, wanted):
            records: Future[memoryview] = Future()
            try:
                block = self._read_block(file)
                if block.compression or block.crc:
                    records = pool.submit(_records, block)
                else:
                    records.set_result(block.data)
            except DAMAGE as error:
                records.set_exception(error)
                ahead.append((position, False, records))
                break
            ahead.append((position, block.whole, records))
            while ahead and (len(ahead) > _UNPACKERS or ahead[0][2].done()):
                yield ahead.popleft()
        yield from ahead

    def _positions(self, file: BinaryIO, wanted: Set[str]) -> Iterator[int]:
        for start, stop, channels in self._spans:
            if any(self._channels[channel].name in wanted for channel in channels):
                file.seek(start)
                while file.tell() < stop:
                    yield file.tell()

    def _rebuild_index(self, file: BinaryIO) -> list[Span]:
        spans: list[Span] = []
        position = 0
        try:
            position, stop = self._find_records(file)
            file.seek(position)
            while (position := file.tell()) < stop:
                block = self._read_block(file)
                if not spans or position - spans[-1].start > _SPAN_BYTES:
                    spans.append(Span(position, position, set()))
                spans[-1] = spans[-1]._replace(stop=file.tell())
                for channel, _, _ in self._parse(_records(block)):
                    self._channels[channel].count += 1
                    spans[-1].channels.add(channel)
                if not block.whole:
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


def _records(block: Block) -> memoryview:
    records = unpack(block.compression, block.data, block.size)
    if block.whole and block.compression and len(records) != block.size:
        raise ValueError("the chunk has the wrong size")
    if block.whole and block.crc and zlib.crc32(records) != block.crc:
        raise ValueError("the chunk fails its checksum")
    return records
