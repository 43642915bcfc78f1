"""Reads a message's fields in order, from ROS 1's serialisation or ROS 2's CDR."""

import struct
from typing import Any

from evdata.core.errors import FormatError, one_line
from evdata.formats.bags.container import Message, unpack

_ZSTD, _LITTLE_ENDIAN_CDR = b"\x28\xb5\x2f\xfd", b"\x00\x01"
_U32 = struct.Struct("<I")


class UnsupportedError(ValueError):
    """A message is sound, but of a form that evdata does not read."""


def why_unread(error: Exception) -> str:
    return one_line(error) if isinstance(error, UnsupportedError | FormatError) else "it is damaged"


class Fields:
    """Bytes after the last field are ignored: CDR pads, and RealSense adds a field to images."""

    __slots__ = ("_data", "_message", "_position", "is_cdr")

    def __init__(self, message: Message) -> None:
        data, self._message, self._position = message.data, message, 0
        self.is_cdr = message.topic.serialisation == "cdr"
        if self.is_cdr:
            if data[:4] == _ZSTD:  # rosbag2's compression by message
                data = unpack("zstd", data)
            if data[:2] != _LITTLE_ENDIAN_CDR:
                raise UnsupportedError("it is not little-endian CDR")
            data = data[4:]
        elif message.topic.serialisation != "ros1":
            raise UnsupportedError(f"it is serialised as {message.topic.serialisation[:20]!r}")
        self._data = data

    @property
    def remaining(self) -> int:
        return len(self._data) - self._position

    def numbers(self, code: str, count: int) -> tuple[Any, ...]:
        """`count` numbers of the type that `struct` calls `code`."""
        size = struct.calcsize(code)
        if self.is_cdr and count:
            self._position += -self._position % size
        return struct.unpack(f"<{count}{code}", self.take(count * size))

    def count(self) -> int:
        if self.is_cdr:
            self._position += -self._position % 4
        self._position += 4
        return _U32.unpack_from(self._data, self._position - 4)[0]

    def take(self, length: int) -> memoryview:
        self._position += length
        if self._position > len(self._data):
            raise EOFError
        return self._data[self._position - length : self._position]

    def blob(self) -> memoryview:
        return self.take(self.count())

    def text(self) -> str:
        return str(self.blob(), "utf-8", "replace").rstrip("\0")

    def header(self) -> tuple[int, str]:
        """The stamp in nanoseconds, and the frame id."""
        if not self.is_cdr:
            self.take(4)
        stamp_ns = self.count() * 10**9 + self.count()
        stated = self._message.stamp_ns
        return stamp_ns if stated is None else stated, self.text()
