"""Times ingest and window reading beside the peers, in one run. Run it with `make bench`."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import eventcv
import numpy as np

import evdata
from benchmarks import hdf5_peer, inputs
from evdata.represent import Histogram

REPEATS = 3
WINDOWS = 100


def run_process(*words: object) -> tuple[float, float]:
    """Wall seconds and peak megabytes."""
    started = time.perf_counter()
    # A small launcher, because a child's peak memory starts from its parent's.
    launcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=-3); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = subprocess.check_output(
        [sys.executable, "-S", "-c", launcher, sys.executable, *map(str, words)]
    )
    return time.perf_counter() - started, int(peak) / (2**20 if sys.platform == "darwin" else 2**10)


def ingest(raw: Path, dataset: Path, hdf5: Path) -> list[str]:
    ours, theirs = [], []
    for _ in range(REPEATS):
        shutil.rmtree(dataset, ignore_errors=True)
        hdf5.unlink(missing_ok=True)
        os.sync()
        ours.append(run_process("-m", "evdata", "ingest", dataset, "take", raw))
        theirs.append(run_process(hdf5_peer.__file__, raw, hdf5))
    (our_s, peak_mb), (their_s, _) = min(ours), min(theirs)
    stored = sum(path.stat().st_size for path in dataset.rglob("*") if path.is_file())
    return [
        f"{our_s:.2f} s",
        f"{their_s:.2f} s",
        f"{their_s / our_s:.1f}x",
        f"{stored / hdf5.stat().st_size:.2f}",
        f"{peak_mb:.0f} MB",
    ]


def windows(raw: Path, dataset: Path, hdf5: Path, length_us: int) -> list[str]:
    stream = evdata.open(dataset)["take"]["events"]
    from_hdf5, from_raw = hdf5_peer.Windows(str(hdf5), stream.size), eventcv.open(str(raw))
    first, stop = stream.span
    # New windows each round, so that no reader's cache has seen them.
    rounds = np.random.default_rng(0).integers(first, stop - length_us - 1000, (REPEATS, WINDOWS))
    readers: list[Callable[[int, int], np.ndarray]] = [
        lambda t0, t1: stream.render(Histogram(), t0, t1),
        from_hdf5.histogram,
        lambda t0, t1: from_raw.slice(t0_us=t0, t1_us=t1).flatten(normalize=False).numpy(),
    ]
    ours, theirs, _ = (read(first, first + length_us) for read in readers)
    if not np.array_equal(ours, theirs[..., [2, 0]].transpose(2, 0, 1)):
        raise AssertionError("evdata and evutils disagree on a histogram")

    def cpu_ms(read: Callable[[int, int], np.ndarray], starts: list[int]) -> float:
        started = time.process_time()
        for t0 in starts:
            read(t0, t0 + length_us)
        return (time.process_time() - started) * 1000 / WINDOWS

    best = np.min(
        [[cpu_ms(read, starts) for read in readers] for starts in rounds.tolist()], axis=0
    )
    return [*(f"{ms:.2f} ms" for ms in best), f"{best[1:].min() / best[0]:.1f}x"]


def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=float, default=1e8, help="events in each input")
    count = int(parser.parse_args().events)
    ingest_rows, window_rows = [], []
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("long.raw", "dataset", "long.h5")]
        for name, seed in inputs.seeds(Path(folder)).items():
            print(f"timing {name}", file=sys.stderr)
            inputs.write_long(files[0], seed, count)
            label = f"{name}, {len(seed) / np.ptp(seed.t):.2g} M events/s"
            ingest_rows.append([label, *ingest(*files)])
            window_rows += [
                [label, f"{us / 1000:.0f} ms", *windows(*files, us)] for us in (33_000, 1000)
            ]
    print_table(
        f"Ingest of {count / 1e6:.0f} M EVT3 events, whole process, best of {REPEATS}",
        [
            "Input",
            "evdata",
            "evutils + h5py",
            "Speed-up",
            "Bytes, as a share",
            "evdata's peak memory",
        ],
        ingest_rows,
    )
    print_table(
        f"A random window to a histogram, CPU time, mean of {WINDOWS}",
        ["Input", "Window", "evdata", "h5py + evutils", "eventcv on RAW", "Speed-up on the better"],
        window_rows,
    )


if __name__ == "__main__":
    main()
