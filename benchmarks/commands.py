"""Time and peak memory of each command, and the time of each public call.

python -m benchmarks.commands [WALK ...] [--passes cold,small,large]

The inputs are simulated. The large ones last ten times as long as the small ones. The cold pass
takes the small ones with an empty numba cache, which fills as it goes, as after installing.
"""

import argparse
import os
import shlex
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import evdata
from benchmarks.processes import run_process
from benchmarks.tables import print_table
from evdata.represent import Eros, Histogram
from evdata.simulate.flight import Flight
from evdata.simulate.stages import FlightOptions

# {s} is the length of a recording in seconds. The drone's walk needs the data's before it.
WALKS = {
    "data": """
        --help
        simulate drone sim --flights 1 --seconds {s}
        info flight-01.raw
        ingest data {{name}} {{name}}.raw {{name}}.mp4
        simulate video filmed take flight-01.mp4
        record recorded take replay:flight-01.raw
        rig export sim chain.yaml
        rig import data chain.yaml
        sync data
        label detect data --classes drone
        label transfer data
        label rename data drone uav
        split data
        check data
        tag data v1
        info data
        log data
        diff data 1 v1
        verify data
        report data --out report.html
        view data flight-01 --out flight.rrd
        export data@v1 raw --format evt3
        export data@v1 yolo --format yolo
        publish data@v1 release --license CC-BY-4.0
        copy release@v1 copy
        trim copy flight-01 --start 1
        remove copy flight-02
        revert copy 1
        gc copy
    """,
    "drone": """
        train drone data@v1 --out drone --steps 50
        eval drone data@v1 --weights drone
        deploy drone --weights drone --out drone.onnx --int8 data@v1
        predict drone flight-01.raw --weights drone --json
    """,
    "avoid": """
        simulate forest forest --flights 2 --seconds {third}
        split forest
        train avoid forest --out avoid --steps 20
        eval avoid forest --weights avoid
        deploy avoid --weights avoid --out avoid.onnx
        predict avoid forest forest-001 --json
    """,
    "ball": """
        simulate ball ball --rallies 2 --seconds {tenth} --no-frames
        label ball ball
        split ball
        train ball ball --out tuned --steps 50
        eval ball ball --weights tuned --methods events
        predict ball ball rally-01 --json
    """,
    "board": """
        target aprilgrid
        simulate board board --seconds {s} --width 320
        calibrate board board --target aprilgrid.yaml
    """,
}
_SECONDS = {"cold": 3, "small": 3, "large": 30}


def film(folder: Path, seconds: float) -> None:
    for seed in (1, 2):
        raw = folder / f"flight-{seed:02}.raw"
        Flight(FlightOptions(seed=seed, seconds=seconds)).write(raw, raw.with_suffix(".mp4"))


def walk(lines: list[str], folder: Path, name: str) -> list[str]:
    cache = {"NUMBA_CACHE_DIR": str(folder / "numba")} if name == "cold" else {}
    cells, length = [], _SECONDS[name]
    for line in lines:
        words = shlex.split(line.format(s=length, third=length / 3, tenth=length / 10))
        seconds, peak = run_process("-m", "evdata", *words, cwd=folder, env=os.environ | cache)
        cells.append(f"{seconds:.1f}" if name == "cold" else f"{seconds:.2f}, {peak:.0f} MB")
        print(name, *words, cells[-1], file=sys.stderr)
    return cells


def calls(folder: Path) -> dict[str, str]:
    path, raw = folder / "data", folder / "flight-01.raw"
    recording = evdata.open(path)["flight-01"]
    events, frames = recording.events(), recording.frames()
    t = int(frames.times[len(frames) // 2])
    window, eros = events.window(t, t + 33_333), Eros(events.size, radius=10)
    numbers = iter(range(10**6))

    def edit() -> None:
        box = evdata.make_boxes(t=t, x=next(numbers), y=0, w=9, h=9)
        recording.write_labels("events", box, times=[t])

    timed: dict[str, Callable[[], object]] = {
        "read_events, of the whole file": lambda: evdata.read_events(raw),
        "open, and find a recording": lambda: evdata.open(path)["flight-01"],
        "window, of 33 ms": lambda: events.window(t, t + 33_333),
        "render, of 33 ms": lambda: events.render(Histogram(), t, t + 33_333),
        "Histogram": lambda: Histogram()(window),
        "Eros: update and surface": lambda: (eros.update(window), eros.surface()),
        "A random frame": lambda: frames[next(numbers) * 37 % len(frames)],
        "at": lambda: recording.at(t),
        "labels": lambda: evdata.open(path)["flight-01"].labels["events"].boxes,
        "write_labels, of one box": edit,
        "rig.transform": lambda: recording.rig.transform("events", "rgb"),
    }
    return {
        name: f"{sorted(timeit.repeat(call, number=1, repeat=9))[4] * 1000:.2f}"
        for name, call in timed.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("walks", nargs="*", default=list(WALKS))
    parser.add_argument("--passes", default=",".join(_SECONDS))
    arguments = parser.parse_args()
    passes = arguments.passes.split(",")
    lines = [line.strip() for name in arguments.walks for line in WALKS[name].strip().splitlines()]
    columns, call_columns = [], {}
    for name in passes:
        with tempfile.TemporaryDirectory() as folder:
            if "data" in arguments.walks:
                film(Path(folder), _SECONDS[name])
            columns.append(walk(lines, Path(folder), name))
            if name != "cold" and "data" in arguments.walks:
                call_columns[name] = calls(Path(folder))
    shown = [f"`{line.format(s='S', third='S/3', tenth='S/10')}`" for line in lines]
    rows = [list(row) for row in zip(shown, *columns, strict=True)]
    print_table("Commands, in seconds", ["Command", *passes], rows)
    if call_columns:
        names = next(iter(call_columns.values()))
        rows = [[name, *(column[name] for column in call_columns.values())] for name in names]
        print_table("Calls, in milliseconds", ["Call", *call_columns], rows)


if __name__ == "__main__":
    main()
