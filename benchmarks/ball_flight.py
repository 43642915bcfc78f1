"""How well the ball's filter predicts real flights, and how honest it is on simulated rallies.

python -m benchmarks.ball_flight [real] [wand] [simulated] [--cache DIR] [--rallies N]
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

import evdata
from benchmarks.inputs import SAMPLES
from evdata import stages
from evdata.core.circles import CIRCLE
from evdata.core.samples import Rows, make_rows
from evdata.formats.calibration.wand_tracks import read_wand_tracks
from evdata.formats.positions import read_positions
from evdata.formats.run_folder import FLIGHT_PLOT
from evdata.tasks.ball.fly import em
from evdata.tasks.ball.fly.scoring import FlightScores, prediction_errors
from evdata.tasks.ball.fly.smoother import smooth
from evdata.tasks.ball.fly.tracker import Tracker
from evdata.tasks.ball.fly.triangulation import triangulate
from evdata.tasks.ball.fly.tuning import Tuning, load_tuning
from evdata.tasks.ball.see.detect import detect_stream

WAND = SAMPLES / "calibration/wand"
HELD_OUT = 7000
"""The first seed that is reported. The filter was developed on lower ones."""
_HALF_OF_THE_WAND_US = 31_000_000


def real() -> None:
    flights = [read_positions(path) for path in sorted((SAMPLES / "ball_flights").glob("*.csv"))]
    if not flights:
        print("The real flights are absent.\n")
        return
    seen, unseen = flights[::2], flights[1::2]

    def examples(tuning: Tuning) -> list[em.Example]:
        return [each for rows in seen for each in em.examples_of(_followed(rows, tuning)[0])]

    untuned = Tuning().wary_of([None])
    spinless = untuned.with_physics(magnus=0.0)
    tunings = {
        "tuned": em.tune(untuned, examples),
        "untuned": untuned,
        "without spin, tuned": em.tune(spinless, examples, fixed=["magnus"]),
        "without spin, untuned": spinless,
    }
    errors = {name: [_errors(rows, tuning) for rows in unseen] for name, tuning in tunings.items()}
    print(f"Tuned on {len(seen)} real flights; error 200 ms ahead on {len(unseen)} others.\n")
    _header("Filter", "Predictions", "Mean, mm", "Median", "90%", "Flights where tuned is better")
    for name, each in errors.items():
        pairs = [(a, b) for a, b in zip(errors["tuned"], each, strict=True) if len(a) and len(b)]
        wins = f"{sum(a.mean() < b.mean() for a, b in pairs)} of {len(pairs)}"
        every = 1000 * np.concatenate(each)
        figures = (f"{value:.1f}" for value in (every.mean(), *np.percentile(every, [50, 90])))
        _row(name, f"{len(every):,}", *figures, "" if name == "tuned" else wins)
    print(f"\nLearnt: {tunings['tuned'].physics}\n")


def wand(scratch: Path) -> None:
    """Four real cameras, calibrated on the first half of a wand's take and tried on the second."""
    stages.rig_import(dataset := scratch / "wand", WAND, unit="mm")
    halves, later = {}, {}
    for path in sorted(WAND.glob("*.csv")):
        times, pixels = read_wand_tracks(path)
        halves[path.stem], is_early = scratch / path.name, times < _HALF_OF_THE_WAND_US
        np.savetxt(halves[path.stem], np.c_[times, pixels.reshape(-1, 6)][is_early], "%.3f")
        later[path.stem] = times[~is_early].round(-4), pixels[~is_early]
    (target := scratch / "wand.yaml").write_text("target_type: wand")
    stages.calibrate(dataset, "wand", target=target, tracks=halves)
    rig = evdata.open(dataset)["wand"].rig
    _header("Real cameras", "Poses", "Mean error of the wand's 390 mm", "95%")
    for size in (2, 4):
        errors = []
        for names in combinations(later, size):
            first, last = (
                triangulate(
                    rig,
                    {n: make_rows(CIRCLE, later[n][0], *later[n][1][:, end].T, 5) for n in names},
                )
                for end in (0, 2)
            )
            _, a, b = np.intersect1d(first["t"], last["t"], return_indices=True)
            errors += [np.linalg.norm(first["position"][a] - last["position"][b], axis=1) - 0.39]
        off = 1000 * np.abs(np.concatenate(errors))
        _row(str(size), f"{len(off):,}", f"{off.mean():.2f}", f"{np.percentile(off, 95):.2f}")
    print()


def simulated(folder: Path, rallies: int) -> None:
    dataset, run = folder / "rallies", folder / "run"
    stages.simulate_ball(dataset, rallies=2 + rallies, seed=HELD_OUT)
    names = sorted(evdata.open(dataset))
    stages.split(dataset, test=names[2:])
    stages.train_ball(dataset, out=run, only="filter")
    tunings = {"tuned": load_tuning(run), "untuned": Tuning()}
    scores, spent, seconds = {n: FlightScores(each) for n, each in tunings.items()}, np.zeros(2), 0
    for recording in map(evdata.open(dataset).__getitem__, names[2:]):
        for kind, method in (("frames", "149 Hz frames"), ("events", "events")):
            found = {name: detect_stream(recording, name) for name in recording.names(kind)}
            for each in scores.values():
                each.add(recording, method, found)
        tracker = Tracker(recording.rig, tunings["tuned"], dict.fromkeys(found, "events"), True)
        start = time.process_time()
        tracker.update(found)
        between = time.process_time()
        seconds += len(smooth(tracker)) / 1000
        spent += between - start, time.process_time() - between
    print(f"Tuned on 2 simulated rallies and scored on {rallies} others. Each quantity has its")
    print("median error, its median uncertainty, and the share of errors within two of them.\n")
    points = "Triangulated, mm", "Smoothed, mm", "200 ms ahead, mm"
    _header("Detections", "Filter", *points, "Position, mm", "Velocity, m/s", "Spin, rad/s")
    for name, each in scores.items():
        for method, facts in each.facts().items():
            means = (facts[f"{key}_mm"] for key in ("triangulated", "smoothed", "predicted"))
            states = (facts[key].values() for key in ("position", "velocity", "spin"))
            cells = ("{:.3g}, {:.3g}, {:.1%}".format(*values) for values in states)
            _row(method, name, *("" if m is None else f"{m:.2f}" for m in means), *cells)
    print("\nCPU per second of flight: filter {:.3f} s, smoother {:.3f} s".format(*spent / seconds))
    scores["tuned"].plot(folder / FLIGHT_PLOT)


def _followed(rows: Rows, tuning: Tuning) -> tuple[Tracker, Rows]:
    tracker = Tracker(None, tuning, {"ball": "positions"}, remember=True)
    return tracker, tracker.update({"ball": rows})


def _errors(rows: Rows, tuning: Tuning) -> Rows:
    """A file is one flight, so a filter that loses it and starts again is not excused."""
    tracker, track = _followed(rows, tuning)
    return prediction_errors(track, rows, rows["t"][:1], tracker.tuning.physics)


def _header(*names: str) -> None:
    _row(*names)
    print("|" + "---|" * len(names))


def _row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["real", "wand", "simulated"])
    parser.add_argument("--cache", type=Path, help="keeps the rallies, and the plot")
    parser.add_argument("--rallies", type=int, default=4)
    options = parser.parse_args(arguments)
    if "real" in options.parts:
        real()
    with tempfile.TemporaryDirectory() as scratch:
        if "wand" in options.parts and WAND.exists():
            wand(Path(scratch))
        if "simulated" in options.parts:
            simulated(options.cache or Path(scratch), options.rallies)


if __name__ == "__main__":
    main()
