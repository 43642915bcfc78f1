"""What the bag formats have in common: topics, and timed messages on them."""

import bz2
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterator, Set
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import lz4.frame
import zstandard

MAX_BLOCK_BYTES = 1 << 29
"""For a chunk or a message, packed or not. Recorders write chunks of about 1 MB."""

DAMAGE = (struct.error, zstandard.ZstdError, EOFError, LookupError, RuntimeError, ValueError)
"""What parsing and unpacking raise on bytes that are not what they should be."""


@dataclass(eq=False)
class Topic:
    name: str
    type: str
    """As `package/Type`, the way ROS 1 writes it."""
    serialisation: str
    count: int = 0


class Message(NamedTuple):
    topic: Topic
    arrival_ns: int
    """When the recorder received it."""
    data: memoryview
    stamp_ns: int | None = None
    """Stands in for the header's stamp, where the bag keeps the true one elsewhere."""
    depth_scale: float | None = None


class Bag(ABC):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.topics: dict[str, Topic] = {}
        self.cut_short: str | None = None

    @abstractmethod
    def messages(self, wanted: Set[str]) -> Iterator[Message]:
        """In recorded order, up to any damage. `wanted` may shrink on the way, to skip ahead."""

    def first_messages(self, names: Set[str], count: int) -> dict[str, list[Message]]:
        heads: dict[str, list[Message]] = {name: [] for name in names}
        wanted = set(names)
        if not wanted:
            return {}
        for message in self.messages(wanted):
            head = heads[message.topic.name]
            # A copy, so that a small message does not keep its whole chunk in memory.
            head.append(message._replace(data=memoryview(bytes(message.data))))
            if len(head) >= min(count, self.topics[message.topic.name].count):
                wanted.remove(message.topic.name)
                if not wanted:
                    break
        return {name: heads[name] for name in sorted(heads) if heads[name]}

    def _topic(self, name: str, type_name: str, serialisation: str) -> Topic:
        """Each publisher has a connection of its own, and a topic gathers them."""
        new = Topic(name, type_name.replace("/msg/", "/"), serialisation)
        if self.topics.setdefault(name, new).type != new.type:
            new.name = f"{name}/{new.type}"
        return self.topics.setdefault(new.name, new)


def unpack(compression: str, data: memoryview, size: int = MAX_BLOCK_BYTES) -> memoryview:
    """Up to `size` bytes. Data that ends early gives what it can."""
    if size > MAX_BLOCK_BYTES:
        raise ValueError("the block is too large")
    match compression:
        case "" | "none":
            return data
        case "lz4":
            return memoryview(lz4.frame.LZ4FrameDecompressor().decompress(data, size))
        case "zstd":
            return memoryview(zstandard.ZstdDecompressor().stream_reader(data).read(size))
        case "bz2":
            try:
                return memoryview(bz2.BZ2Decompressor().decompress(data, size))
            except OSError as error:
                raise ValueError("the block is not bzip2") from error
    raise ValueError("the compression is unknown")
