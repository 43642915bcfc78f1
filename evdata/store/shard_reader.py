"""Reads the arrays that `shards` writes, by byte range."""

import hashlib
import json
import math
import threading
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import zstandard
from numpy.typing import NDArray

from evdata.core.errors import CorruptError
from evdata.store.shards import TRANSPOSE, shard_key
from evdata.store.storage import Storage


class _Contexts(threading.local):
    def __init__(self) -> None:
        self.decompressor = zstandard.ZstdDecompressor()


_contexts = _Contexts()

_READ_BYTES = 1 << 22


class ArrayReader:
    """Reads what `ArrayWriter` wrote. Anything missing or altered raises `CorruptError`."""

    def __init__(self, storage: Storage, key: str, metadata_sha256: str) -> None:
        self._storage = storage
        data = self._read(f"{key}/zarr.json")
        if hashlib.sha256(data).hexdigest() != metadata_sha256:
            raise self._corrupt(f"{key}/zarr.json", "fails its checksum")
        metadata = json.loads(data)
        sharding = metadata["codecs"][0]["configuration"]
        self.shape, self.dtype = tuple(metadata["shape"]), np.dtype(metadata["data_type"])
        chunk = tuple(sharding["chunk_shape"])
        self.chunk_rows: int = chunk[0]
        self.chunk_count = max(math.ceil(self.shape[0] / self.chunk_rows), 1)
        self._planar = TRANSPOSE in sharding["codecs"]
        self._stored_shape = chunk[::-1] if self._planar else chunk
        self._chunk_bytes = math.prod(chunk) * self.dtype.itemsize
        self._shard = shard_key(key, len(chunk))

    def chunks(self, first: int, stop: int) -> Iterator[NDArray[Any]]:
        """Whole chunks as they are stored, padding included, many a read. They are read-only."""
        per_read = max(_READ_BYTES // self._chunk_bytes, 1)
        for start in range(first, stop, per_read):
            edges = self._edges[start : min(start + per_read, stop) + 1].tolist()
            data = memoryview(self._read(self._shard, edges[0], edges[-1]))
            for i in range(len(edges) - 1):
                yield self._decoded(start + i, data[edges[i] - edges[0] : edges[i + 1] - edges[0]])

    def rows(self, start: int = 0, stop: int | None = None) -> NDArray[Any]:
        stop = self.shape[0] if stop is None else min(stop, self.shape[0])
        if start >= stop:
            return np.empty((0, *self.shape[1:]), self.dtype)
        first, skipped = divmod(start, self.chunk_rows)
        chunks = self.chunks(first, math.ceil(stop / self.chunk_rows))
        whole = np.concatenate([chunk.T if self._planar else chunk for chunk in chunks])
        return whole[skipped : skipped + stop - start]

    def _decoded(self, number: int, frame: bytes | memoryview) -> NDArray[Any]:
        try:
            if zstandard.frame_content_size(frame) != self._chunk_bytes:
                raise zstandard.ZstdError
            data = _contexts.decompressor.decompress(frame)
        except zstandard.ZstdError:
            raise self._corrupt(self._shard, f"has a damaged chunk {number}") from None
        return np.ndarray(self._stored_shape, self.dtype, data)

    @cached_property
    def _edges(self) -> NDArray[np.uint64]:
        """Where each chunk starts, and the last one ends."""
        index = self._read(self._shard, -16 * self.chunk_count)
        if len(index) == 16 * self.chunk_count:
            starts, lengths = np.frombuffer(index, "<u8").reshape(-1, 2).T
            edges = np.r_[np.uint64(0), lengths.cumsum()]
            # Chunks lie back to back, which makes the index its own checksum.
            if (starts == edges[:-1]).all() and lengths.max() < 2 * self._chunk_bytes + 64:
                return edges
        raise self._corrupt(self._shard, "has a damaged index")

    def _read(self, key: str, start: int = 0, stop: int | None = None) -> bytes:
        try:
            return self._storage.read(key, start, stop)
        except FileNotFoundError:
            raise self._corrupt(key, "is missing") from None

    def _corrupt(self, key: str, problem: str) -> CorruptError:
        return CorruptError(f"{self._storage.location}/{key} {problem}; restore it from a copy")
