"""Zarr v3 arrays of one shard each, written as a stream and read by byte range.

zarr-python opens these arrays, but takes ten times as long for a chunk, and runs an event loop
that does not survive a fork. Arrays are chunked along their first axis only.
"""

import hashlib
import json
import math
import threading
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import zstandard
from numpy.typing import DTypeLike, NDArray

from evdata.core.errors import CorruptError
from evdata.store.storage import Storage

_LEVEL = 1
# Sensor data has runs but few other repeats, so searching less is both faster and smaller.
_PARAMETERS = zstandard.ZstdCompressionParameters.from_level(
    _LEVEL, min_match=7, hash_log=6, write_checksum=1, write_content_size=1
)
_LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}
_ZSTD = {"name": "zstd", "configuration": {"level": _LEVEL, "checksum": True}}
_TRANSPOSE = {"name": "transpose", "configuration": {"order": [1, 0]}}


class _Contexts(threading.local):
    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(compression_params=_PARAMETERS)
        self.decompressor = zstandard.ZstdDecompressor()


_contexts = _Contexts()


def compress(*sections: NDArray[Any]) -> bytes:
    """One checksummed zstd frame, in which each section gets an entropy code of its own."""
    stream = _contexts.compressor.compressobj(sum(section.nbytes for section in sections))
    pieces = []
    for section in sections[:-1]:
        pieces += [stream.compress(section.data), stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)]
    return b"".join([*pieces, stream.compress(sections[-1].data), stream.flush()])


def shard_key(array: str, dimensions: int) -> str:
    return f"{array}/c{'.0' * dimensions}"


class ArrayWriter:
    """`planar` stores a two-dimensional chunk column by column."""

    def __init__(
        self, storage: Storage, key: str, dtype: DTypeLike, chunk: tuple[int, ...], planar: bool
    ) -> None:
        self._storage, self._key = storage, key
        self._dtype, self._chunk, self._planar = np.dtype(dtype), chunk, planar
        self._file = storage.begin(shard_key(key, len(chunk)))
        self._hash = hashlib.sha256()
        self._lengths: list[int] = []
        self.rows = self.bytes = 0

    def append(self, rows: NDArray[Any]) -> None:
        """Add one chunk. Only the last may be short."""
        padded = np.zeros(self._chunk, self._dtype)
        padded[: len(rows)] = rows
        self.append_compressed([compress(padded.reshape(-1))], len(rows))

    def append_compressed(self, chunks: list[bytes], rows: int) -> None:
        self._lengths += map(len, chunks)
        self.rows += rows
        self._write(b"".join(chunks))

    def close(self) -> dict[str, str]:
        """Return the SHA-256 of each file written, by key."""
        if not self._lengths:
            self.append(np.empty((0, *self._chunk[1:]), self._dtype))
        lengths = np.array(self._lengths, "<u8")
        self._write(np.stack([lengths.cumsum() - lengths, lengths], -1).astype("<u8").tobytes())
        self._storage.finish(self._file)
        metadata = write_json(self._storage, f"{self._key}/zarr.json", self._metadata())
        return {shard_key(self._key, len(self._chunk)): self._hash.hexdigest(), **metadata}

    def abandon(self) -> None:
        self._file.close()

    def _write(self, data: bytes) -> None:
        self._hash.update(data)
        self._file.write(data)
        self.bytes += len(data)

    def _metadata(self) -> dict[str, Any]:
        rows_per_chunk, *row_shape = self._chunk
        sharding = {
            "chunk_shape": self._chunk,
            "codecs": [*[_TRANSPOSE] * self._planar, _LITTLE_ENDIAN, _ZSTD],
            "index_codecs": [_LITTLE_ENDIAN],
            "index_location": "end",
        }
        shard = [rows_per_chunk * len(self._lengths), *row_shape]
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": [self.rows, *row_shape],
            "data_type": self._dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shard}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": False if self._dtype.kind == "b" else 0,
            "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
        }


def write_json(storage: Storage, key: str, document: dict[str, Any]) -> dict[str, str]:
    data = json.dumps(document, separators=(",", ":")).encode()
    file = storage.begin(key)
    file.write(data)
    storage.finish(file)
    return {key: hashlib.sha256(data).hexdigest()}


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
        self._planar = _TRANSPOSE in sharding["codecs"]
        self._stored_shape = chunk[::-1] if self._planar else chunk
        self._chunk_bytes = math.prod(chunk) * self.dtype.itemsize
        self._shard = shard_key(key, len(chunk))

    def chunks(self, first: int, stop: int) -> Iterator[NDArray[Any]]:
        """Whole chunks as they are stored, padding included, from one read. They are read-only."""
        edges = self._edges[first : stop + 1]
        data = memoryview(self._read(self._shard, edges[0], edges[-1]))
        for i in range(stop - first):
            frame = data[edges[i] - edges[0] : edges[i + 1] - edges[0]]
            try:
                if zstandard.frame_content_size(frame) != self._chunk_bytes:
                    raise zstandard.ZstdError
                chunk = _contexts.decompressor.decompress(frame)
            except zstandard.ZstdError:
                raise self._corrupt(self._shard, f"has a damaged chunk {first + i}") from None
            yield np.ndarray(self._stored_shape, self.dtype, chunk)

    def rows(self, start: int = 0, stop: int | None = None) -> NDArray[Any]:
        stop = self.shape[0] if stop is None else min(stop, self.shape[0])
        if start >= stop:
            return np.empty((0, *self.shape[1:]), self.dtype)
        first, skipped = divmod(start, self.chunk_rows)
        chunks = self.chunks(first, math.ceil(stop / self.chunk_rows))
        whole = np.concatenate([chunk.T if self._planar else chunk for chunk in chunks])
        return whole[skipped : skipped + stop - start]

    @cached_property
    def _edges(self) -> list[int]:
        """Where each chunk starts, and the last one ends."""
        index = self._read(self._shard, -16 * self.chunk_count)
        if len(index) == 16 * self.chunk_count:
            starts, lengths = np.frombuffer(index, "<u8").reshape(-1, 2).T
            edges = np.r_[np.uint64(0), lengths.cumsum()]
            # Chunks lie back to back, which makes the index its own checksum.
            if (starts == edges[:-1]).all() and lengths.max() < 2 * self._chunk_bytes + 64:
                return edges.tolist()
        raise self._corrupt(self._shard, "has a damaged index")

    def _read(self, key: str, start: int = 0, stop: int | None = None) -> bytes:
        try:
            return self._storage.read(key, start, stop)
        except FileNotFoundError:
            raise self._corrupt(key, "is missing") from None

    def _corrupt(self, key: str, problem: str) -> CorruptError:
        return CorruptError(f"{self._storage.location}/{key} {problem}; restore it from a copy")
