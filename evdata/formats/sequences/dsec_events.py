"""Writes events as DSEC's events.h5, which its own and many other loaders read."""

from itertools import chain
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin
import numpy as np
from numpy.typing import DTypeLike, NDArray

from evdata.core.errors import FormatError
from evdata.formats.source import Source

MAX_HOURS = 100
_COLUMNS = {"t": "<u4", "x": "<u2", "y": "<u2", "p": "u1"}
_SIDES = "width", "height"
_CHUNK_ROWS = 1 << 15
_COPY_ROWS = 1 << 20


def write_dsec(path: Path, source: Source) -> None:
    """Writes the first event stream.

    `t` counts from `t_offset`, and `ms_to_idx[ms]` is the first event at or after that
    millisecond. Past 71 minutes, `t` has 64 bits in place of DSEC's 32.
    """
    name, blocks = source.first("events"), source.events()
    first = next(blocks)
    offset = int(first.t[0])
    # One cache slot a column puts chunks in the file in time order, which a cut copy relies on.
    with h5py.File(path, "w", rdcc_nslots=1) as file:
        file.attrs.update(dict.fromkeys(_SIDES, 0))  # known only once all events are read
        columns = {key: _create(file, f"events/{key}", dtype) for key, dtype in _COLUMNS.items()}
        index = _create(file, "ms_to_idx", "<u8")
        file["t_offset"] = np.int64(offset)
        for events in chain([first], blocks):
            t = events.t - offset
            if t[-1] > MAX_HOURS * 3600 * 10**6:
                raise FormatError(f"DSEC's index is not written for over {MAX_HOURS} hours")
            if t[-1] > np.iinfo(columns["t"].dtype).max:
                columns["t"] = _widened(file, columns["t"])
            last_ms = int(t[-1]) // 1000
            for ms in range(len(index), last_ms + 1, _COPY_ROWS):
                edges = np.arange(ms, min(ms + _COPY_ROWS, last_ms + 1)) * 1000
                _append(index, len(columns["t"]) + np.searchsorted(t, edges))
            for column, values in zip(columns.values(), (t, *events.columns[1:]), strict=True):
                _append(column, values)
        # Loaders look up the millisecond after a window's end.
        _append(index, np.array([len(columns["t"])]))
        for key, side in zip(_SIDES, source.streams[name or ""].size or first.size, strict=True):
            file.attrs.modify(key, side)


def _create(file: h5py.File, name: str, dtype: DTypeLike) -> h5py.Dataset:
    compression = hdf5plugin.Blosc("zstd", 1, hdf5plugin.Blosc.SHUFFLE)
    return file.create_dataset(
        name, (0,), dtype, maxshape=(None,), chunks=(_CHUNK_ROWS,), **compression
    )


def _append(dataset: h5py.Dataset, values: NDArray[Any]) -> None:
    dataset.resize((len(dataset) + len(values),))
    dataset[-len(values) :] = values.astype(dataset.dtype, copy=False)


def _widened(file: h5py.File, narrow: h5py.Dataset) -> h5py.Dataset:
    name = narrow.name
    del file[name]  # it stays readable for as long as it is open
    wide = _create(file, name, "<i8")
    for start in range(0, len(narrow), _COPY_ROWS):
        _append(wide, narrow[start : start + _COPY_ROWS])
    return wide
