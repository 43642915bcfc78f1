"""Times `evdata.read_events` on each event format, beside every peer that reads it correctly."""

import argparse
import os
import struct
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dv_processing as dv
import eventcv
import faery
import numpy as np
from evutils.io import EventReader, EventWriter
from evutils.types import EventArray

import evdata
from benchmarks import inputs
from benchmarks.tables import print_table
from evdata import Events
from evdata.formats.inivation.aedat4_writer import write_aedat4
from evdata.formats.prophesee.dat import write_dat
from evdata.formats.prophesee.raw import write_evt3
from evdata.formats.source import Source

REPEATS = 3


def with_ours(write: Callable[[Path, Source], None]) -> Callable[[Path, Events], None]:
    return lambda path, events: write(path, Source.of_events([events], events.size))


def with_evutils(**options: str) -> Callable[[Path, Events], None]:
    def write(path: Path, events: Events) -> None:
        with EventWriter(path, width=events.size[0], height=events.size[1], **options) as writer:
            writer.write(EventArray(*events.columns))

    return write


def with_faery(path: Path, events: Events) -> None:
    rows = np.rec.fromarrays(events.columns, faery.EVENTS_DTYPE).view(np.ndarray)
    faery.events_stream_from_array(rows, events.size).to_file(path, zero_t0=False)


def write_aedat2(path: Path, events: Events) -> None:
    t, x, y, p = (column.astype("u4") for column in events.columns)
    records = np.stack([y << 22 | x << 12 | p << 11, t], -1).astype(">u4")
    path.write_bytes(b"#!AER-DAT2.0\r\n# AEChip: Davis640\r\n" + records.tobytes())


def write_aedat3(path: Path, events: Events, packet: int = 4096) -> None:
    t, x, y, p = (column.astype("u4") for column in events.columns)
    with path.open("wb") as file:
        file.write(b"#!AER-DAT3.1\r\n#Format: RAW\r\n#Source 1: Davis640\r\n#!END-HEADER\r\n")
        records = np.stack([x << 17 | y << 2 | p << 1 | 1, t], -1)
        for body in np.split(records, range(packet, len(t), packet)):
            file.write(struct.pack("<hhiiiiii", 1, 1, 8, 4, 0, *[len(body)] * 3) + body.tobytes())


def write_npz(path: Path, events: Events) -> None:
    np.savez(path, t=events.t, x=events.x, y=events.y, p=events.p)


FORMATS = {
    "EVT3": ("a.raw", with_ours(write_evt3)),
    "EVT2": ("a.raw", with_evutils(format="evt2")),
    "EVT2.1": ("a.raw", with_evutils(format="evt21")),
    "DAT": ("a.dat", with_ours(write_dat)),
    "AEDAT2": ("a.aedat", write_aedat2),
    "AEDAT3.1": ("a.aedat", write_aedat3),
    "AEDAT4": ("a.aedat4", with_ours(write_aedat4)),
    "Event Stream": ("a.es", with_faery),
    "CSV": ("a.csv", with_evutils()),
    "npz": ("a.npz", write_npz),
}


def read_with_dv(path: Path) -> Any:
    recording = dv.io.MonoCameraRecording(str(path))
    return np.concatenate([batch.numpy() for batch in iter(recording.getNextEventBatch, None)])


PEERS: dict[str, Callable[[Path], Any]] = {
    "evutils": lambda path: EventReader(path).read_all(),
    "faery": lambda path: faery.events_stream_from_file(path).to_array(),
    "eventcv": lambda path: eventcv.load(str(path)),
    "dv-processing": read_with_dv,
}


def rate(read: Callable[[Path], Any], path: Path, count: int, repeats: int) -> float:
    """In million events a second; 0 for a reader that refuses the file or loses events."""
    best = 0.0
    for _ in range(repeats):
        started = time.perf_counter()
        try:
            events = read(path)
        except Exception:
            return 0
        best = max(best, (len(events) == count) * count / 1e6 / (time.perf_counter() - started))
        del events
    return best


def compare(path: Path, count: int) -> list[str]:
    readers = {
        name: read
        for name, read in PEERS.items()
        if name != "dv-processing" or path.suffix == ".aedat4"
    }
    peer = max(readers, key=lambda name: rate(readers[name], path, count, 1))
    row, cores = [peer], os.sched_getaffinity(0)
    for allowed in ({min(cores)}, cores):
        os.sched_setaffinity(0, allowed)
        ours, theirs = (
            rate(read, path, count, REPEATS) for read in (evdata.read_events, readers[peer])
        )
        row += [f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.1f}x"]
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=list(FORMATS))
    parser.add_argument("--events", type=float, default=2e7)
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        seeds, long = inputs.seeds(Path(folder)), Path(folder, "long")
        for name in options.formats:
            file_name, write = FORMATS[name]
            # Every format holds VGA. EVT3's speed depends on the scene, so it gets them all.
            for scene in (
                seeds if name == "EVT3" else ["VGA" if "VGA" in seeds else next(iter(seeds))]
            ):
                inputs.write_long(long, seeds[scene], int(options.events))
                events = evdata.read_events(long)
                write(path := Path(folder, file_name), events)
                rows.append([f"{name}, {scene}", *compare(path, len(events))])
    columns = ["evdata", "Peer", "Speed-up"]
    print_table(
        f"A file of {options.events / 1e6:.0f} M events to arrays, in million events a second",
        [
            "File",
            "Fastest peer",
            *(f"{c}, {n}" for n in ("one core", "all cores") for c in columns),
        ],
        rows,
    )


if __name__ == "__main__":
    main()
