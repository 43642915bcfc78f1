"""Times `evdata ingest` as a whole process, beside evutils into Blosc-zstd HDF5."""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

from benchmarks import hdf5_peer, inputs
from benchmarks.processes import run_process
from benchmarks.tables import print_table


def ingest(raw: Path, dataset: Path, hdf5: Path, repeats: int) -> list[str]:
    ours, theirs = [], []
    for _ in range(repeats):
        shutil.rmtree(dataset, ignore_errors=True)
        hdf5.unlink(missing_ok=True)
        os.sync()
        ours.append(run_process("-m", "evdata", "ingest", dataset, "take", raw))
        theirs.append(run_process(hdf5_peer.__file__, raw, hdf5))
    (our_s, peak_mb), (their_s, _) = min(ours), min(theirs)
    stored = sum(path.stat().st_size for path in dataset.rglob("*") if path.is_file())
    share = stored / hdf5.stat().st_size
    speed_up = their_s / our_s
    return [
        f"{our_s:.2f} s",
        f"{their_s:.2f} s",
        f"{speed_up:.1f}x",
        f"{share:.2f}",
        f"{peak_mb:.0f} MB",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=float, default=1e8, help="events in each input")
    parser.add_argument("--repeats", type=int, default=3)
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("long.raw", "dataset", "long.h5")]
        for name, seed in inputs.seeds(Path(folder)).items():
            inputs.write_long(files[0], seed, int(options.events))
            rate = len(seed) / (seed.t[-1] - seed.t[0])
            rows.append([f"{name}, {rate:.2g} M events/s", *ingest(*files, options.repeats)])
    print_table(
        f"Ingest of {options.events / 1e6:.0f} M EVT3 events, best of {options.repeats}",
        ["Input", "evdata", "evutils + h5py", "Speed-up", "Bytes, as a share", "Peak memory"],
        rows,
    )


if __name__ == "__main__":
    main()
