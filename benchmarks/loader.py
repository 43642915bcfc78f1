"""Times a two-worker DataLoader beside a tonic pipeline over DSEC-style HDF5."""

import time
from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from typing import Any

import h5py
import numpy as np
import tonic
import torch

import evdata
from benchmarks.tables import print_table
from benchmarks.timing import Stored, events_option, stored_inputs
from evdata.represent import Histogram
from evdata.tasks.loading import Samples, WindowDataset

WINDOW_US, BATCH, WORKERS = 33_000, 8, 2
WARM_UP_BATCHES, SECONDS = 4, 2


class TonicWindows(torch.utils.data.Dataset):
    def __init__(self, stored: Stored, starts_ms: list[int]) -> None:
        self._path, self._starts_ms = stored.hdf5, starts_ms
        self._frame = tonic.transforms.ToImage((*stored.seed.size, 2))

    @cached_property
    def _opened(self) -> tuple[np.ndarray, list[Any]]:
        file = h5py.File(self._path)
        return file["ms_to_idx"][:], [file[f"events/{name}"] for name in "xytp"]

    def __len__(self) -> int:
        return len(self._starts_ms)

    def __getitem__(self, number: int) -> np.ndarray:
        (index, columns), ms = self._opened, self._starts_ms[number]
        rows = slice(index[ms], index[min(ms + WINDOW_US // 1000, len(index) - 1)])
        return self._frame(tonic.io.make_structured_array(*(column[rows] for column in columns)))


def samples_per_second(loader: Iterable[Any]) -> float:
    batches, count = iter(loader), 0
    # Workers load ahead, so as many batches are in the making at the end as at the start.
    list(islice(batches, WARM_UP_BATCHES))
    started = time.perf_counter()
    while time.perf_counter() < started + SECONDS or count % WORKERS:
        next(batches)
        count += 1
    return BATCH * count / (time.perf_counter() - started)


def row(stored: Stored) -> list[str]:
    samples = Samples(evdata.open(stored.dataset), label_set=None, every_us=WINDOW_US)
    ours = WindowDataset(samples, Histogram())
    theirs = TonicWindows(stored, [(sample.t - WINDOW_US // 2) // 1000 for sample in samples])
    if not np.array_equal(ours[1]["events"], TonicWindows(stored, [33])[0].clip(0, 255)):
        raise AssertionError("evdata and tonic disagree on a histogram")
    endless = torch.utils.data.RandomSampler(theirs, num_samples=10**9)
    rates = [
        samples_per_second(ours.loader(BATCH, workers=WORKERS, steps=10**9)),
        samples_per_second(
            torch.utils.data.DataLoader(theirs, BATCH, sampler=endless, num_workers=WORKERS)
        ),
    ]
    return [stored.label, *(f"{rate:,.0f}" for rate in rates), f"{rates[0] / rates[1]:.1f}x"]


def main() -> None:
    print_table(
        f"Random 33 ms histograms a second, in batches of {BATCH} from {WORKERS} workers",
        ["Input", "evdata", "h5py + tonic", "Speed-up"],
        [row(stored) for stored in stored_inputs(events_option(__doc__, 5e7))],
    )


if __name__ == "__main__":
    main()
