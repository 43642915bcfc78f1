"""`train ball`: the network first, and then the filter, on what the new network detects."""

import tempfile
from pathlib import Path
from typing import Any

from evdata.core.errors import NotReadyError
from evdata.core.model import digest
from evdata.formats.run_folder import ONNX, Card
from evdata.store.change import Outcome
from evdata.store.dataset import Dataset
from evdata.store.recording import Recording
from evdata.tasks import team
from evdata.tasks.ball.evidence import surroundings
from evdata.tasks.ball.fly import tuning
from evdata.tasks.ball.lessons import Lesson, learn_filter, lessons_in
from evdata.tasks.ball.see import judge, network
from evdata.tasks.ball.see.detector import SLICE_US
from evdata.tasks.ball.see.learning import train_network
from evdata.tasks.ball.see.truth import CLASS, Labelled, labelled_in
from evdata.tasks.ball.stages import TrainBall
from evdata.tasks.checkpoint import Checkpoint
from evdata.tasks.run import Run

_NO_FLIGHT = "two calibrated cameras with a world frame, or a stream of positions"


@team.joined()
def train(dataset: Dataset, options: TrainBall) -> Outcome:
    labelled = [] if options.only == "filter" else _labelled(dataset, "train", options.labels)
    members = [recording for recording in dataset.values() if recording.block("train")]
    lessons, reasons = ([], []) if options.only == "network" else lessons_in(members)
    notes = _check(dataset, members, options, labelled, lessons, reasons)
    run = Run("ball", dataset, options, _fingerprint(labelled, lessons))
    if outcome := run.already_done():
        return outcome

    start = Checkpoint.load(run.weights, "ball") if run.weights else None
    architecture, state = (start.architecture, start.state) if start else ({}, {})
    if labelled:
        held_out = _labelled(dataset, "val", options.labels)
        learnt = train_network(run, options, labelled, held_out, start)
        architecture, state = learnt.architecture, learnt.state_dict()
    used = [(each.recording, each.stream) for each in labelled]
    used += [(each.recording, stream) for each in lessons for stream in each.streams]

    def checkpoint(flight: tuning.Tuning) -> Checkpoint:
        settings: dict[str, Any] = {judge.SETTING: True} if state else {}
        card: Card = run.card(
            (recording.record.streams[stream].content for recording, stream in used),
            start.card if start else None,
            classes=[CLASS],
            representation="ring pattern",
            window_us=SLICE_US,
            label_set=options.labels,
            settings=settings | {tuning.SETTING: flight.model_dump(mode="json")},
            train_recordings=sorted({recording.name for recording, _ in used}),
            notes=notes,
        )
        return Checkpoint(card, architecture, state)

    flight = tuning.Tuning.of(start.card if start else None)
    if lessons:
        if tuned := _tuned(flight, lessons, checkpoint(flight)):
            flight = tuned[0]
        elif not labelled:
            raise NotReadyError(
                "no flight was found in the train split; see what `evdata label ball` says of it"
            )
        notes.append(tuned[1] if tuned else "the filter is as it was, since no flight was found")
    return run.finish(checkpoint(flight), network.export if state else None)


def _tuned(
    start: tuning.Tuning, lessons: list[Lesson], detector: Checkpoint
) -> tuple[tuning.Tuning, str] | None:
    with tempfile.TemporaryDirectory() as folder:
        if weights := Path(folder, ONNX) if detector.state else None:
            weights.write_bytes(network.export(detector))
        return learn_filter(start, lessons, weights)


def _labelled(dataset: Dataset, split: str, labels: str | None) -> list[Labelled]:
    return [each for r in dataset.values() for each in labelled_in(r, "events", split, labels)]


def _check(
    dataset: Dataset,
    members: list[Recording],
    options: TrainBall,
    labelled: list[Labelled],
    lessons: list[Lesson],
    reasons: list[str],
) -> list[str]:
    """Refuses where nothing would be learnt, or not what was asked for. Returns notes."""
    if not members:
        raise NotReadyError(f"{dataset.location} has no train recordings; run `evdata split`")
    for each in labelled:
        each.truth()  # refuses stale labels before any work is done
    named = f" {options.labels!r}" if options.labels else ""
    step = "review pull" if options.labels == "reviewed" else "label ball"
    no_circles = f"the train split has no circles{named} on events; run `evdata {step}`"
    no_flight = reasons[0] if reasons else f"the filter needs {_NO_FLIGHT}"
    if not labelled and options.only != "filter" and (options.labels or not lessons):
        raise NotReadyError(no_circles)
    if not lessons and options.only == "filter":
        raise NotReadyError(no_flight)
    notes = [f"the filter did not learn from the {reason}" for reason in reasons[:3]]
    if not options.only and not lessons and not reasons:
        notes.append(f"the filter is as it was, since it needs {_NO_FLIGHT}")
    if not options.only and not labelled and any(each.names("events") for each in members):
        notes.append(f"no network was trained, since {no_circles}")
    return notes


def _fingerprint(labelled: list[Labelled], lessons: list[Lesson]) -> str:
    read = [(each.recording, [f"labels/{each.name}"]) for each in labelled]
    read += [(each.recording, surroundings(each.recording, each.streams)) for each in lessons]
    return digest([[r.name, *map(r.fingerprint, ["streams", "split", *keys])] for r, keys in read])
