"""Reads rows of an HDF5 dataset from many threads.

h5py decompresses under one lock. For the usual filters, only a chunk's bytes are fetched through
it, and they are decompressed outside.
"""

import math
import zlib
from collections.abc import Callable
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from evdata.core.errors import FormatError
from evdata.core.jit import kernel
from evdata.formats.hdf5_file import is_cut
from evdata.formats.sequences import blosc
from evdata.formats.sequences.blosc import Bytes

MAX_CHUNK_BYTES = 1 << 30
_BLOSC_FILTER = 32001


class Array:
    def __init__(self, dataset: h5py.Dataset) -> None:
        if not isinstance(dataset, h5py.Dataset) or not dataset.ndim:
            raise ValueError(f"{dataset.name} is not an array")
        self.name, self.dtype, self.shape = dataset.name, dataset.dtype, dataset.shape
        self._dataset, chunks = dataset, dataset.chunks
        self.chunk_rows: int = chunks[0] if chunks else 1
        if self.chunk_rows * math.prod(self.shape[1:]) * self.dtype.itemsize > MAX_CHUNK_BYTES:
            raise FormatError(
                f"{dataset.file.filename}: {self.name} has chunks of over {MAX_CHUNK_BYTES >> 30} "
                "GB; repack it with smaller ones"
            )
        properties = dataset.id.get_create_plist()
        self._filters = [properties.get_filter(i)[0] for i in range(properties.get_nfilters())]
        # A fill value that was chosen stands for the chunks that were left unwritten on purpose.
        self._is_sparse = dataset.ndim > 2 and self.dtype.kind in "iuf" and dataset.fillvalue != 0
        self._is_direct = bool(
            self._filters
            and not self._is_sparse
            and (set(self._filters) <= _FILTERS.keys() or self._filters == [_BLOSC_FILTER])
            and chunks[1:] == self.shape[1:]
            and self.dtype.kind in "biuf"
            and self.dtype.itemsize <= 8
        )
        self.written_rows = self._written_rows(properties)
        """Fewer than the shape says where a writer stopped early. HDF5 would make up zeros."""

    def read(self, start: int, stop: int) -> NDArray[Any]:
        if not self._is_direct:
            return self._dataset[start:stop]
        rows = self.chunk_rows
        firsts = range(start - start % rows, stop, rows)
        values = np.empty((len(firsts) * rows, *self.shape[1:]), self.dtype)
        # Fetching takes h5py's lock, so it is done in one go.
        fetch, corner = self._dataset.id.read_direct_chunk, (0,) * len(self.shape[1:])
        chunks = [fetch((first, *corner)) for first in firsts]
        if self._filters != [_BLOSC_FILTER]:
            for (left_out, stored), out in zip(
                chunks, values.reshape(len(chunks), -1), strict=True
            ):
                self._decompress(left_out, stored, out.view(np.uint8))
        elif not blosc.decompress(chunks, values):
            return self._dataset[start:stop]
        return values[start - firsts[0] : stop - firsts[0]]

    def _decompress(self, left_out: int, stored: bytes, out: Bytes) -> None:
        """A bit of `left_out` marks a filter that did not make this chunk smaller."""
        filters = [code for i, code in enumerate(self._filters) if not left_out >> i & 1]
        data = np.frombuffer(stored, np.uint8)
        while filters:
            code = filters.pop()
            target = np.empty_like(out) if filters else out
            if _FILTERS[code](data, target, self.dtype.itemsize) != len(out):
                raise ValueError(f"a chunk of {self.name} does not decompress")
            data = target
        if data is not out:
            out[:] = data.reshape(out.shape)

    def _written_rows(self, properties: Any) -> int:
        dataset, count = self._dataset, self.shape[0]
        if (
            self._is_sparse
            or dataset.is_virtual
            or properties.get_external_count()
            or is_cut(dataset)
        ):
            return count
        if not dataset.chunks:
            return count if dataset.id.get_storage_size() >= dataset.nbytes else 0
        across = math.prod(
            -(-n // c) for n, c in zip(self.shape[1:], dataset.chunks[1:], strict=True)
        )
        return min(count, dataset.id.get_num_chunks() // max(across, 1) * self.chunk_rows)


def _deflate(data: Bytes, out: Bytes, _: int) -> int:
    stream = zlib.decompressobj()
    plain = stream.decompress(data.data, len(out) + 1)
    if len(plain) != len(out) or not stream.eof:
        return -1
    out[:] = np.frombuffer(plain, np.uint8)
    return len(out)


def _unshuffle(data: Bytes, out: Bytes, width: int) -> int:
    if len(data) == len(out):
        for byte, plane in enumerate(data.reshape(width, -1)):
            out[byte::width] = plane
    return len(data)


@kernel
def _lzf(data: Bytes, out: Bytes, _: int) -> int:
    """A control byte starts a run of literal bytes, or a copy from earlier in the output."""
    i = at = 0
    while i < len(data):
        control = int(data[i])
        length, i = control >> 5, i + 1
        if not length:
            if i + control >= len(data) or at + control >= len(out):
                return -1
            for k in range(control + 1):
                out[np.uint64(at + k)] = data[np.uint64(i + k)]
            i, at = i + control + 1, at + control + 1
            continue
        if i + (length == 7) >= len(data):
            return -1
        if length == 7:
            length, i = length + int(data[i]), i + 1
        back = ((control & 31) << 8 | int(data[i])) + 1
        length, i = length + 2, i + 1
        if back > at or at + length > len(out):
            return -1
        for k in range(at, at + length):
            out[np.uint64(k)] = out[np.uint64(k - back)]
        at += length
    return at


_FILTERS: dict[int, Callable[[Bytes, Bytes, int], int]] = {
    h5py.h5z.FILTER_DEFLATE: _deflate,
    h5py.h5z.FILTER_SHUFFLE: _unshuffle,
    h5py.h5z.FILTER_LZF: _lzf,
}
"""Each fills `out`, and returns how many bytes the data stood for."""
