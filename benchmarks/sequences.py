"""Reads events from HDF5, laid out as DSEC, M3ED and MVSEC store them, beside the peers.

Each reader loads a whole file into memory. One that returns other events is marked wrong.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import hdf5plugin
import numpy as np

import evdata
from benchmarks import inputs
from benchmarks.tables import print_table
from evdata import Events

OFFSET_US = 49_599_300_523
EPOCH_US = 1_504_645_177_000_000
REPEATS = 3


def write_dsec(file: h5py.File, events: Events, **filters: object) -> np.ndarray:
    """Each writer returns the times that a reader should give."""
    filters = filters or dict(hdf5plugin.Blosc("zstd", 1, hdf5plugin.Blosc.SHUFFLE))
    for name, column, dtype in zip("txyp", events.columns, "IHHB", strict=True):
        file.create_dataset(f"events/{name}", None, dtype, column, chunks=(40_000,), **filters)
    file["ms_to_idx"] = np.searchsorted(events.t, np.arange(0, events.t[-1], 1000))
    file["t_offset"] = OFFSET_US
    return events.t + OFFSET_US


def write_gzip(file: h5py.File, events: Events) -> np.ndarray:
    return write_dsec(file, events, compression="gzip", compression_opts=1, shuffle=True)


def write_m3ed(file: h5py.File, events: Events) -> np.ndarray:
    group = file.create_group("prophesee/left")
    for name, column, dtype in zip("txyp", events.columns, "qHHb", strict=True):
        group.create_dataset(name, None, dtype, column, chunks=(40_000,), compression="lzf")
    group["ms_map_idx"] = np.searchsorted(events.t, np.arange(0, events.t[-1], 1000))
    return events.t


def write_mvsec(file: h5py.File, events: Events) -> np.ndarray:
    t = events.t + EPOCH_US
    file["davis/left/events"] = np.stack([events.x, events.y, t / 1e6, events.p * 2.0 - 1], -1)
    return t


def with_h5py(path: Path) -> tuple[np.ndarray, ...]:
    """As each dataset's own loader does."""
    with h5py.File(path) as file:
        if "davis" in file:
            x, y, t, p = file["davis/left/events"][:].T
            return np.rint(t * 1e6).astype("i8"), x.astype("u2"), y.astype("u2"), p > 0
        t, x, y, p = (file.get("events", file.get("prophesee/left"))[name][:] for name in "txyp")
        return t + file["t_offset"][()] if "t_offset" in file else t, x, y, p


def with_evutils(path: Path) -> tuple[np.ndarray, ...]:
    from evutils.io import EventReader

    events = EventReader(path).read_all()
    return events.t, events.x, events.y, events.p


def with_eventcv(path: Path, size: tuple[int, int]) -> Callable[[], tuple[np.ndarray, ...]]:
    """Its events are turned into arrays after the clock has stopped."""
    import eventcv

    stream = eventcv.load(str(path), sensor_size=size, time_unit="us")
    return lambda: tuple(stream.numpy().T[[2, 0, 1, 3]])


def rate(read: Callable[[], object], truth: tuple[np.ndarray, ...]) -> float | str:
    """Million events a second at best, or why there is no figure."""
    seconds = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        try:
            result = read()
        except (ImportError, OSError, ValueError) as error:
            return "absent" if isinstance(error, ImportError) else "refuses"
        seconds.append(time.perf_counter() - start)
        columns, result = result() if callable(result) else result, None
        if not all(map(np.array_equal, columns, truth)):
            return "wrong"
    return len(truth[0]) / min(seconds) / 1e6


def row(name: str, write: Callable[..., np.ndarray], events: Events, path: Path) -> list[str]:
    with h5py.File(path, "w") as file:
        truth = (write(file, events), *events.columns[1:])
    ours, *peers = rates = [
        rate(lambda: evdata.read_events(path, size=events.size).columns, truth),
        rate(lambda: with_h5py(path), truth),
        rate(lambda: with_evutils(path), truth),
        rate(lambda: with_eventcv(path, events.size), truth),
    ]
    best = max(peer for peer in peers if isinstance(peer, float))
    ratio = f"{ours / best:.2f}" if isinstance(ours, float) else ours
    return [name, *(f"{r:.0f}" if isinstance(r, float) else r for r in rates), ratio]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=float, default=20e6)
    count = int(parser.parse_args().events)
    layouts = {
        "DSEC (Blosc-zstd)": write_dsec,
        "DSEC layout, gzip": write_gzip,
        "M3ED (LZF)": write_m3ed,
        "MVSEC (float64 rows)": write_mvsec,
    }
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        name, seed = next(iter(inputs.seeds(scratch).items()))
        inputs.write_long(scratch / "long.raw", seed, count)
        events = evdata.read_events(scratch / "long.raw")[:count]
        rows = [
            row(*layout, events, scratch / f"{n}.h5") for n, layout in enumerate(layouts.items())
        ]
    print_table(
        f"Reading HDF5, in million events a second ({count / 1e6:g} M events of the {name} sample)",
        ["Layout", "evdata", "h5py", "evutils", "eventcv", "evdata / best peer"],
        rows,
    )


if __name__ == "__main__":
    main()
