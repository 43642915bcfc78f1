"""How well `train drone` does on the public drone clips, beside the paper's recipe.

python -m benchmarks.drone FOLDER [--test SITE] [--val SITE] [--runs default paper ...]

The events are simulated from the videos, and the published boxes are used as they are. Neighbouring
clips can be cuts of one flight, so each site lies wholly on one side of the split. Every run gets
the CPU time that the default took. FOLDER keeps what is done, so a second call goes on from there.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.inputs import SAMPLES
from benchmarks.labelling_drones import OPTIONS as DETR
from benchmarks.tables import print_table
from evdata import open as open_dataset
from evdata import stages

SITES = {
    "field": range(1, 26, 2),
    "hill": [*range(27, 42, 2), 69],
    "pasture": range(43, 54, 2),
    "forest": [number for number in range(55, 80, 2) if number != 69],
}
"""Clips 43 and 69 are each from a place of their own."""
RUNS: dict[str, dict[str, Any]] = {
    "default": {},
    "auto-labels": {"labels": "auto.events"},
    "yolov5n": {"model": "yolov5n", "batch_size": 16},
    "paper": {"preset": "paper"},
}
_SCORES = {"map50": "mAP50", "map50_95": "mAP50-95", "centre_ap": "Centre-hit AP"}
_PROBE_SECONDS = 10


def clips(site: str) -> list[str]:
    return [f"drone_{number:03}" for number in SITES[site]]


def build(dataset: Path, test: str, val: str) -> None:
    """The bird clips are declared empty. One is for validation, and two are hard negatives."""
    stages.simulate_video(dataset, "{name}", SAMPLES / "drones/{name}.mp4")
    stages.label_import(dataset, "{name}", SAMPLES / "drones/{name}.txt", on="rgb", names="drone")
    stages.label_transfer(dataset, "drone_*", tighten=False)
    stages.label_empty(dataset, "bird_*")
    stages.split(dataset, test=clips(test), val=[*clips(val), "bird_030"])


def label_by_model(dataset: Path) -> None:
    for name, recording in open_dataset(dataset).items():
        if name.startswith("drone") and recording.record.split[0].split == "train":
            stages.label_detect(dataset, name, name="auto", **DETR)
            stages.label_transfer(dataset, name, source="auto", name="auto.events")


def trained(dataset: Path, out: Path, **options: Any) -> dict[str, float]:
    """The cost of a run, which is kept beside it."""
    started = time.process_time(), time.perf_counter()
    result = stages.train_drone(dataset, out=out, **options)
    cpu, wall = time.process_time() - started[0], time.perf_counter() - started[1]
    cost = {"steps": result["steps"], "cpu_s": cpu, "wall_s": wall}
    (out / "cost.json").write_text(json.dumps(cost))
    return cost


def steps_within(dataset: Path, cpu_s: float, options: dict[str, Any]) -> int:
    """From short runs, whose difference leaves out starting and exporting."""
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(2):  # the first loads the libraries
            fixed = trained(dataset, Path(scratch), steps=1, seed=seed, **options)["cpu_s"]
        steps, spent = 2, 0.0
        while spent < _PROBE_SECONDS:
            steps *= 4
            spent = trained(dataset, Path(scratch), steps=steps, **options)["cpu_s"] - fixed
    return max(round(cpu_s / spent * (steps - 1)), 1)


def cost_of(name: str, folder: Path) -> dict[str, float]:
    dataset, out, options = folder / "dataset", folder / name, RUNS[name]
    if (out / "cost.json").exists():
        return json.loads((out / "cost.json").read_text())
    if name == "default":
        return trained(dataset, out)
    budget = cost_of("default", folder)
    if name == "auto-labels":
        label_by_model(dataset)
        return trained(dataset, out, steps=budget["steps"], **options)
    return trained(dataset, out, steps=steps_within(dataset, budget["cpu_s"], options), **options)


def print_exports(folder: Path, split: str, int8: Path) -> None:
    dataset, run = folder / "dataset", folder / "default"
    stages.deploy_drone(weights=run, out=int8, int8=dataset)
    forms = {
        "checkpoint": (run, True),
        "ONNX": (run / "model.onnx", True),
        "ONNX, INT8": (int8, True),
        "ONNX, whole frames": (run / "model.onnx", False),
    }
    rows = [
        [name, *figures(stages.eval_drone(dataset, weights=path, split=split, skip_empty=skips))]
        for name, (path, skips) in forms.items()
    ]
    print_table("The default, exported", ["", *_SCORES.values()], rows)


def figures(scores: Any) -> list[str]:
    return [f"{scores[key]:.3f}" for key in _SCORES]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--test", choices=SITES, default="hill")
    parser.add_argument("--val", choices=SITES, default="pasture")
    parser.add_argument("--runs", choices=RUNS, nargs="+", default=list(RUNS))
    parser.add_argument("--split", choices=["val", "test"], default="test", help="to score on")
    given = parser.parse_args()
    if not (dataset := given.folder / "dataset").exists():
        build(dataset, given.test, given.val)
    rows = []
    for name in given.runs:
        cost = cost_of(name, given.folder)
        scores = stages.eval_drone(
            dataset, weights=given.folder / name, labels="events", split=given.split
        )
        minutes = (f"{cost[key] / 60:.1f}" for key in ("cpu_s", "wall_s"))
        rows.append([name, f"{cost['steps']:,}", *minutes, *figures(scores)])
    title = f"{', '.join(scores['by_recording'])}: {scores['ignored_share']:.1%} of boxes ignored"
    header = ["Run", "Steps", "CPU minutes", "Minutes", *_SCORES.values()]
    print_table(title, header, rows)
    if "default" in given.runs:
        with tempfile.TemporaryDirectory() as scratch:
            print_exports(given.folder, given.split, Path(scratch, "int8.onnx"))


if __name__ == "__main__":
    main()
