"""Prophesee's HDF5: `CD/events` and `EXT_TRIGGER/events`, compressed with ECF or otherwise."""

from collections.abc import Iterator
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401 - registers the codecs of files that were compressed again
import numpy as np

from evdata.core import progress
from evdata.core.errors import FormatError, one_line
from evdata.core.events import Events
from evdata.core.samples import TRIGGER, make_rows
from evdata.core.threads import map_ahead
from evdata.formats import ecf
from evdata.formats.columns import events_from_columns
from evdata.formats.hints import Hints
from evdata.formats.prophesee_header import geometry
from evdata.formats.source import Packet, Source, StreamInfo

_EVENTS, _TRIGGERS = "CD/events", "EXT_TRIGGER/events"
_BLOCK_ROWS = 1 << 18
_DAMAGE = (OSError, KeyError, ValueError, TypeError, RuntimeError, AttributeError)


def is_prophesee_hdf5(path: Path) -> bool:
    try:
        with h5py.File(path) as file:
            return _EVENTS in file
    except _DAMAGE as error:
        raise _damaged(path, error) from None


def open_prophesee_hdf5(path: Path, hints: Hints) -> Source:
    try:
        with h5py.File(path) as file:
            stated = geometry({"geometry": np.asarray(file.attrs.get("geometry"), str).item()})
    except _DAMAGE as error:
        raise _damaged(path, error) from None
    events = StreamInfo("events", hints.size or stated)
    streams = {"events": events, "triggers": StreamInfo("triggers")}
    source = Source("Prophesee HDF5", "prophesee", streams)
    source.packets = _packets(path, source)
    return source


def _packets(path: Path, source: Source) -> Iterator[Packet]:
    try:
        with h5py.File(path) as file:
            if _TRIGGERS in file:
                for rows in _slices(file[_TRIGGERS]):
                    pulses = make_rows(TRIGGER, rows["t"], rows["id"], rows["p"] > 0)
                    yield "triggers", pulses
            yield from (("events", block) for block in _events(path, file[_EVENTS], source))
    except FormatError:
        raise
    except _DAMAGE as error:
        raise _damaged(path, error) from None


def _events(path: Path, table: h5py.Dataset, source: Source) -> Iterator[Events]:
    if not table.id.get_create_plist().get_filter_by_id(ecf.FILTER_ID):
        columns = ([rows[name] for name in "txyp"] for rows in _slices(table))
        yield from events_from_columns(path, columns, "txyp", "us")
        return
    total, (step,), done = len(table), table.chunks, 0
    together = max(_BLOCK_ROWS // step, 1) * step
    batches = (
        [
            table.id.read_direct_chunk((row,))[1]
            for row in range(first, min(first + together, total), step)
        ]
        for first in progress.track(range(0, total, together), path.name)
    )
    for events, is_whole in map_ahead(ecf.decode, batches):
        yield events[: total - done]
        done += len(events)
        if not is_whole:
            source.cut_short = f"the chunk after event {done:,} of {total:,} is damaged"
            return


def _slices(table: h5py.Dataset) -> Iterator[np.typing.NDArray[np.void]]:
    if len(table) and not table.id.get_storage_size():
        raise ValueError(f"{table.name} was never written")
    return (table[first : first + _BLOCK_ROWS] for first in range(0, len(table), _BLOCK_ROWS))


def _damaged(path: Path, error: Exception) -> FormatError:
    return FormatError(f"{path} is a damaged or incomplete HDF5 file ({one_line(error)[:200]})")
