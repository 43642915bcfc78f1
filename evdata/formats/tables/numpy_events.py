"""Events in NumPy's npy and npz: one table of four columns, or an array for each.

Arrays are read as streams, and never unpickled.
"""

import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from evdata.core import progress
from evdata.core.errors import FormatError, one_line
from evdata.core.model import Size
from evdata.formats.hints import Hints
from evdata.formats.source import Source, StreamInfo
from evdata.formats.tables.columns import events_from_columns, find_columns

_BLOCK_ROWS = 1 << 18
_MAX_ROW_BYTES, _MAX_ARRAYS = 256, 1000
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, NotImplementedError, RuntimeError),
    *(ValueError, TypeError, SyntaxError, tokenize.TokenError),
)

_Columns = list[NDArray[Any]]


class _Array:
    """An array in a file, as `width` columns of `rows` values."""

    def __init__(self, open_file: Callable[[], IO[bytes]]) -> None:
        self._open = open_file
        with open_file() as file:
            is_first = npy.read_magic(file) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
            self.shape, is_fortran, self.dtype = read_header(file)
            self._start = file.tell()
        self.rows = max(self.shape, default=1)
        self.width = min(self.shape) if len(self.shape) == 2 else 1
        self._is_planar = self.width > 1 and is_fortran == (self.shape[0] == self.rows)
        self.is_readable = (
            len(self.shape) <= 2
            and not self.dtype.hasobject
            and self.width > 0
            and 0 < self.width * self.dtype.itemsize <= _MAX_ROW_BYTES
        )

    def blocks(self) -> Iterator[_Columns]:
        if self._is_planar:
            planes = [self._values(i * self.rows, 1) for i in range(self.width)]
            return map(list, zip(*planes, strict=False))
        blocks = self._values(0, self.width)
        if self.dtype.names:
            return ([block[name] for name in block.dtype.names or ()] for block in blocks)
        return (list(block.reshape(-1, self.width).T) for block in blocks)

    def _values(self, skipped: int, per_row: int) -> Iterator[NDArray[Any]]:
        row_bytes = per_row * self.dtype.itemsize
        with self._open() as file:
            file.seek(self._start + skipped * self.dtype.itemsize)
            for first in range(0, self.rows, _BLOCK_ROWS):
                data = file.read(min(_BLOCK_ROWS, self.rows - first) * row_bytes)
                if len(data) < row_bytes:
                    return
                yield np.frombuffer(data, self.dtype, len(data) // row_bytes * per_row)


def open_numpy(path: Path, hints: Hints) -> Source:
    with _refusing_damage(path):
        arrays = _arrays(path)
        names, chosen = _event_arrays(path, arrays)
        size = hints.size or _stated_size(arrays)
    source = Source("NumPy", "dvs", {"events": StreamInfo("events", size)})

    def blocks() -> Iterator[_Columns]:
        done, total = 0, chosen[0].rows
        pieces = zip(*(array.blocks() for array in chosen), strict=False)
        with _refusing_damage(path):
            for piece in progress.track(pieces, path.name, -(-total // _BLOCK_ROWS)):
                columns = [column for columns in piece for column in columns]
                done += (rows := min(map(len, columns)))
                yield [column[:rows] for column in columns]
        if done < total:
            source.cut_short = f"it ends after {done:,} of {total:,} events"

    events = events_from_columns(path, blocks(), names, hints.time_unit)
    source.packets = (("events", block) for block in events)
    return source


def _arrays(path: Path) -> dict[str, _Array]:
    with path.open("rb") as file:
        if file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX:
            return {"events": _Array(lambda: path.open("rb"))}

    def member(name: str) -> IO[bytes]:
        with zipfile.ZipFile(path) as archive:
            return archive.open(name)

    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
    if len(names) > _MAX_ARRAYS:
        raise FormatError(f"{path} holds over {_MAX_ARRAYS:,} arrays; save the events alone")
    return {name.removesuffix(".npy").lower(): _Array(partial(member, name)) for name in names}


def _event_arrays(path: Path, arrays: dict[str, _Array]) -> tuple[list[str], list[_Array]]:
    """The columns' names where they have any, and the arrays that hold them."""
    readable = {name: array for name, array in arrays.items() if array.is_readable}
    flat = [
        (column, array)
        for name, array in readable.items()
        for column in (("x", "y") if name == "xy" else (name,))
        if array.width == 1 + (name == "xy") and not array.dtype.names
    ]
    if found := find_columns([name for name, _ in flat]):
        names, chosen = zip(*(flat[i] for i in found[0]), strict=True)
        if len({array.rows for array in chosen}) > 1:
            raise FormatError(f"{path}: {', '.join(names)} differ in length")
        return list(names), list(dict.fromkeys(chosen))
    tables = [
        array
        for array in readable.values()
        if (
            find_columns(array.dtype.names) and array.width == 1
            if array.dtype.names
            else array.width == 4 and array.rows > 4
        )
    ]
    if len(tables) != 1:
        held = ", ".join(f"{name} {a.dtype.names or a.shape}" for name, a in arrays.items())
        raise FormatError(
            f"{path} holds {held[:200] or 'no arrays'}; events are one table of four columns, or "
            "arrays named t, x, y and p"
        )
    return list(tables[0].dtype.names or ()), tables


def _stated_size(arrays: dict[str, _Array]) -> Size | None:
    sides = [arrays.get(name) for name in ("width", "height")]
    if not all(side and side.is_readable and side.rows == 1 for side in sides):
        return None
    width, height = (int(next(side.blocks(), [[0]])[0][0]) for side in sides if side)
    return width, height


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except FormatError:
        raise
    except _DAMAGE as error:
        raise FormatError(
            f"{path} is a damaged npy or npz file ({one_line(error)[:200]})"
        ) from None
