"""The fastest way to do the same without evdata: evutils, with DSEC-style HDF5 as the store.

As a script: RAW DEST converts a file. It imports only what that needs.
"""

import sys

import h5py
import hdf5plugin
import numpy as np
from evutils.io import EventReader

COLUMNS = {"t": "u4", "x": "u2", "y": "u2", "p": "u1"}
CHUNK_EVENTS = 1 << 15


def convert(raw: str, destination: str) -> None:
    compression = hdf5plugin.Blosc("zstd", 1, hdf5plugin.Blosc.SHUFFLE)
    with h5py.File(destination, "w") as file:
        columns = {
            name: file.create_dataset(
                f"events/{name}",
                (0,),
                dtype,
                maxshape=(None,),
                chunks=(CHUNK_EVENTS,),
                **compression,
            )
            for name, dtype in COLUMNS.items()
        }
        count, next_ms, index = 0, 0, []
        # Whole chunks a block, and decoding on the second core.
        for block in EventReader(raw, n_events=32 * CHUNK_EVENTS, async_read=True):
            for name, column in columns.items():
                column.resize((count + len(block),))
                column[count:] = getattr(block, name).astype(column.dtype, copy=False)
            milliseconds = np.arange(next_ms, block.t[-1] // 1000 + 1)
            index.append(count + np.searchsorted(block.t, milliseconds * 1000))
            count, next_ms = count + len(block), next_ms + len(milliseconds)
        file["ms_to_idx"] = np.concatenate([*index, [count]])


class Windows:
    def __init__(self, path: str, size: tuple[int, int]) -> None:
        from evutils.dense import histogram

        self._histogram, self._size = histogram, size
        self._file = h5py.File(path)
        self._columns = [self._file[f"events/{name}"] for name in COLUMNS]
        self._index = self._file["ms_to_idx"][:]

    def histogram(self, t0: int, t1: int) -> np.ndarray:
        from evutils.types import EventArray

        start, stop = self._index[t0 // 1000], self._index[-(-t1 // 1000)]
        t = self._columns[0][start:stop]
        first, last = np.searchsorted(t, np.array([t0, t1], t.dtype))
        x, y, p = (column[start + first : start + last] for column in self._columns[1:])
        return self._histogram(EventArray(t[first:last], x, y, p), *self._size)


if __name__ == "__main__":
    convert(*sys.argv[1:])
