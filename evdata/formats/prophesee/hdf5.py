"""Prophesee's HDF5: `CD/events` and `EXT_TRIGGER/events`, compressed with ECF or otherwise."""

from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from evdata.core import progress
from evdata.core.events import Events
from evdata.core.samples import TRIGGER, make_rows
from evdata.core.threads import map_ahead
from evdata.formats.hdf5_file import DAMAGE, opened
from evdata.formats.hints import Hints
from evdata.formats.prophesee import ecf
from evdata.formats.prophesee.header import geometry
from evdata.formats.source import Packet, Source, StreamInfo
from evdata.formats.tables.columns import events_from_columns

_EVENTS, _TRIGGERS = "CD/events", "EXT_TRIGGER/events"
_BLOCK_ROWS = 1 << 18


def is_prophesee_hdf5(path: Path) -> bool:
    with opened(path) as file:
        return _EVENTS in file


def open_prophesee_hdf5(path: Path, hints: Hints) -> Source:
    with opened(path) as file:
        stated = geometry({"geometry": np.asarray(file.attrs.get("geometry"), str).item()})
    events = StreamInfo("events", hints.size or stated)
    streams = {"events": events, "triggers": StreamInfo("triggers")}
    source = Source("Prophesee HDF5", "prophesee", streams)
    source.packets = _packets(path, source)
    return source


def _packets(path: Path, source: Source) -> Iterator[Packet]:
    with opened(path) as file:
        table = file[_EVENTS]
        if not isinstance(table, h5py.Dataset):
            raise TypeError(f"{_EVENTS} is no table")
        if table.id.get_create_plist().get_filter_by_id(ecf.FILTER_ID):
            blocks = _from_ecf(path, table, source)
        else:
            columns = ([rows[name] for name in "txyp"] for rows in _slices(table))
            blocks = events_from_columns(path, columns, "txyp", "us")
        yield from (("events", block) for block in blocks)
        if _TRIGGERS in file and not source.cut_short:
            for rows in _slices(file[_TRIGGERS]):
                yield "triggers", make_rows(TRIGGER, rows["t"], rows["id"], rows["p"] > 0)


def _from_ecf(path: Path, table: h5py.Dataset, source: Source) -> Iterator[Events]:
    total, done = len(table), 0
    for events, is_whole in map_ahead(ecf.decode, _chunks(path, table)):
        yield events[: total - done]
        done += len(events)
        if not is_whole:
            source.cut_short = f"the chunk after event {done:,} of {total:,} is cut or damaged"
            return


def _chunks(path: Path, table: h5py.Dataset) -> Iterator[list[bytes]]:
    """In batches. A chunk that cannot be read comes last, and is empty."""
    (step,), batch = table.chunks, []
    for row in progress.track(range(0, len(table), step), path.name):
        try:
            batch.append(table.id.read_direct_chunk((row,))[1])
        except DAMAGE:
            batch.append(b"")
            break
        if len(batch) * step >= _BLOCK_ROWS:
            yield batch
            batch = []
    yield batch


def _slices(table: h5py.Dataset) -> Iterator[np.typing.NDArray[np.void]]:
    if len(table) and not table.id.get_storage_size():
        raise ValueError(f"{table.name} was never written")
    return (table[first : first + _BLOCK_ROWS] for first in range(0, len(table), _BLOCK_ROWS))
