"""Scores a detector as `predict` runs it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from evdata.core import progress
from evdata.core.boxes import corners
from evdata.core.errors import FormatError, NotReadyError
from evdata.core.model import digest
from evdata.formats import run_folder
from evdata.formats.files import fingerprint
from evdata.represent import Histogram
from evdata.store.change import Outcome
from evdata.store.dataset import Dataset
from evdata.store.events.windows import Cut
from evdata.tasks.drone.detector import Detector
from evdata.tasks.drone.frames import MIN_EVENTS, Framing
from evdata.tasks.drone.gallery import Gallery
from evdata.tasks.drone.metrics import SIZES, MeanAveragePrecision
from evdata.tasks.drone.shake import SteadySamples
from evdata.tasks.drone.stages import EvalDrone, is_onnx
from evdata.tasks.samples import Sample, Samples
from evdata.tasks.visibility import has_events

_MIN_SCORE = 0.001
_LISTED = 12


def evaluate(dataset: Dataset, options: EvalDrone) -> Outcome:
    if options.gallery and options.gallery.suffix.lower() != ".png":
        raise FormatError(f"the gallery {options.gallery} will be a PNG; end its name with .png")
    path = run_folder.checkpoint_path(options.weights)
    detector = _open(path, options.skip_empty)
    card = detector.card
    has_test = any(block.split == "test" for r in dataset.values() for block in r.record.split)
    split = options.split or ("test" if has_test else "val")
    label_set = options.labels or card.label_set
    samples = samples_for(detector.framing, dataset, split, label_set, card.classes).require_some()
    if split != "train":
        card.require_unseen(samples.contents)

    made_from = digest(
        [fingerprint(path), samples.fingerprint, split, label_set, options.skip_empty]
    )
    # Only a run's own folder keeps scores.
    is_run = path.name == run_folder.CHECKPOINT and run_folder.read_card(path.parent) is not None
    scores = run_folder.read_scores(path.parent) if is_run else {}
    picture = options.gallery or (path.parent / run_folder.GALLERY if is_run else None)
    is_current = scores.get("fingerprint") == made_from and not options.gallery
    if not is_current:
        gallery = Gallery(card.window_us, card.classes)
        scores = score(detector, progress.track(samples, "score"), card.classes, gallery)
        if "map50" not in scores:
            raise NotReadyError(
                f"the {split} split has no box of {', '.join(card.classes)} with {MIN_EVENTS} "
                "events or more; check its labels with `evdata report`"
            )
        scores |= {"split": split, "labels": label_set, "worst": gallery.facts()}
        if options.gallery:
            gallery.write(options.gallery)
        if is_run:
            gallery.write(path.parent / run_folder.GALLERY)
            scores["fingerprint"] = made_from
            run_folder.write_json(path.parent / run_folder.SCORES, scores)
    shown = picture if picture and picture.exists() else None
    facts = scores | {"gallery": shown and str(shown)}
    return Outcome(_summary(scores, shown), facts, unchanged=is_current)


def samples_for(
    framing: Framing, dataset: Dataset, split: str, labels: str | None, classes: Sequence[str]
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


def _open(path: Path, skip_empty: bool) -> Detector:
    """A checkpoint runs in torch, so that its score is a check on its export."""
    if is_onnx(path):
        return Detector.open(path, skip_empty=skip_empty)
    from evdata.tasks.checkpoint import Checkpoint
    from evdata.tasks.drone.model import Network

    checkpoint = Checkpoint.load(path, "drone")
    return Detector.of(Network.of(checkpoint).infer, checkpoint.card, skip_empty)


def _summary(scores: dict[str, Any], gallery: Path | None) -> str:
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
    return "\n".join(lines + [f"worst errors: {gallery}"] * bool(gallery))
