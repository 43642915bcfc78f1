"""HDF5 with events in any group: DSEC's events.h5, and the many files like it."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from evdata.core.errors import FormatError
from evdata.core.events import check_size
from evdata.core.model import Size
from evdata.formats.hdf5_file import opened
from evdata.formats.hints import Hints
from evdata.formats.sequences.hdf5_layouts import EventTable, event_tables, walk
from evdata.formats.sequences.hdf5_streams import Block, Reader
from evdata.formats.source import Source, StreamInfo
from evdata.formats.tables.columns import find_columns
from evdata.formats.time_units import stated_unit

MAX_CAMERAS = 16
_DESCRIPTIONS = ("ms_to_idx", "ms_to_idx_offset", "t_offset", "width", "height")


def open_hdf5(path: Path, hints: Hints) -> Source:
    with opened(path) as file:
        tables = list(event_tables(file))
        if not 0 < len(tables) <= MAX_CAMERAS:
            raise FormatError(
                f"{path} has {len(tables):,} sets of t, x, y and p; a recording has 1 to "
                f"{MAX_CAMERAS}, so save each as a file of its own"
            )
        source = Source("DSEC HDF5" if "t_offset" in file else "HDF5", "dvs", {})
        for number, table in enumerate(tables):
            name = f"{_camera_name(table)}.events" if number else "events"
            add_table(source, path, name, table, hints)
            source.streams[name].lens = _camera_name(table)
        if len(tables) > 1:
            source.notes.append(f"events are those of {tables[0].datasets[0].name}")
        used = {dataset for table in tables for dataset in table.datasets}
        others = (d for _, found in walk(file) for n, d in found.items() if n not in _DESCRIPTIONS)
        source.skip("datasets that are not events", sum(d not in used for d in others))
        return source


def add_table(source: Source, path: Path, name: str, table: EventTable, hints: Hints) -> None:
    """DSEC counts microseconds from `t_offset`, which puts them on its images' clock."""
    offset, named = _stated(table, "t_offset"), find_columns(table.names)
    if offset is not None and not named:
        raise FormatError(f"{path} has a t_offset but no column named t; name its columns")
    unit = named[1] if named else None
    attributes = table.datasets[0].attrs
    unit = unit or stated_unit(str(attributes.get("unit", attributes.get("units", ""))))
    is_dsec = "ms_to_idx" in table.group.file and table.datasets[0].dtype.kind in "iu"
    unit = unit or hints.time_unit or ("us" if is_dsec or offset is not None else None)
    if offset is not None and not (unit == "us" and abs(offset) < 2**62):
        raise FormatError(f"{path} has a t_offset of {offset}; it and t must be in microseconds")
    info = StreamInfo("events", hints.size or _size(table))
    split = partial(_columns, table.names, round(offset or 0))
    Reader(source, path).add_events(name, info, table.datasets, table.names, unit, split)


def _columns(names: list[str], offset: int, block: Block) -> Block:
    if len(block) == 1:
        block = [block[0][name] for name in names] if names else list(block[0].T.copy())
    if offset:
        t = block[0]
        block[0] = np.add(
            t, offset, dtype=float if t.dtype.kind == "f" else np.int64, casting="unsafe"
        )
    return block


def _camera_name(table: EventTable) -> str:
    place = table.group.name if len(table.datasets) > 1 else table.datasets[0].name
    words = re.findall(r"[A-Za-z0-9]+", str(place))
    return "_".join(word for word in words if word.lower() != "events") or "camera"


def _size(table: EventTable) -> Size | None:
    width, height = _stated(table, "width"), _stated(table, "height")
    if width and height:
        return check_size((width, height))
    rows_first = table.group.file.attrs.get("sensor_resolution")  # as event_utils writes it
    return check_size(rows_first[::-1]) if np.shape(rows_first) == (2,) else None


def _stated(table: EventTable, name: str) -> Any:
    """A number in an attribute or a dataset of the events' group, or of a group above it."""
    group = table.group
    for place in (table.datasets[0].attrs, group.attrs, group, group.parent.attrs, group.parent):
        if name in place and np.shape(value := place[name]) in ((), (1,)):
            return np.asarray(value[()] if isinstance(value, h5py.Dataset) else value).item()
    return None
