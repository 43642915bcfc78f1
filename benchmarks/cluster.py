"""One recipe on a Dask scheduler with one worker and with two, and in this process.

Each worker is a process with one thread, held to a core of its own. The scheduler and the runner
share those cores. Everything listens on 127.0.0.1.
"""

import argparse
import logging
import os
import shutil
import tempfile
import time
from pathlib import Path

from distributed import Client, LocalCluster

import evdata
from benchmarks.inputs import seeds, write_long
from benchmarks.tables import print_table

RECIPE = """
params: {raw: null, out: null}
dataset: ${out}
steps:
  - ingest: {recording: "{name}", files: "${raw}/{name}.raw"}
  - check:
      allow: gap,saturation,hot-pixels,flicker,duplicate
"""
ROUNDS = 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recordings", type=int, default=8)
    parser.add_argument("--million-events", type=float, default=16, help="in each recording")
    arguments = parser.parse_args()
    count = round(arguments.million_events * 1e6)
    cores = sorted(os.sched_getaffinity(0))[:2]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "recipe.yaml").write_text(RECIPE)
        seed = next(iter(seeds(folder).values()))
        _write(folder / "raw", seed, count, arguments.recordings)
        _write(folder / "warm", seed, 1, 6)
        os.sched_setaffinity(0, cores[:1])
        runs = {"in-process, one core": _timed(folder, None, rounds=1)}
        os.sched_setaffinity(0, cores)
        with _cluster() as cluster, Client(cluster) as client:
            for workers in (1, 2):
                cluster.scale(workers)
                client.wait_for_workers(workers)
                for address, core in zip(client.nthreads(), cores, strict=False):
                    client.run(_hold_to, core, workers=[address])
                runs[f"{workers} worker{'s' * (workers > 1)}"] = _timed(
                    folder, cluster.scheduler_address
                )
    (_, expected), (one, _), _ = runs.values()
    rows = [
        [
            name,
            *(f"{seconds[step]:.1f}" for step in ("ingest", "check", "all")),
            f"{one['all'] / seconds['all']:.2f}",
            "same" if digests == expected else "DIFFERENT",
        ]
        for name, (seconds, digests) in runs.items()
    ]
    print_table(
        f"{arguments.recordings} recordings of {count / 1e6:g} M events, in seconds",
        ["Run", "ingest", "check", "Recipe", "Speed against one worker", "Digests"],
        rows,
    )


def _cluster() -> LocalCluster:
    return LocalCluster(
        n_workers=0,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.ERROR,
    )


def _hold_to(core: int) -> None:
    for thread in Path("/proc/self/task").iterdir():
        os.sched_setaffinity(int(thread.name), [core])


def _write(folder: Path, seed: evdata.Events, count: int, recordings: int) -> None:
    folder.mkdir()
    write_long(folder / "0.raw", seed, count)
    for number in range(1, recordings):
        os.link(folder / "0.raw", folder / f"{number}.raw")


def _timed(
    folder: Path, scheduler: str | None, rounds: int = ROUNDS
) -> tuple[dict[str, float], dict[str, list[str]]]:
    """The best round, after a small one in which the workers import what they need."""
    out, timings = folder / "dataset", []
    for raw in ["warm", *["raw"] * rounds]:
        shutil.rmtree(out, ignore_errors=True)
        started = time.perf_counter()
        result = evdata.run(folder / "recipe.yaml", scheduler=scheduler, raw=folder / raw, out=out)
        steps = {step["stage"]: step["seconds"] for step in result["steps"]}
        timings.append(steps | {"all": time.perf_counter() - started})
    digests = {name: [p.digest for p in r.record.parts] for name, r in evdata.open(out).items()}
    return min(timings[1:], key=lambda seconds: seconds["all"]), digests


if __name__ == "__main__":
    main()
