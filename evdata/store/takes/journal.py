"""The log of an open take: a line for each thing that is safe to read after a crash."""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from evdata.core.model import Model
from evdata.store.records import Part, Stream
from evdata.store.takes.records import BadInterval, Take

JOURNAL, RESERVE = "journal", "reserve"


class Header(Model):
    take: Take
    streams: dict[str, Stream]
    """With no parts yet."""


class Chunks(Model):
    dtype: str
    shape: tuple[int, ...]
    planar: bool
    lengths: list[int]


class Segment(Model):
    """The chunks that were just appended to the arrays of an unsealed part."""

    stream: str
    part: str
    arrays: dict[str, Chunks]
    count: int
    t: list[int]
    """Each chunk's first time."""
    t_last: int


class Sealed(Model):
    stream: str
    part: Part


class Loose(Model):
    """Samples that fill no chunk yet, from the stream's sample number `start` on."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    stream: str
    start: int
    count: int
    rows: bytes
    """One zstd frame."""


class HostTime(Model):
    device: str
    own_us: int
    host_us: int


_ENTRIES: dict[bytes, type[Model]] = {
    model.__name__.encode(): model
    for model in (Header, Segment, Sealed, Loose, HostTime, BadInterval)
}


class Journal:
    """Locked for as long as it is open, which tells a running take from an abandoned one."""

    def __init__(self, path: Path) -> None:
        """Raises `BlockingIOError` if it is open elsewhere."""
        self.path, self._file = path, path.open("ab", buffering=0)
        self._turn, self._failure = threading.Lock(), list[OSError]()
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            self.close()
            raise

    def append(self, entry: Model) -> None:
        line = f"{type(entry).__name__} {entry.model_dump_json()}\n".encode()
        with self._turn:
            if self._failure:  # a line after a missing one would mislead
                raise self._failure[0]
            try:
                while line:
                    line = line[self._file.write(line) :]
            except OSError as error:
                self._failure.append(error)
                raise

    def entries(self) -> Iterator[Any]:
        """Up to the first line that a crash has torn."""
        with self.path.open("rb") as file:
            for line in file:
                name, _, fields = line.partition(b" ")
                try:
                    entry = _ENTRIES[name].model_validate_json(fields)
                except (KeyError, ValueError):
                    return
                yield entry

    def close(self) -> None:
        self._file.close()


@contextmanager
def one_at_a_time(root: Path) -> Iterator[None]:
    """Held while a take of this dataset is begun or sealed."""
    folder = os.open(root, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)
