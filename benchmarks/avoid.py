"""The forest simulator against real time, and a policy's delay from events to command.

python -m benchmarks.avoid [--weights PATH]

Both run on one core. The delay covers the mask, its resizing and the network.
"""

import argparse
import time
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

import evdata
from benchmarks.tables import print_table
from evdata import Events
from evdata.simulate.forest.carried import Walk
from evdata.simulate.forest.flight import PERIOD_US, Flight, ForestId, Use
from evdata.simulate.forest.stages import Sight, SimulateWalk
from evdata.tasks.avoid.pilot import Pilot, open_policy

_FORESTS, _STEPS = 4, 90


def flown(sight: Sight) -> tuple[list[Events], float]:
    """The expert's windows at 5 m/s, and the CPU seconds that they took."""
    Flight(ForestId(Use.TRIAL, 1), 5, sight).step(0)
    started = time.process_time()
    flights = (Flight(ForestId(Use.TRIAL, 0, number), 5, sight) for number in range(_FORESTS))
    windows = [flight.step(flight.expert()) for flight in flights for _ in range(_STEPS)]
    return windows, time.process_time() - started


def stored() -> float:
    """Simulated seconds in a CPU second."""
    with TemporaryDirectory() as folder:
        evdata.stages.simulate_forest(Path(folder, "warm"), flights=1, seconds=1)
        started = time.process_time()
        evdata.stages.simulate_forest(Path(folder, "timed"), flights=_FORESTS, seconds=3)
        return 3 * _FORESTS / (time.process_time() - started)


def walked() -> list[Events]:
    walk = Walk(SimulateWalk(dataset="", seconds=2))
    events = Events.concatenate(list(walk.events()), walk.rig["events"].size)
    edges = events.t.searchsorted(np.arange(events.t[0], events.t[-1], PERIOD_US))
    return [events[start:stop] for start, stop in pairwise(edges)]


def delays(pilot: Pilot, windows: list[Events]) -> list[str]:
    pilot(windows[0])
    seconds = []
    for events in windows:
        started = time.perf_counter()
        pilot(events)
        seconds.append(time.perf_counter() - started)
    figures = (f"{1000 * each:.2f}" for each in np.percentile(seconds, [50, 99]))
    return [f"{np.mean([len(events) for events in windows]):,.0f}", *figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", type=Path, help="by default the shipped policy")
    policy = open_policy(parser.parse_args().weights)
    cv2.setNumThreads(1)
    simulated = _FORESTS * _STEPS * PERIOD_US / 1e6
    windows, seconds = flown(Sight())
    speeds = {
        "closed loop, sensor model": simulated / seconds,
        "closed loop, difference of logs": simulated / flown(Sight(events="difference"))[1],
        "`simulate forest`, with storing": stored(),
    }
    rows = [[name, f"{speed:.1f}"] for name, speed in speeds.items()]
    print_table("The simulator at 346x260 and 5 m/s", ["Work", "Times real time"], rows)
    sensors = {"346x260, flying": windows, "640x480, walking": walked()}
    rows = [[name, *delays(Pilot(policy), each)] for name, each in sensors.items()]
    header = ["Sensor", "Events in a window", "Median, ms", "99th percentile, ms"]
    print_table("From events to command", header, rows)


if __name__ == "__main__":
    main()
