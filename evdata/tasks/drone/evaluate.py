"""Scores a detector as `predict` runs it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from evdata.core import progress
from evdata.core.boxes import corners
from evdata.core.errors import ConflictError, NotReadyError
from evdata.core.lazy import has_extra
from evdata.formats import run_folder
from evdata.represent import Histogram
from evdata.represent.visibility import MIN_EVENTS, has_events
from evdata.store.change import Outcome
from evdata.store.dataset import Dataset
from evdata.store.events.windows import Cut
from evdata.tasks.drone.detector import Detector
from evdata.tasks.drone.frames import Framing
from evdata.tasks.drone.gallery import Gallery
from evdata.tasks.drone.metrics import SIZES, MeanAveragePrecision
from evdata.tasks.drone.shake import SteadySamples
from evdata.tasks.drone.stages import EvalDrone
from evdata.tasks.samples import Sample, Samples
from evdata.tasks.scoring import KeptScores, held_out_split

_MIN_SCORE = 0.001
_LISTED = 12


def evaluate(dataset: Dataset, options: EvalDrone) -> Outcome:
    detector = _open(options.weights, options.skip_empty)
    card, split = detector.card, options.split or held_out_split(dataset)
    label_set = options.labels or card.label_set
    samples = samples_for(detector.framing, dataset, split, label_set, card.classes).require_some()
    if split != "train":
        card.require_unseen(samples.contents)
    if label_set and not options.labels:
        _require_independent(dataset, samples.names, label_set)

    kept = KeptScores(options.weights, samples.fingerprint, split, label_set, options.skip_empty)
    pictures = kept.places_for(run_folder.GALLERY, options.gallery)
    if not options.gallery and (scores := kept.current()):
        return _outcome(scores, pictures, unchanged=True)
    gallery = Gallery(card.window_us, card.classes)
    scores = score(detector, progress.track(samples, "score"), card.classes, gallery)
    if "map50" not in scores:
        raise NotReadyError(
            f"{split or 'the dataset'} has no box of {', '.join(card.classes)} with {MIN_EVENTS} "
            "events or more; check its labels with `evdata report`"
        )
    for path in pictures:
        gallery.write(path)
    scores |= {"split": split or "all", "labels": label_set, "worst": gallery.facts()}
    scores["summary"] = _summary(scores)
    return _outcome(kept.keep(scores), pictures, unchanged=False)


def samples_for(
    framing: Framing,
    dataset: Dataset,
    split: str | None,
    labels: str | None,
    classes: Sequence[str],
) -> Samples:
    return (SteadySamples if framing.steady else Samples)(dataset, split, labels, classes)


def score(
    detector: Detector,
    samples: Iterable[Sample],
    classes: Sequence[str] = (),
    gallery: Gallery | None = None,
) -> dict[str, Any]:
    by_recording: dict[str, MeanAveragePrecision] = defaultdict(MeanAveragePrecision)
    cut, frames, ignored = Cut(detector.framing.window_us), 0, 0
    for sample in samples:
        window = cut.at(sample.events, sample.t)
        frame = detector.render(window)
        counts = frame if detector.representation == Histogram() else window.render(Histogram())
        visible = has_events(counts, corners(sample.boxes), MIN_EVENTS)
        found = detector.detect(frame, sample.t, _MIN_SCORE)
        by_recording[sample.recording].add(found, sample.boxes, visible)
        if gallery:
            gallery.add(sample, found, visible)
        frames, ignored = frames + 1, ignored + int((~visible).sum())
    overall = MeanAveragePrecision(by_recording.values())
    return overall.result() | {
        "frames": frames,
        "boxes": overall.boxes(),
        "ignored_boxes": ignored,
        "ignored_share": round(ignored / max(ignored + overall.boxes(), 1), 4),
        "by_size": {
            size: overall.result(size) | {"boxes": overall.boxes(size)} for size in list(SIZES)[1:]
        },
        "by_class": {name: overall.result(class_id=n) for n, name in enumerate(classes)},
        "by_recording": {
            name: metric.result() | {"boxes": metric.boxes()}
            for name, metric in by_recording.items()
        },
    }


def _open(weights: Path, skip_empty: bool) -> Detector:
    """With torch a checkpoint runs there, so that its score is a check on its export."""
    if weights.suffix.lower() == ".onnx" or not has_extra("train"):
        return Detector.open(weights, skip_empty=skip_empty)
    from evdata.tasks.checkpoint import Checkpoint
    from evdata.tasks.drone.model import Network

    checkpoint = Checkpoint.load(weights, "drone")
    return Detector.of(Network.of(checkpoint).infer, checkpoint.card, skip_empty)


def _require_independent(dataset: Dataset, recordings: list[str], label_set: str) -> None:
    for name in recordings:
        labels = dataset[name].labels
        if labels.is_from_event_model(label_set) and labels.own_edits(label_set) is None:
            raise ConflictError(
                f"an event model wrote the labels of {name}, so a score would flatter it; review "
                f"them, or give --labels {label_set} to score against them as they are"
            )


def _outcome(scores: dict[str, Any], pictures: list[Path], unchanged: bool) -> Outcome:
    gallery = next((str(path) for path in pictures if path.exists()), None)
    summary = _summary(scores) + f"\nworst errors: {gallery}" * bool(gallery)
    return Outcome(summary, scores | {"gallery": gallery}, unchanged=unchanged)


def _summary(scores: dict[str, Any]) -> str:
    headline = (
        "mAP50 {map50:.3f}, mAP50-95 {map50_95:.3f}, centre-hit AP {centre_ap:.3f} on {split}: "
        "{frames:,} frames, {boxes:,} boxes, and {ignored_boxes:,} ({ignored_share:.1%}) ignored "
        "for having almost no events"
    )
    lines = [headline.format(**scores)]
    for kind in ("size", "class", "recording"):
        scored = [(k, each["map50"]) for k, each in scores[f"by_{kind}"].items() if "map50" in each]
        if len(scored) > 1:
            worst_first = sorted(scored, key=lambda pair: pair[1])
            listed = ", ".join(f"{name} {value:.3f}" for name, value in worst_first[:_LISTED])
            lines.append(f"mAP50 by {kind}, lowest first: {listed}")
    return "\n".join(lines)
