"""The ball pipeline's speed on one simulated HD camera, beside OpenCV's HoughCircles."""

import argparse
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import evdata
from benchmarks.tables import print_table
from evdata import Events
from evdata.formats.prophesee.raw import write_raw
from evdata.represent import Eros
from evdata.tasks.ball.see.baselines import opencv
from evdata.tasks.ball.see.detector import SLICE_US, Follower
from evdata.tasks.ball.see.hough import LARGEST_PX, SMALLEST_PX, find_circles
from evdata.tasks.ball.see.outlines import LONGEST_LIT_US, Cleaner, Outlines
from evdata.tasks.ball.see.truth import Labelled, Truth

EVERY = 40
"""Slices between two timed searches."""


def best_us(call: Callable[[], object], rounds: int = 3) -> float:
    def once() -> float:
        started = time.perf_counter()
        call()
        return 1e6 * (time.perf_counter() - started)

    return min(once() for _ in range(rounds))


def searches(events: Events, truth: Truth) -> dict[str, list[float]]:
    """Both sides search the same places for the same radii, in EROS of the last 12 ms."""
    times, marks, size = defaultdict(list), Cleaner(events.size)(events), events.size
    outlines, eros, follower = Outlines(size), Eros(size, opencv.EROS_RADIUS), Follower(size)
    for number, t in enumerate(range(SLICE_US, int(events.t[-1]), SLICE_US), 1):
        rows = slice(*events.t.searchsorted([t - SLICE_US, t]))
        piece, own = events[rows], marks[rows]
        outlines.update(piece[own])
        eros.update(piece[own])
        started = time.perf_counter()
        if count := len(follower.follow(piece, own, t)):
            times["fit"].append(1e6 * (time.perf_counter() - started) / count)
        if search := follower.due(t):
            follower.search(outlines.lit(t), search)
        _, x, y, radius = truth.at(np.array([t]))[0].item()
        if number % EVERY or np.isnan(x):
            continue
        lately = slice(*events.t.searchsorted([t - LONGEST_LIT_US, t]))
        surface = opencv.lately(eros, events[lately][marks[lately]])
        reach, points = 2 * radius + 8, outlines.lit(t)
        near = np.clip([x - reach, y - reach, x + reach, y + reach], 0, size * 2).astype(int)
        for name, box, radii in (
            ("region", tuple(near.tolist()), (0.7 * radius, 1.3 * radius)),
            ("whole", (0, 0, *size), (SMALLEST_PX + 1, LARGEST_PX - 4)),
        ):
            image = opencv.blurred(surface[box[1] : box[3], box[0] : box[2]])
            times[name].append(best_us(partial(find_circles, points, box, LONGEST_LIT_US, radii)))
            times[f"{name} peer"].append(best_us(partial(opencv.hough_circles, image, *radii)))
    return times


def whole_runs(events: Events, truth: Truth, raw: Path, weights: Path | None) -> list[list[str]]:
    seconds, flight_s = np.ptp(events.t) / 1e6, len(truth.circles) * truth.step_us / 1e6
    write_raw(raw, [events], events.size)
    rows = []
    for name, source in (("a file", raw), ("a replayed device, two threads", f"replay:{raw}")):
        evdata.stages.predict_ball(source, weights=weights, seconds=0.05)
        started, cpu = time.perf_counter(), time.process_time()
        facts = evdata.stages.predict_ball(source, weights=weights).facts
        shares = (time.perf_counter() - started) / seconds, (time.process_time() - cpu) / seconds
        rate = f"{len(facts['detections']) / flight_s:,.0f}"
        rows.append([name, rate, *(f"{share:.2f}" for share in shares), str(facts["lost_events"])])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--weights", type=Path)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as folder:
        dataset = Path(folder, "dataset")
        evdata.stages.simulate_ball(
            dataset, rallies=1, seed=700, seconds=arguments.seconds, frames=False, noise_hz=1
        )
        labelled = Labelled(evdata.open(dataset)["rally-701"], "truth.left")
        events, truth = labelled.recording["left"].window(*labelled.span), labelled.truth()
        runs = whole_runs(events, truth, Path(folder, "left.raw"), arguments.weights)
    times = {name: np.mean(each) for name, each in searches(events, truth).items()}
    cases = (
        ("An update in the region of interest, by the fit", "fit", "region peer"),
        ("Hough circles in the region of interest", "region", "region peer"),
        ("Hough circles over the whole image", "whole", "whole peer"),
    )
    print_table(
        "One detection on one core, mean microseconds",
        ["Work", "evdata", "HoughCircles", "Ratio"],
        [
            [name, f"{times[own]:,.1f}", f"{times[peer]:,.1f}", f"{times[peer] / times[own]:.1f}x"]
            for name, own, peer in cases
        ],
    )
    print_table(
        f"`predict ball` from start to end, at {len(events) / np.ptp(events.t):.1f} M events/s",
        [
            "Source",
            "Updates/s of flight",
            "Seconds a second",
            "CPU seconds a second",
            "Events lost",
        ],
        runs,
    )


if __name__ == "__main__":
    main()
