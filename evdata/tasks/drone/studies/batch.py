"""`study batch`: what batching buys in throughput and energy, and costs in latency."""

import time
from collections.abc import Callable
from itertools import cycle, islice

import numpy as np
from matplotlib.figure import Figure

from evdata.core import progress
from evdata.core.errors import NotFoundError
from evdata.core.events import Events
from evdata.core.threads import thread_count
from evdata.core.words import counted, dimensions
from evdata.store.change import Outcome
from evdata.tasks.drone.detector import Detector
from evdata.tasks.drone.power import Meter, find_meters, metered
from evdata.tasks.drone.studies.results import Row, panels, results
from evdata.tasks.drone.studies.stages import StudyBatch
from evdata.tasks.feed import StoredFeed, opened

_WINDOWS, _LEAST_BATCHES = 48, 3
_COLUMNS = {
    "batch": "{batch}",
    "network sees": "{sees}",
    "ms a batch": "{batch_ms:.1f}",
    "frames/s": "{frames_per_s:.1f}",
    "latency ms": "{latency_ms:.1f}",
    "keeps up": "{keeps_up}",
}


def study_batch(options: StudyBatch) -> Outcome:
    detector, (meters, notes) = Detector.open(options.weights), find_meters()
    window_us = detector.card.window_us
    windows = _some_windows(options, window_us)

    def whole(batch: list[Events]) -> object:
        return detector.detect_batch(list(map(detector.render, batch)), [0] * len(batch))

    def active(batch: list[Events]) -> object:
        return detector.find(batch[0], 0)

    trials = [(size, "whole frames", whole) for size in options.sizes]
    trials += [(1, "active parts", active)] * (detector.framing.margin is not None)
    rows = [
        {"batch": size, "sees": sees}
        | _measure(run, windows, size, window_us, meters, options.seconds_each)
        for size, sees, run in progress.track(trials, "study batch")
    ]
    energy = {f"mJ a frame ({name})": f"{{mj_per_frame[{name}]:.1f}}" for name in meters}
    notes += [
        f"{dimensions(windows[0].size)} on {counted(thread_count(), 'thread')}. Latency runs from "
        "the end of a batch's first window, and so includes waiting for the others."
    ]
    columns = _COLUMNS | (energy or {"mJ a frame": "not reported"})
    return results(
        options.out, rows, columns, {"batch": _plot(rows, list(meters), window_us)}, notes
    )


def _some_windows(options: StudyBatch, window_us: int) -> list[Events]:
    with opened(options) as feed:
        if isinstance(feed, StoredFeed):
            start, stop = feed.recording.events().span
            stop = min(stop, start + round((options.seconds or 1e9) * 1e6))
            step = window_us * max((stop - start) // window_us // _WINDOWS, 1)
            found = feed.windows_from(range(start, stop, step)[:_WINDOWS], window_us)
        else:
            found = feed.windows(window_us)
        if not (windows := [window.events for window in islice(found, _WINDOWS)]):
            raise NotFoundError(f"{options.source} gave no events; give it more --seconds")
    return windows


def _measure(
    run: Callable[[list[Events]], object],
    windows: list[Events],
    size: int,
    window_us: int,
    meters: dict[str, Meter],
    seconds: float,
) -> Row:
    """From events to boxes, flat out, after one batch to warm up."""
    source = cycle(windows)
    run(list(islice(source, size)))
    with metered(meters) as joules:
        marks = [time.perf_counter()]
        while len(marks) <= _LEAST_BATCHES or marks[-1] - marks[0] < seconds:
            run(list(islice(source, size)))
            marks.append(time.perf_counter())
    frames, elapsed = size * (len(marks) - 1), marks[-1] - marks[0]
    batch_ms = 1000 * float(np.median(np.diff(marks)))
    return {
        "batch_ms": round(batch_ms, 2),
        "frames_per_s": round(frames / elapsed, 2),
        "latency_ms": round((size - 1) * window_us / 1000 + batch_ms, 1),
        "keeps_up": elapsed / frames <= window_us / 1e6,
        "mj_per_frame": {
            name: round(1000 * joules[name] / frames, 2) if joules.get(name) else None
            for name in meters
        },
    }


def _plot(rows: list[Row], meters: list[str], window_us: int) -> Figure:
    curves = {
        "Latency (ms)": [row["latency_ms"] for row in rows],
        "Throughput (frames/s)": [row["frames_per_s"] for row in rows],
        **{f"{n} (mJ a frame)": [row["mj_per_frame"][n] or np.nan for row in rows] for n in meters},
    }
    figure, each_axes = panels(list(curves))
    sizes, kinds = (np.array([row[key] for row in rows]) for key in ("batch", "sees"))
    each_axes[1].axhline(1e6 / window_us, color="grey", linestyle=":", label="the camera's rate")
    for axes, values in zip(each_axes, curves.values(), strict=True):
        for kind in dict.fromkeys(kinds):
            axes.plot(sizes[kinds == kind], np.compress(kinds == kind, values), "o-", label=kind)
        axes.set(xlabel="batch size", xticks=np.unique(sizes), ylim=(0, None))
    each_axes[1].legend(frameon=False)
    return figure
