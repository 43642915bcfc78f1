"""The table tennis paper's Table I on simulated rallies, and the ball in a real Newton's cradle."""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

import evdata
from benchmarks.tables import print_table
from evdata.tasks.ball.see.detect import detect_events
from evdata.tasks.ball.see.evaluate import detected
from evdata.tasks.ball.see.judge import load_judge
from evdata.tasks.ball.see.metrics import DetectionScores, table
from evdata.tasks.ball.see.stages import METHODS
from evdata.tasks.ball.see.truth import labelled_in

CRADLE = Path(__file__).parents[2] / "shared/data/paired/cradle_davis346.aedat4"
SCENES = {
    "default": {"frames": True},
    "small": {"focal_px": 750},
    "large": {"focal_px": 1900},
    "dark, fast": {"ball": "dark", "min_speed": 18},
    "slow, noisy": {"min_speed": 4, "max_speed": 7, "noise_hz": 5},
    "sluggish sensor": {"latency_us": 500, "refractory_us": 500, "threshold": 0.3},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=500)
    parser.add_argument("--rallies", type=int, default=1, help="of each scene")
    parser.add_argument("--seconds", type=float, default=1.5)
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS)
    parser.add_argument("--weights", type=Path, help="also score the pipeline with this network")
    parser.add_argument("--keep", type=Path, help="a folder in which the rallies are kept")
    arguments = parser.parse_args()
    methods = {name: (name, None) for name in arguments.methods}
    if arguments.weights:
        methods["events, trained"] = "events", load_judge(arguments.weights)
    by_method, by_scene = defaultdict(DetectionScores), defaultdict(DetectionScores)
    with tempfile.TemporaryDirectory() as folder:
        for number, (scene, options) in enumerate(SCENES.items()):
            seed = arguments.seed + number * arguments.rallies
            path = Path(arguments.keep or folder, f"from-{seed}")
            sizes = {"rallies": arguments.rallies, "seconds": arguments.seconds, "seed": seed}
            evdata.stages.simulate_ball(path, **{"frames": False} | sizes | options)
            for recording in evdata.open(path).values():
                for name, (method, judge) in methods.items():
                    kind = "frames" if method == "frames" else "events"
                    for each in labelled_in(recording, kind, None):
                        (found, cpu_s), truth = detected(each, method, judge), each.truth()
                        by_method[name].add(found, truth, each.span, cpu_s)
                        if name == "events":
                            by_scene[scene].add(found, truth, each.span, cpu_s)
    for title, scores in (("All scenes", by_method), ("The pipeline by scene", by_scene)):
        header, *rows = table({name: each.facts() for name, each in scores.items()})
        print_table(title, header, rows)
    if CRADLE.exists():
        print_cradle()


def print_cradle() -> None:
    events = evdata.read_events(CRADLE)
    found, rows = detect_events(events), []
    for track in np.split(found, np.flatnonzero(np.diff(found["track_id"])) + 1):
        ms, x = (track["t"][[0, -1]] - events.t[0]) // 1000, track["x"][[0, -1]].round()
        spans = ["{:.0f} to {:.0f}".format(*ends) for ends in (ms, x)]
        rows.append([*spans, f"{track['radius'].mean():.1f}", str(len(track))])
    print_table("Tracks in the real cradle", ["ms", "x", "radius, px", "detections"], rows)


if __name__ == "__main__":
    main()
