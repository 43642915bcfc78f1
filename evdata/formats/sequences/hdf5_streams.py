"""Streams of events, frames and rows from HDF5 datasets, a block at a time."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, cast

import h5py
import numpy as np
from numpy.typing import NDArray

from evdata.core import progress
from evdata.core.errors import FormatError
from evdata.core.samples import Frame, Kind, Rows, Times
from evdata.core.threads import map_ahead
from evdata.formats.hdf5_file import DAMAGE, is_cut, opened, reading
from evdata.formats.hints import TimeUnit
from evdata.formats.sequences.hdf5_array import Array
from evdata.formats.sequences.streams import add_stream, as_rows
from evdata.formats.source import Source, StreamInfo
from evdata.formats.tables.columns import ArrayNumbers, events_from_columns
from evdata.formats.time_units import DECIMALS_TO_US

_BLOCK_EVENTS = 1 << 19
_BLOCK_ROWS = 1 << 16
_SALVAGE_STEPS = 256
MAX_FRAMES = 1 << 24

Block = list[NDArray[Any]]
Convert = Callable[[NDArray[Any]], NDArray[Any]]


class Reader:
    """Adds one file's datasets to a source. Each stream opens the file again while it is read."""

    def __init__(self, source: Source, path: Path) -> None:
        self._source, self._path = source, path

    def add_events(
        self,
        name: str,
        info: StreamInfo,
        datasets: Sequence[h5py.Dataset],
        columns: Sequence[str],
        unit: TimeUnit | None,
        split: Callable[[Block], Block] = list,
    ) -> None:
        """`split` makes the named columns of the datasets' rows, on the threads that read them."""
        blocks = self._blocks(name, _names(datasets), _BLOCK_EVENTS, split)
        add_stream(self._source, name, info, events_from_columns(self._path, blocks, columns, unit))

    def add_frames(
        self, name: str, info: StreamInfo, images: h5py.Dataset, times: Times, convert: Convert
    ) -> None:
        """Of frames that share a time, the first is kept."""
        is_depth, shape, (key,) = info.kind == "depth", images.shape, _names([images])
        if (
            not (len(shape) == 3 or shape[3:] == (1,) or (shape[3:] == (3,) and not is_depth))
            or 0 in shape[1:]
            or images.dtype.kind not in "iuf"
        ):
            raise FormatError(f"{self._path}: {images.name} is {images.dtype} {shape}, not images")
        if len(times) != shape[0] and not is_cut(images):
            raise FormatError(
                f"{self._path}: {images.name} has {shape[0]:,} frames and {len(times):,} times"
            )
        info.size = shape[2], shape[1]

        def converted(block: Block) -> Block:
            pixels = convert(block[0][..., 0] if shape[3:] == (1,) else block[0])
            if pixels.dtype != (np.uint16 if is_depth else np.uint8):
                raise FormatError(f"{self._path}: {key} is {pixels.dtype}, not 8-bit images")
            return [np.ascontiguousarray(pixels)]

        def frames() -> Iterator[Frame]:
            blocks, latest = self._blocks(name, [key], 1, converted), None
            for t, pixels in zip(times.tolist(), (p for b in blocks for p in b[0]), strict=False):
                if t == latest:
                    self._source.skip(f"frames of {name} that repeat a time")
                else:
                    yield Frame(latest := t, pixels)

        add_stream(self._source, name, info, frames())

    def add_rows(
        self,
        name: str,
        kind: Kind,
        datasets: Sequence[h5py.Dataset],
        unit: TimeUnit,
        values: Callable[..., NDArray[Any]],
    ) -> None:
        """From times and other datasets, which `values` puts side by side. NaN marks a lost one."""

        keys = _names(datasets)

        def rows() -> Iterator[Rows]:
            for t, *others in self._blocks(name, keys, _BLOCK_ROWS):
                with reading(self._path):
                    found = values(*others)
                    kept = np.isfinite(found).all(-1) & np.isfinite(t)
                    self._source.skip(f"empty samples of {name}", int((~kept).sum()))
                    block = as_rows(kind, self.in_microseconds(t[kept], unit), found[kept])
                yield block

        add_stream(self._source, name, StreamInfo(kind), rows())

    def times(self, dataset: h5py.Dataset, unit: TimeUnit) -> Times:
        return self.in_microseconds(self.whole(dataset), unit)

    def whole(self, dataset: h5py.Dataset) -> NDArray[Any]:
        """A dataset that has a row for each frame."""
        if len(dataset) > MAX_FRAMES:
            raise FormatError(f"{self._path}: {dataset.name} is of over {MAX_FRAMES:,} frames")
        blocks = [block[0] for block in self._blocks("times", _names([dataset]), _BLOCK_ROWS)]
        return np.concatenate([np.empty((0, *dataset.shape[1:]), dataset.dtype), *blocks])

    def in_microseconds(self, times: NDArray[Any], unit: TimeUnit) -> Times:
        if times.ndim != 1 or times.dtype.kind not in "iuf" or not np.isfinite(times).all():
            raise FormatError(f"{self._path} has times that are not numbers; copy it again")
        with np.errstate(all="ignore"):
            return ArrayNumbers(times).rounded(DECIMALS_TO_US[unit]).astype(np.int64)

    def _blocks(
        self,
        title: str,
        keys: Sequence[str],
        rows: int,
        finish: Callable[[Block], Block] = list,
    ) -> Iterator[Block]:
        """The same rows of each dataset, as far as all were written and the file reaches."""
        with opened(self._path) as file:
            arrays = [Array(file[key]) for key in keys]
            count, chunk = self._count(arrays), max(array.chunk_rows for array in arrays)
            step, done = max(rows // chunk, 1) * chunk, 0

            def read(start: int) -> Block:
                return finish([array.read(start, min(start + step, count)) for array in arrays])

            starts = range(0, count, step)
            try:
                # The threads must be done before the file closes.
                with closing(cast(Generator[Block, None, None], map_ahead(read, starts))) as blocks:
                    for block in progress.track(blocks, title, len(starts)):
                        done += step
                        yield block
            except OSError:
                if not is_cut(file):
                    raise
                step = max(step // _SALVAGE_STEPS, min(array.chunk_rows for array in arrays))
                yield from _until_error(map(read, range(done, count, step)))
            if is_cut(file):
                self._source.cut_short = f"{self._path.name} ends too early"

    def _count(self, arrays: list[Array]) -> int:
        """A writer that is stopped leaves chunks unwritten, or some columns a block longer."""
        count, longest = min(a.written_rows for a in arrays), max(a.shape[0] for a in arrays)
        lengths = {array.shape[0] for array in arrays}
        if len(lengths) > 1 and any(array.chunk_rows == 1 for array in arrays):
            raise FormatError(
                f"{self._path}: {', '.join(a.name for a in arrays)} differ in length, from "
                f"{min(lengths):,} to {longest:,}; they must have a row for each sample"
            )
        if count < longest:
            self._source.cut_short = f"only {count:,} of {longest:,} rows were written whole"
        return count


def _names(datasets: Sequence[h5py.Dataset]) -> list[str]:
    return [dataset.name for dataset in datasets]


def _until_error(blocks: Iterator[Block]) -> Iterator[Block]:
    try:
        yield from blocks
    except FormatError:
        raise
    except DAMAGE:
        return
