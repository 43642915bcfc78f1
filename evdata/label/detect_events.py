"""Labels an event camera with a model that was trained on events."""

import numpy as np

from evdata.core import progress
from evdata.core.boxes import BOX, sort_boxes
from evdata.core.errors import FormatError
from evdata.core.labels import Labels
from evdata.core.lazy import load
from evdata.label import doubt, tracking
from evdata.label.classes import map_classes
from evdata.label.detectors import Backend, EventDetector
from evdata.label.stages import LabelDetect
from evdata.store.change import Outcome
from evdata.store.labelled import labelled
from evdata.store.recording import Recording


def detect_in_events(recording: Recording, backend: Backend, options: LabelDetect) -> Outcome:
    if options.tiles > 1 or options.every:
        raise FormatError(
            "an event model sees every pixel and frame; leave out --tiles and --every"
        )
    events = recording.events(options.on)
    detector: EventDetector = load(backend.function)(recording, events.name, options)
    (classes, ids), times = map_classes(options.classes, detector.classes), detector.times
    found = map(detector.find, progress.track(times.tolist(), recording.name))
    boxes = np.concatenate([np.empty(0, BOX), *found])
    boxes["class_id"] = ids[boxes["class_id"]]
    max_gap = tracking.longest_gap(times)
    boxes = tracking.link(sort_boxes(boxes[boxes["class_id"] >= 0]), max_gap)
    boxes = tracking.resample(tracking.drop_flickers(boxes, times), times, max_gap)
    boxes["doubt"] = doubt.of_tracks(boxes, times, events.size)
    name = options.name or _free_name(recording, events.name)
    labels = Labels.of(events.name, classes, boxes, times)
    outcome = labelled(recording, name, labels, detector.inputs)
    summary, facts = f"{outcome.summary}, in the set {name}", outcome.facts | {"label_set": name}
    return Outcome(summary, facts, outcome.change, outcome.inputs)


def _free_name(recording: Recording, stream: str) -> str:
    """The model's boxes are only a second opinion where labels from elsewhere exist, and where
    it would be scored against them."""
    made = recording.record.provenance.get(f"labels/{stream}")
    is_free = stream not in recording.labels or (made and made.stage == "label detect")
    is_scored = any(block.split != "train" for block in recording.record.split)
    return stream if is_free and not is_scored else f"{stream}.model"
