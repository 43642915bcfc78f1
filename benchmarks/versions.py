"""Raced commits, kills, and the cost of versions: `python -m benchmarks.versions`."""

import itertools
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import evdata
from benchmarks.tables import print_table
from benchmarks.versions_s3 import s3_server
from evdata import stages
from evdata.core.labels import Labels
from evdata.store.change import Change
from evdata.store.dataset import is_dataset

_WRITES = {"open", "os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir"}


def events_file(path: Path, seed: int = 0, count: int = 5000) -> Path:
    random = np.random.default_rng(seed)
    rows = np.zeros(count, [("t", "<i8"), ("x", "<u2"), ("y", "<u2"), ("p", "u1")])
    rows["t"] = np.sort(random.integers(0, 1_000_000, count))
    for name, limit in ("x", 320), ("y", 240), ("p", 2):
        rows[name] = random.integers(0, limit, count)
    np.save(path, rows)
    return path


def _commit_many(location: str, worker: int, count: int) -> None:
    for number in range(count):
        evdata.open(location).commit(Change({"take": {f"meta/{worker}-{number}": "x"}}), "race")


def race(location: str, processes: int, each: int) -> int:
    """How many of the commits, all to one recording, are in the end result."""
    with multiprocessing.get_context("spawn").Pool(processes) as pool:
        pool.starmap(_commit_many, [(location, n, each) for n in range(processes)], chunksize=1)
    dataset = evdata.open(location)
    assert dataset.version == 1 + len(dataset["take"].meta)
    return len(dataset["take"].meta)


def _until_write(action: Callable[[], object], number: int) -> None:
    counter = itertools.count()

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        is_read = event == "open" and not int(arguments[2]) & os.O_CREAT
        if event in _WRITES and not is_read and next(counter) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)
    action()


def contents(location: str) -> dict[str, object]:
    """What a dataset holds, after checking all its files."""
    if not is_dataset(location):
        return {}
    stages.verify(location)
    return {
        name: (r.fingerprint("streams"), [r.labels.fingerprint(each) for each in r.labels])
        for name, r in evdata.open(location).items()
    }


def kills(folder: Path, every: int = 1) -> dict[str, int]:
    """Kill each command before each of its file operations. Return how many kills each took.

    After a kill the dataset must be as before or as after, and running again must finish the job.
    """
    source, start, work = (folder / name for name in ("source", "start", "work"))
    first, second = (events_file(folder / f"{n}.npy", n) for n in range(2))
    stages.ingest(source, "other", [second])
    stages.tag(source, "v1")
    stages.ingest(start, "gone", [second])
    stages.ingest(start, "take", [first])
    stages.remove(start, "gone")
    box = evdata.make_boxes(t=5, x=1, y=2, w=3, h=4)
    actions: dict[str, Callable[[], object]] = {
        "ingest": lambda: stages.ingest(work, "other", [second]),
        "commit": lambda: evdata.open(work)["take"].write_labels("events", box),
        "copy": lambda: stages.copy(source, work),
        "trim": lambda: stages.trim(work, "take", start=0.2),
        "gc": lambda: stages.gc(work, expire_days=0, grace_hours=0),
        "publish": lambda: (stages.publish(f"{source}@v1", work), evdata.open(f"{work}@v1")),
    }

    def reset(name: str) -> dict[str, object]:
        shutil.rmtree(work, ignore_errors=True)
        if name != "publish":
            shutil.copytree(start, work)
        return contents(str(work))

    counts = dict.fromkeys(actions, 0)
    for name, action in actions.items():
        before = reset(name)
        action()
        after = contents(str(work))
        for number in itertools.count(0, every):
            reset(name)
            child = multiprocessing.get_context("fork").Process(
                target=_until_write, args=(action, number)
            )
            child.start()
            child.join()
            if child.exitcode == 0:
                break
            assert child.exitcode == -signal.SIGKILL
            assert contents(str(work)) in (before, after), (name, number)
            action()
            assert contents(str(work)) == after, (name, number)
            counts[name] += 1
    return counts


def one_box_edit(location: Path, frames: int) -> int:
    """The bytes that moving one box adds, in a set with three boxes on each of many frames."""
    recording, random = evdata.open(location)["take"], np.random.default_rng(0)
    t = np.repeat(np.arange(frames) * 33_333, 3)
    sides = {side: random.uniform(1, 100, len(t)) for side in "xywh"}
    boxes = evdata.make_boxes(t=t, track_id=np.arange(len(t)) % 3, **sides)
    layer = recording.labels.store("events", Labels.of("events", ["drone"], boxes))
    recording.dataset.commit(Change({"take": {"labels/events": layer}}), "label")
    before, edited = _size(location), boxes[30:33].copy()
    edited["x"][0] += 2
    recording.write_labels("events", edited, times=edited["t"][:1])
    return _size(location) - before


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def grow(location: Path, count: int) -> None:
    """To `count` recordings in as many versions. They share one stream, and differ in metadata."""
    dataset = evdata.open(location)
    stream = dataset["take"].record.streams["events"]
    for number in range(1, count):
        entries = {"streams/events": stream, "meta/number": str(number)}
        dataset.commit(Change({f"take-{number:04}": entries}), f"ingest: take-{number:04}")


def _seconds(call: Callable[[], object]) -> str:
    times = []
    for _ in range(3):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return f"{min(times):.3f} s"


def _python(*words: object) -> None:
    subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        file, large, rows = events_file(folder / "take.npy"), folder / "large", []
        for name in ("s3", "kills"):
            (folder / name).mkdir()
        for name, count in kills(folder / "kills").items():
            rows.append([f"Kills of {name} that left a valid dataset", f"{count} of {count}"])

        stages.ingest(large, "take", [file])
        grow(large, 1000)
        listing = f"import evdata; list(evdata.open({str(large)!r}))"
        rows += [
            ["1,000 versions: open and list", _seconds(lambda: list(evdata.open(large)))],
            ["The same with Python's start", _seconds(lambda: _python("-c", listing))],
            ["1,000 versions: `log`", _seconds(lambda: stages.log(large))],
            ["The same as a command", _seconds(lambda: _python("-m", "evdata", "log", large))],
            ["A one-box edit among 300,000 boxes", f"{one_box_edit(large, 100_000):,} bytes"],
        ]

        def raced(place: str, location: str) -> None:
            stages.ingest(location, "take", [file])
            rows.append([f"Commits kept, 8 processes, {place}", f"{race(location, 8, 25)} of 200"])

        raced("disk", str(folder / "raced"))
        if shutil.which("weed"):
            with s3_server(folder / "s3") as bucket:
                raced("SeaweedFS S3", f"{bucket}/raced")
        else:
            rows.append(["Commits kept on S3", "not run: `weed` is not on PATH"])
    print_table("Versions", ["Check", "Result"], rows)


if __name__ == "__main__":
    main()
