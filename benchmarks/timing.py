"""What the loading benchmarks share."""

import argparse
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import evdata
from benchmarks import hdf5_peer, inputs
from evdata import Events

ROUNDS = 3


class Stored(NamedTuple):
    """One long recording in each reader's format. Ours is the recording `take`."""

    label: str
    seed: Events
    raw: Path
    dataset: Path
    hdf5: Path


def events_option(description: str | None, default: float) -> int:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--events", type=float, default=default, help="events in each input")
    return int(parser.parse_args().events)


def labelled_seeds(scratch: Path) -> Iterator[tuple[str, Events]]:
    for name, seed in inputs.seeds(scratch).items():
        print(f"timing {name}", file=sys.stderr)
        yield f"{name}, {len(seed) / np.ptp(seed.t):.2g} M/s", seed


def stored_inputs(count: int) -> Iterator[Stored]:
    with tempfile.TemporaryDirectory() as folder:
        raw, dataset, hdf5 = (Path(folder, name) for name in ("long.raw", "dataset", "long.h5"))
        for label, seed in labelled_seeds(Path(folder)):
            store(seed, count, raw, dataset)
            hdf5_peer.convert(str(raw), str(hdf5))
            yield Stored(label, seed, raw, dataset, hdf5)
            hdf5.unlink()


def store(seed: Events, count: int, raw: Path, dataset: Path) -> None:
    shutil.rmtree(dataset, ignore_errors=True)
    raw.unlink(missing_ok=True)
    inputs.write_long(raw, seed, count)
    evdata.stages.ingest(dataset, "take", [raw])


def cpu_seconds(calls: Sequence[Callable[[Any], object]], rounds: Sequence[Sequence[Any]]) -> Any:
    """For each call, the mean over the arguments of its best round. The calls take turns."""

    def mean(call: Callable[[Any], object], arguments: Sequence[Any]) -> float:
        started = time.process_time()
        for argument in arguments:
            call(argument)
        return (time.process_time() - started) / len(arguments)

    return np.min([[mean(call, arguments) for call in calls] for arguments in rounds], axis=0)
