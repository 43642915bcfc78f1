"""`study window`: a detector for each integration time, all scored on the same boxes."""

import numpy as np
from matplotlib.figure import Figure

from evdata.core import progress
from evdata.core.boxes import corners
from evdata.core.errors import NotReadyError
from evdata.core.words import counted
from evdata.represent import Histogram
from evdata.represent.visibility import MIN_EVENTS, has_events
from evdata.store.change import Outcome
from evdata.store.dataset import Dataset
from evdata.store.events.windows import Cut
from evdata.tasks.drone.detector import Detector
from evdata.tasks.drone.evaluate import samples_for
from evdata.tasks.drone.metrics import MeanAveragePrecision
from evdata.tasks.drone.stages import TrainDrone
from evdata.tasks.drone.studies.results import Row, panels, results
from evdata.tasks.drone.studies.stages import StudyWindow
from evdata.tasks.drone.train import train
from evdata.tasks.samples import Sample, Samples

_SPLIT = "val"
"""The study chooses a setting, which a test split must have no say in."""
_MIN_SCORE = 0.001
_COLUMNS = {
    "window ms": "{window_ms:g}",
    "mAP50": "{map50:.3f}",
    "mAP50-95": "{map50_95:.3f}",
    "centre-hit AP": "{centre_ap:.3f}",
    "visible": "{visible_share:.1%}",
    "events a frame": "{events_per_frame:,.0f}",
}


def study_window(dataset: Dataset, options: StudyWindow) -> Outcome:
    longest_us = round(max(options.windows_ms) * 1000)
    Samples(dataset, _SPLIT, options.labels).require_some()
    shared = options.model_dump(include={"dataset", "weights", "steps", "labels", "seed"})
    rows = []
    for window_ms in options.windows_ms:
        run = options.out / f"{window_ms:g}ms"
        train(dataset, TrainDrone(out=run, window_ms=window_ms, **shared))
        detector = Detector.open(run)
        samples = samples_for(
            detector.framing, dataset, _SPLIT, options.labels, detector.card.classes
        )
        detector.card.require_unseen(samples.contents)
        picks = np.linspace(0, len(samples) - 1, min(options.frames, len(samples))).astype(int)
        rows.append(
            {"window_ms": window_ms} | _score(detector, [samples[n] for n in picks], longest_us)
        )
    note = (
        f"On {counted(len(picks), 'frame')} of {_SPLIT}, with {counted(rows[0]['boxes'], 'box')}."
    )
    return results(options.out, rows, _COLUMNS, {"window": _plot(rows)}, [note])


def _score(detector: Detector, samples: list[Sample], longest_us: int) -> Row:
    """Left to itself, a short window would be excused from the boxes that it cannot see."""
    metric, visible, events = MeanAveragePrecision(), 0, 0
    for sample in progress.track(samples, "score"):
        own, longest = (
            Cut(us).at(sample.events, sample.t) for us in (detector.card.window_us, longest_us)
        )
        is_seen, counts = (
            has_events(window.render(Histogram()), corners(sample.boxes), MIN_EVENTS)
            for window in (own, longest)
        )
        metric.add(detector.find(own, sample.t, _MIN_SCORE), sample.boxes, counts)
        visible, events = visible + int(is_seen.sum()), events + len(own)
    if not (boxes := metric.boxes()):
        raise NotReadyError(
            f"no box to score has {MIN_EVENTS} events or more; check them with `evdata report`"
        )
    shares = {
        "visible_share": round(visible / boxes, 4),
        "events_per_frame": round(events / len(samples)),
    }
    return metric.result() | {"boxes": boxes} | shares


def _plot(rows: list[Row]) -> Figure:
    figure, (scores, shares) = panels(["Average precision", f"Boxes with {MIN_EVENTS} events"])
    windows = [row["window_ms"] for row in rows]
    for key, name in (("centre_ap", "centre hit"), ("map50", "mAP50"), ("map50_95", "mAP50-95")):
        scores.plot(windows, [row[key] for row in rows], "o-", label=name)
    shares.plot(windows, [row["visible_share"] for row in rows], "o-")
    scores.legend(frameon=False, loc="lower center", ncols=3, fontsize=8, columnspacing=1)
    for axes in (scores, shares):
        axes.set(xlabel="window (ms)", ylim=(0, 1.03))
    return figure
