"""A part is an immutable Zarr group under a random name."""

import secrets
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from evdata.core.model import digest
from evdata.store.records import Part
from evdata.store.shard_reader import ArrayReader
from evdata.store.shards import ArrayWriter, write_json
from evdata.store.storage import Storage

_TABLE_CHUNK_ROWS = 1 << 16


class PartWriter:
    def __init__(self, storage: Storage, folder: str, name: str = "") -> None:
        self._storage = storage
        self.key = f"{folder}/{name or secrets.token_hex(8)}"
        self.arrays: list[ArrayWriter] = []

    def array(
        self, name: str, dtype: DTypeLike, chunk: tuple[int, ...], planar: bool = False
    ) -> ArrayWriter:
        self.arrays.append(ArrayWriter(self._storage, f"{self.key}/{name}", dtype, chunk, planar))
        return self.arrays[-1]

    def write(self, name: str, values: NDArray[Any]) -> None:
        chunk_rows = min(max(len(values), 1), _TABLE_CHUNK_ROWS)
        array = self.array(name, values.dtype, (chunk_rows, *values.shape[1:]))
        for start in range(0, len(values), chunk_rows):
            array.append(values[start : start + chunk_rows])

    def write_columns(self, rows: NDArray[Any]) -> None:
        for name in rows.dtype.names or ():
            self.write(name, rows[name])

    def written(self, count: int, t: list[int], t_last: int) -> None:
        """Told of the samples just added to every array, and of each new chunk's first time."""

    def seal(self, count: int, t_first: int, t_last: int, **attributes: Any) -> Part:
        group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        hashes = write_json(self._storage, f"{self.key}/zarr.json", group)
        for array in self.arrays:
            hashes |= array.close()
        files = {key.removeprefix(f"{self.key}/"): sha256 for key, sha256 in hashes.items()}
        return Part(
            path=self.key,
            digest=digest(files),
            files=files,
            attributes=attributes,
            count=count,
            t_first=t_first,
            t_last=t_last,
            bytes=sum(array.bytes for array in self.arrays),
        )

    def discard(self) -> None:
        for array in self.arrays:
            array.abandon()
        self._storage.remove(self.key)


class PartReader:
    def __init__(self, storage: Storage, part: Part) -> None:
        self._storage, self.part = storage, part
        self._arrays: dict[str, ArrayReader] = {}

    def __getitem__(self, name: str) -> ArrayReader:
        if name not in self._arrays:
            sha256 = self.part.files[f"{name}/zarr.json"]
            self._arrays[name] = ArrayReader(self._storage, f"{self.part.path}/{name}", sha256)
        return self._arrays[name]

    def columns(self, dtype: np.dtype[Any]) -> NDArray[Any]:
        rows = np.empty(self.part.count, dtype)
        for name in dtype.names or ():
            rows[name] = self[name].rows()
        return rows
