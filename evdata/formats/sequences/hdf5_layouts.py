"""Tells HDF5 layouts apart by their groups and datasets."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import h5py

from evdata.core.errors import FormatError
from evdata.formats.hdf5_file import DAMAGE, is_cut, opened
from evdata.formats.tables.columns import find_columns

MAX_GROUPS = 10_000


class EventTable(NamedTuple):
    """Events as four datasets, or as one with four fields or columns."""

    group: h5py.Group
    datasets: list[h5py.Dataset]
    names: list[str]
    """Of t, x, y and p. Empty where columns have no names."""


def is_mvsec(path: Path) -> bool:
    return _has_any(path, "davis/left/events", "davis/left/depth_image_rect", "davis/left/pose")


def is_m3ed(path: Path) -> bool:
    return _has_any(path, "prophesee/left/ms_map_idx", "prophesee/left/calib", "ovc/ts", "Cn_T_C0")


def is_evfly(path: Path) -> bool:
    with opened(path) as file:
        return any(trajectories(file))


def has_events(path: Path) -> bool:
    with opened(path) as file:
        if "CD/events" in file:
            return False  # Metavision's files have a reader of their own
        if not (found := any(event_tables(file))) and is_cut(file):
            raise OSError("the file ends before its events")
        return found


def trajectories(file: h5py.File) -> Iterator[str]:
    for name, node in members(file).items():
        if isinstance(node, h5py.Group) and "data" in node and ("ims" in node or "depths" in node):
            yield name


def event_tables(file: h5py.File) -> Iterator[EventTable]:
    for group, datasets in walk(file):
        columns = [name for name, dataset in datasets.items() if dataset.ndim == 1]
        if found := find_columns(columns):
            names = [columns[i] for i in found[0]]
            yield EventTable(group, [datasets[name] for name in names], names)
        for name, dataset in datasets.items():
            fields = dataset.dtype.names or ()
            if dataset.ndim == 1 and (found := find_columns(fields)):
                yield EventTable(group, [dataset], [fields[i] for i in found[0]])
            elif "event" in name.lower() and dataset.ndim == 2 and dataset.shape[1] == 4:
                yield EventTable(group, [dataset], [])


def walk(file: h5py.File) -> Iterator[tuple[h5py.Group, dict[str, h5py.Dataset]]]:
    """Each group once, with its datasets, from the top down."""
    groups, seen = [file["/"]], set()
    for group in groups:
        if group in seen:
            continue
        seen.add(group)
        nodes = members(group)
        groups += [node for node in nodes.values() if isinstance(node, h5py.Group)]
        if len(groups) > MAX_GROUPS:
            raise FormatError(
                f"{file.filename} has over {MAX_GROUPS:,} groups; save each recording as a file"
            )
        yield group, {name: node for name, node in nodes.items() if isinstance(node, h5py.Dataset)}


def members(group: h5py.Group) -> dict[str, h5py.HLObject]:
    """Without links that are broken or lead to other files, or what lies past a cut."""
    nodes = {}
    for name in group:
        link = group.get(name, getlink=True)
        try:
            if not isinstance(link, h5py.ExternalLink):
                nodes[str(name)] = group[name]
        except DAMAGE:
            if isinstance(link, h5py.HardLink) and not is_cut(group):
                raise
    return nodes


def _has_any(path: Path, *names: str) -> bool:
    with opened(path) as file:
        return any(name in file for name in names)
