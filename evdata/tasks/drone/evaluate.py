"""Scores a detector on whole frames."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from evdata.core import progress
from evdata.core.errors import NotReadyError
from evdata.core.model import digest
from evdata.formats import run_folder
from evdata.formats.files import fingerprint
from evdata.store.change import Outcome
from evdata.store.dataset import Dataset
from evdata.tasks.drone.frames import MIN_EVENTS, histogram_at
from evdata.tasks.drone.metrics import MeanAveragePrecision
from evdata.tasks.drone.model import Network
from evdata.tasks.drone.stages import EvalDrone
from evdata.tasks.loading.steps import has_events
from evdata.tasks.samples import Sample, Samples

_MIN_SCORE = 0.001


def evaluate(dataset: Dataset, options: EvalDrone) -> Outcome:
    path = run_folder.checkpoint_path(options.weights)
    network, card = Network.load(path)
    has_test = any(block.split == "test" for r in dataset.values() for block in r.record.split)
    split, label_set = (
        options.split or ("test" if has_test else "val"),
        options.labels or card.label_set,
    )
    samples = Samples(dataset, split, label_set, card.classes).require_some()
    if split != "train":
        card.require_unseen(samples.contents)

    made_from = digest([fingerprint(path), samples.fingerprint, split, label_set])
    # Only a run's own folder keeps scores.
    is_run = path.name == run_folder.CHECKPOINT and run_folder.read_card(path.parent) is not None
    scores = run_folder.read_scores(path.parent) if is_run else {}
    if not (is_current := scores.get("fingerprint") == made_from):
        scores = score(network, progress.track(samples, "score"), card.window_us)
        if "map50" not in scores:
            raise NotReadyError(
                f"the {split} split has no box of {', '.join(card.classes)} with {MIN_EVENTS} "
                "events or more; check its labels with `evdata report`"
            )
        scores |= {"split": split, "labels": label_set, "fingerprint": made_from}
        if is_run:
            run_folder.write_json(path.parent / run_folder.SCORES, scores)
    summary = (
        "mAP50 {map50:.3f}, mAP50-95 {map50_95:.3f} on {split}: {frames:,} frames, "
        "{boxes:,} boxes, and {ignored_boxes:,} ignored for having almost no events"
    )
    return Outcome(summary.format(**scores), scores, unchanged=is_current)


def score(network: Network, samples: Iterable[Sample], window_us: int) -> dict[str, Any]:
    overall, frames, ignored = MeanAveragePrecision(), 0, 0
    by_recording: dict[str, MeanAveragePrecision] = defaultdict(MeanAveragePrecision)
    for sample in samples:
        counts = histogram_at(sample.events, sample.t, window_us)
        found, visible = (
            network.detect(counts, sample.t, _MIN_SCORE),
            has_events(counts, sample.boxes, MIN_EVENTS),
        )
        for metric in (overall, by_recording[sample.recording]):
            metric.add(found, sample.boxes, visible)
        frames, ignored = frames + 1, ignored + int((~visible).sum())
    return overall.result() | {
        "frames": frames,
        "boxes": overall.boxes,
        "ignored_boxes": ignored,
        "by_recording": {name: metric.result() for name, metric in by_recording.items()},
    }
