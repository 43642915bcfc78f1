"""Zarr v3 arrays of one shard each, written as a stream and read by byte range.

zarr-python opens these arrays, but takes ten times as long for a chunk, and runs an event loop
that does not survive a fork. Arrays are chunked along their first axis only.
"""

import hashlib
import json
import os
import threading
from typing import Any

import numpy as np
import zstandard
from numpy.typing import DTypeLike, NDArray

from evdata.store.storage import Storage

_LEVEL = 1
_LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}
_ZSTD = {"name": "zstd", "configuration": {"level": _LEVEL, "checksum": True}}
TRANSPOSE = {"name": "transpose", "configuration": {"order": [1, 0]}}


class _Compressors(threading.local):
    def __init__(self) -> None:
        self.by_window: dict[int, zstandard.ZstdCompressor] = {}


_compressors = _Compressors()


def compress(chunk: NDArray[Any], plane_bytes: int = 0) -> bytes:
    """One checksummed zstd frame. Planes, a power of two long, each get their own entropy code.

    That follows from a window of one plane, since zstd's blocks are no longer than its window.
    """
    if plane_bytes not in _compressors.by_window:
        # Sensor data has runs but few other repeats, so searching less is both faster and smaller.
        parameters = zstandard.ZstdCompressionParameters.from_level(
            _LEVEL,
            min_match=7,
            hash_log=6,
            write_checksum=1,
            write_content_size=1,
            **({"window_log": plane_bytes.bit_length() - 1} if plane_bytes else {}),
        )
        _compressors.by_window[plane_bytes] = zstandard.ZstdCompressor(
            compression_params=parameters
        )
    return _compressors.by_window[plane_bytes].compress(chunk.data)


def shard_key(array: str, dimensions: int) -> str:
    return f"{array}/c{'.0' * dimensions}"


class ArrayWriter:
    """`planar` stores a two-dimensional chunk column by column."""

    def __init__(
        self, storage: Storage, key: str, dtype: DTypeLike, chunk: tuple[int, ...], planar: bool
    ) -> None:
        self._storage, self._key = storage, key
        self.dtype, self.chunk, self.planar = np.dtype(dtype), chunk, planar
        self.name, self.shard = key.rpartition("/")[2], shard_key(key, len(chunk))
        self._file = storage.begin(self.shard)
        self._hash = hashlib.sha256()
        self.lengths: list[int] = []
        self.rows = self.bytes = 0

    def append(self, rows: NDArray[Any]) -> None:
        """Add one chunk. Only the last may be short."""
        if len(rows) == self.chunk[0]:
            padded = np.ascontiguousarray(rows, self.dtype)
        else:
            padded = np.zeros(self.chunk, self.dtype)
            padded[: len(rows)] = rows
        self.append_compressed([compress(padded.reshape(-1))], len(rows))

    def append_compressed(self, chunks: list[bytes], rows: int) -> None:
        self.lengths += map(len, chunks)
        self.rows += rows
        self._write(b"".join(chunks))

    def flush(self) -> None:
        self._file.flush()

    def peek(self, lengths: list[int]) -> list[bytes]:
        """The next chunks that an earlier writer left in the file, if all of them are intact."""
        self._file.seek(self.bytes)
        chunks = [self._file.read(length) for length in lengths]
        self._file.seek(self.bytes)
        try:
            return chunks if all(map(zstandard.decompress, chunks)) else []
        except zstandard.ZstdError:
            return []

    def adopt(self, chunks: list[bytes], rows: int) -> None:
        """As `append_compressed`, for chunks that are in the file already."""
        for chunk in chunks:
            self.lengths.append(len(chunk))
            self._hash.update(chunk)
            self.bytes = self._file.seek(len(chunk), os.SEEK_CUR)
        self.rows += rows

    def close(self) -> dict[str, str]:
        """Return the SHA-256 of each file written, by key."""
        if not self.lengths:
            self.append(np.empty((0, *self.chunk[1:]), self.dtype))
        lengths = np.array(self.lengths, "<u8")
        self._write(np.stack([lengths.cumsum() - lengths, lengths], -1).astype("<u8").tobytes())
        self._storage.finish(self._file)
        metadata = write_json(self._storage, f"{self._key}/zarr.json", self._metadata())
        return {self.shard: self._hash.hexdigest(), **metadata}

    def abandon(self) -> None:
        self._file.close()

    def _write(self, data: bytes) -> None:
        self._hash.update(data)
        self._file.write(data)
        self.bytes += len(data)

    def _metadata(self) -> dict[str, Any]:
        rows_per_chunk, *row_shape = self.chunk
        sharding = {
            "chunk_shape": self.chunk,
            "codecs": [*[TRANSPOSE] * self.planar, _LITTLE_ENDIAN, _ZSTD],
            "index_codecs": [_LITTLE_ENDIAN],
            "index_location": "end",
        }
        shard = [rows_per_chunk * len(self.lengths), *row_shape]
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": [self.rows, *row_shape],
            "data_type": self.dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shard}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": False if self.dtype.kind == "b" else 0,
            "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
        }


def write_json(storage: Storage, key: str, document: dict[str, Any]) -> dict[str, str]:
    data = json.dumps(document, separators=(",", ":")).encode()
    file = storage.begin(key)
    file.write(data)
    storage.finish(file)
    return {key: hashlib.sha256(data).hexdigest()}
