"""What a gyroscope takes out of a shaking camera's events, against the simulator's truth.

python -m benchmarks.shake [--steps 400]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import evdata
from benchmarks.tables import print_table
from evdata import stages
from evdata.represent.steadying import Gyroscope, steadied
from evdata.simulate.shake import Shake
from evdata.tasks.drone.gyro_fit import fit_mount

FLIGHTS, SECONDS, DEGREES = 6, 2, 3
_POINTS, _INSTANTS, _REACH_US = 200, 20, 16_666
_CASES = {
    "lens and clock known": (True, 0, 1),
    "the gyroscope 60 ms late, at 200 Hz": (True, 60_000, 5),
    "no lens, and an unsynced clock": (False, 10**12, 1),
}
"""Whether the lens is known, an offset of the gyroscope's clock, and the step between its rows."""


def smears(recording, shake, gyroscope, mount) -> np.ndarray:
    """How far fixed points' events lie from their places at the frame's time, before and after."""
    camera, random = recording.rig["events"], np.random.default_rng(0)
    start_us, found = int(recording["imu"].times[0]) - shake.delay_us, []
    after = np.linspace(-_REACH_US, _REACH_US, _POINTS).astype(int)
    for seconds in np.linspace(0.1, SECONDS - 0.1, _INSTANTS):
        places, t = (
            random.uniform(0.15, 0.85, (_POINTS, 2)) * camera.size,
            start_us + round(seconds * 1e6),
        )
        rays = camera.unproject(places) @ shake.rig_from_world(seconds)[:3, :3]
        poses = np.array([shake.rig_from_world(seconds + us / 1e6)[:3, :3] for us in after])
        x, y = np.rint(camera.project(np.einsum("nij,nj->ni", poses, rays))).T
        raw = evdata.Events(t + after, x, y, np.ones(_POINTS), camera.size)
        each = raw, steadied(raw, t, gyroscope, mount)
        found.append([np.hypot(*(np.c_[e.x, e.y] - places).T).mean() for e in each])
    return np.mean(found, axis=0)


def fits(dataset: Path) -> None:
    rows = []
    for case, (has_lens, offset_us, step) in _CASES.items():
        found, started = [], time.process_time()
        for seed, recording in enumerate(evdata.open(dataset).values(), 1):
            events, readings = recording.events(), recording["imu"].rows[::step].copy()
            readings["t"] += offset_us
            gyroscope, camera = Gyroscope(readings), recording.rig["events"] if has_lens else None
            likely_us = 0 if offset_us < 10**6 else None
            try:
                mount = fit_mount(events, events.span, gyroscope, camera, likely_us).mount
            except evdata.EvdataError:
                continue
            found.append(smears(recording, Shake(DEGREES, seed), gyroscope, mount))
        (before, after), worst = np.mean(found, axis=0), np.max(found, axis=0)[1]
        seconds = (time.process_time() - started) / FLIGHTS
        numbers = (f"{value:.2f}" for value in (before, after, worst))
        rows.append([case, f"{len(found)} of {FLIGHTS}", *numbers, f"{seconds:.1f}"])
    header = ["Case", "Fitted", "Before (px)", "After (px)", "Worst flight", "CPU s a flight"]
    print_table("Events' distance from their true place; whole pixels leave 0.5", header, rows)


def detection(dataset: Path, steps: int) -> None:
    stages.split(dataset, val=[f"flight-{FLIGHTS - n:02}" for n in range(2)])
    rows = []
    for steady in (False, True):
        run = dataset.with_name(f"steady-{steady}")
        stages.train_drone(dataset, out=run, labels="truth.events", steps=steps, steady=steady)
        scores = stages.eval_drone(dataset, weights=run)
        numbers = (f"{scores[key]:.3f}" for key in ("map50", "map50_95"))
        rows.append(["steadied" if steady else "as recorded", *numbers, str(scores["boxes"])])
    print_table(f"After {steps} steps", ["Frames", "mAP50", "mAP50-95", "Boxes"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=0, help="also train with and without --steady")
    parser.add_argument("--folder", type=Path, help="keep the flights here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        flights = (arguments.folder or Path(scratch)) / "dataset"
        stages.simulate_drone(flights, flights=FLIGHTS, seconds=SECONDS, shake_deg=DEGREES)
        fits(flights)
        if arguments.steps:
            detection(flights, arguments.steps)
