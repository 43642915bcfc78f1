"""`eval ball`: the paper's Table I, and the 3D errors and uncertainties."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from evdata.core import progress
from evdata.core.errors import NotReadyError, one_line
from evdata.core.model import Size
from evdata.core.samples import Rows
from evdata.core.words import counted
from evdata.formats import run_folder
from evdata.store.change import Outcome
from evdata.store.dataset import Dataset
from evdata.store.recording import Recording
from evdata.tasks.ball.fly.scoring import FlightScores
from evdata.tasks.ball.fly.tuning import Tuning
from evdata.tasks.ball.see.baselines.median import MedianFilter
from evdata.tasks.ball.see.baselines.opencv import OpenCvHough
from evdata.tasks.ball.see.baselines.particles import ParticleFilter
from evdata.tasks.ball.see.detector import Detector, Judge, joined
from evdata.tasks.ball.see.frames import FrameDetector
from evdata.tasks.ball.see.judge import card_of, load_judge
from evdata.tasks.ball.see.metrics import DetectionScores, table
from evdata.tasks.ball.see.stages import EvalBall
from evdata.tasks.ball.see.truth import Labelled, labelled_in
from evdata.tasks.scoring import KeptScores, held_out_split

_IN_3D = "events", "frames"
_WARM_UP_EVENTS = 50_000
_OWN_LABELS = (
    "some labels come from `label ball` and are not reviewed, so the scores show agreement with "
    "it, not accuracy"
)
_BASELINES: dict[str, Callable[[Size], Any]] = {
    "median": MedianFilter,
    "particles": ParticleFilter,
    "hough": OpenCvHough,
}


def evaluate(dataset: Dataset, options: EvalBall) -> Outcome:
    split = options.split or held_out_split(dataset)
    chosen = dataset.select(options.recording, options.where)
    recordings = [r for r in chosen if r.block(split) and not r.is_calibration_take]
    card = card_of(options.weights)
    if card and split != "train":
        # A recording that is split in time is both trained on and scored.
        for recording in (r for r in recordings if len(r.record.split) < 2):
            for stream in recording.record.streams.values():
                card.require_unseen({recording.name: stream.content})

    settings, names = (
        options.model_dump(include={"labels", "methods"}),
        [r.name for r in recordings],
    )
    kept = KeptScores(options.weights, dataset.root.content, split, names, settings)
    if not options.plot and (facts := kept.current()):
        return Outcome(_report(facts), facts, unchanged=True)
    flights = FlightScores(Tuning.of(card))
    plots = kept.places_for(run_folder.FLIGHT_PLOT, options.plot)
    facts = kept.keep(_scored(recordings, split, options, flights, plots))
    return Outcome(_report(facts), facts)


def _scored(
    recordings: list[Recording],
    split: str | None,
    options: EvalBall,
    flights: FlightScores,
    plots: list[Path],
) -> dict[str, Any]:
    judge, notes = load_judge(options.weights), []
    scores: dict[str, DetectionScores] = defaultdict(DetectionScores)
    for recording in progress.track(recordings, "score"):
        for method in options.methods:
            found, kind = {}, "frames" if method == "frames" else "events"
            for each in labelled_in(recording, kind, split, options.labels):
                truth = each.truth()
                found[each.stream], cpu_s = detected(each, method, judge)
                scores[method].add(found[each.stream], truth, each.span, cpu_s)
                notes += [_OWN_LABELS] if truth.is_detected else []
            try:
                if len(found) > 1 and method in _IN_3D:
                    flights.add(recording, method, found)
            except NotReadyError as error:
                notes.append(f"no 3D scores for {recording.name}: {one_line(error)}")
        for name in recording.names("positions"):
            block, (start, stop) = recording.block(split), recording[name].span
            assert block
            rows = recording[name].window(block.t0 or start, block.t1 or stop)
            flights.add(recording, "positions", {name: rows})
    if not scores and not flights.facts():
        raise NotReadyError(
            f"{f'the {split} split' if split else 'the dataset'} has no labelled ball and no "
            "positions to score; run `evdata label ball`, or check --labels and --split"
        )
    for path in plots if flights.facts() else ():
        path.parent.mkdir(parents=True, exist_ok=True)
        flights.plot(path)
    methods = {method: each.facts() for method, each in scores.items()}
    own = methods.get("events", {})
    words = "error {error_px:.2f} px, IoU {iou:.2f}, {updates_per_s:,.0f} updates/s"
    headline = words.format(**own) if own.get("iou") else "".join(flights.lines()[:1])
    return own | {
        "summary": f"{headline or 'no ball found'} on {counted(len(recordings), 'recording')}",
        "split": split,
        "methods": methods,
        "flight": flights.facts(),
        "flight_lines": flights.lines(),
        "plots": [str(path) for path in plots if flights.facts()],
        "notes": list(dict.fromkeys(notes)),
    }


def detected(labelled: Labelled, method: str, judge: Judge | None = None) -> tuple[Rows, float]:
    """A method's detections, and the CPU seconds that they took, without reading and decoding."""
    stream, found, cpu_s = labelled.recording[labelled.stream], [], 0.0
    inputs: Iterator[tuple[Any, ...]]
    if method == "frames":
        numbers = range(*stream.times.searchsorted(labelled.span))
        detector, inputs = FrameDetector(), ((int(stream.times[n]), stream[n]) for n in numbers)
    else:
        make = _BASELINES.get(method, lambda size: Detector(size, judge))
        # Loading the kernels is no part of the run time.
        make(stream.size)(stream.rows(0, min(len(stream), _WARM_UP_EVENTS)))
        detector, inputs = make(stream.size), ((events,) for events in labelled.blocks())
    for arguments in inputs:
        started = time.process_time()
        found.append(detector(*arguments))
        cpu_s += time.process_time() - started
    return joined(found), cpu_s


def _report(facts: dict[str, Any]) -> str:
    flight = [line for line in facts["flight_lines"] if line not in facts["summary"]]
    rows = table(facts["methods"]) if facts["methods"] else []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    plots = [f"wrote {path}" for path in facts["plots"]]
    return "\n".join([facts["summary"], *lines, *flight, *facts["notes"], *plots])
