"""Recordings put straight into a dataset, with whatever streams a test needs."""

import numpy as np

import evdata
from evdata.core.samples import ROW_TYPES, Frame
from evdata.formats.source import Source, StreamInfo
from evdata.store.change import Change
from evdata.store.dataset import open as open_dataset
from evdata.store.recording import Recording
from evdata.store.records import Block
from evdata.store.writing import write_streams


def store(location, name, device="cam", entries=None, **streams):
    """A stream is events, rows, or a list of (t, pixels), where uint16 pixels are millimetres."""
    infos, packets = {}, []
    for stream, data in streams.items():
        if isinstance(data, list):
            is_depth = data[0][1].dtype == np.uint16
            infos[stream] = StreamInfo("depth" if is_depth else "frames", data[0][1].shape[1::-1])
            infos[stream].depth_scale = 0.001 if is_depth else None
            packets += [(stream, Frame(int(t), pixels)) for t, pixels in data]
            continue
        if isinstance(data, evdata.Events):
            infos[stream] = StreamInfo("events", data.size)
        else:
            infos[stream] = StreamInfo(next(k for k, v in ROW_TYPES.items() if v == data.dtype))
        packets.append((stream, data))
    dataset, source = open_dataset(location, create=True), Source("test", "", infos, iter(packets))
    with dataset.drafting():
        written = write_streams(Recording(dataset, name), source, {n: n for n in infos}, device)
        made = {f"streams/{stream}": record for stream, record in written.items()}
        dataset.commit(Change({name: made | (entries or {})}), "test")
    return evdata.open(location)[name]


def in_split(split):
    return {"split": (Block(split=split),)}


def rows(kind, t, **fields):
    array = np.zeros(len(t), ROW_TYPES[kind])
    for field, values in {"t": t, **fields}.items():
        array[field] = values
    return array


def names_in(folder):
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())
