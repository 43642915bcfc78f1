"""Binary files, a block at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from evdata.core import progress
from evdata.core.jit import kernel
from evdata.core.samples import Times
from evdata.formats.source import Source

BLOCK_BYTES = 1 << 20


@contextmanager
def reading(path: Path, start: int) -> Iterator[tuple[BufferedReader, Callable[[float], None]]]:
    """The file from `start` on, and a function that shows a position as progress."""
    bar = progress.listener.get().bar(path.name, path.stat().st_size)
    with path.open("rb") as file, bar as update:
        file.seek(start)
        yield file, update


def read_records(
    path: Path, start: int, dtype: DTypeLike, source: Source, block_bytes: int = BLOCK_BYTES
) -> Iterator[NDArray[Any]]:
    """The records from `start` on. A last one that is incomplete marks the source as partial."""
    record_bytes = np.dtype(dtype).itemsize
    count, leftover = divmod(max(path.stat().st_size - start, 0), record_bytes)
    step = max(block_bytes // record_bytes, 1)
    with reading(path, start) as (file, update):
        for first in range(0, count, step):
            update(file.tell())
            records = np.empty(min(step, count - first), dtype)
            yield records[: file.readinto(records.view(np.uint8).data) // record_bytes]
    if leftover:
        source.cut_short = "it ends in the middle of a record"


class Unwrapper:
    """Extends a 32-bit clock to 64 bits, block after block."""

    def __init__(self, offset_us: int = 0) -> None:
        """`offset_us` is a whole number of wraps."""
        self._offset_us = offset_us
        self._latest: int | None = None

    def __call__(self, stamps: NDArray[np.uint32]) -> Times:
        if not len(stamps):
            return np.empty(0, np.int64)
        latest = self._offset_us + int(stamps[0]) if self._latest is None else self._latest
        t = _unwrapped(stamps, latest)
        self._latest = int(t[-1])
        return t


@kernel
def _unwrapped(stamps: NDArray[np.uint32], latest: int) -> Times:
    """Each step is the shorter way round the clock, so a late event is no wrap."""
    t, previous = np.empty(len(stamps), np.int64), np.uint32(latest)
    for i in range(len(stamps)):
        latest += np.int32(stamps[i] - previous).item()
        t[i], previous = latest, stamps[i]
    return t
