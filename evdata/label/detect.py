"""Runs a detector over a frame stream."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from evdata.core import progress
from evdata.core.boxes import Origin, area, clip, corners, iou, with_corners
from evdata.core.errors import RefusedError
from evdata.core.labels import Labels
from evdata.core.lazy import load
from evdata.core.samples import Image, Rows
from evdata.label import tracking
from evdata.label.classes import map_classes
from evdata.label.detectors import BACKENDS, Detector
from evdata.label.outcome import labelled
from evdata.label.stages import LabelDetect
from evdata.store.change import Outcome
from evdata.store.frame_stream import FrameStream
from evdata.store.recording import Recording

_MAX_GAP_US = 400_000
_MIN_TRACK_BOXES = 3
_DUPLICATE_IOU = 0.5
_STEADY_IOU = 0.4

_Find = Callable[[int, Image], Rows | None]


def detect(recording: Recording, options: LabelDetect) -> Outcome:
    frames, backend = recording.frames(options.on), BACKENDS[options.detector.backend]
    detector: Detector = load(backend.function)(frames, options)
    classes, class_ids = map_classes(options.classes, detector.classes)
    step = options.every or backend.key_frame_step

    def find(number: int, image: Image) -> Rows | None:
        boxes = detector.find(number, image)
        if boxes is None:
            return None
        boxes = with_corners(boxes, clip(corners(boxes), frames.size))
        boxes["t"], boxes["origin"] = frames.times[number], Origin.DETECTED
        return _cleaned(boxes, class_ids, options.min_score)

    found = dict(sorted(_on_key_frames(frames, find, step)))
    judged = _judged_frames(found, len(frames))
    if not judged.any():
        raise RefusedError(
            f"the detector could judge no frame of {frames.name}; the motion detector needs a "
            "fixed camera, so use --detector yolo:WEIGHTS or hf:MODEL"
        )
    period = np.median(np.diff(frames.times)) if len(frames) > 1 else 0
    max_gap = int(max(_MAX_GAP_US, (step + 0.5) * period))
    boxes = tracking.link((each for each in found.values() if each is not None), max_gap)
    boxes = tracking.drop_short(boxes, min(_MIN_TRACK_BOXES, len(found)))
    times = frames.times[judged]
    labels = Labels.of(frames.name, classes, tracking.resample(boxes, times, max_gap), times)
    facts = {"frames_detected_on": len(found), "frames_left_unlabelled": int((~judged).sum())}
    return labelled(recording, options.name, labels, [f"streams/{frames.name}"], **facts)


def _on_key_frames(
    frames: FrameStream, find: _Find, step: int
) -> Iterator[tuple[int, Rows | None]]:
    """Every `step`th frame, and by halving, those between two whose boxes differ."""

    def between(
        first: int, before: Rows | None, last: int, after: Rows | None
    ) -> Iterator[tuple[int, Rows | None]]:
        if last - first > 1 and not _is_steady(before, after):
            middle = (first + last) // 2
            boxes = find(middle, images[middle])
            yield middle, boxes
            yield from between(first, before, middle, boxes)
            yield from between(middle, boxes, last, after)

    before = find(0, frames[0])
    yield 0, before
    for first in progress.track(range(0, len(frames) - 1, step), "detect"):
        last = min(first + step, len(frames) - 1)
        images = {number: frames[number] for number in range(first + 1, last + 1)}
        after = find(last, images[last])
        yield last, after
        yield from between(first, before, last, after)
        before = after


def _is_steady(before: Rows | None, after: Rows | None) -> bool:
    if before is None or after is None:
        return before is after
    overlaps = iou(corners(before), corners(after)) > _STEADY_IOU
    return bool(overlaps.any(axis=0).all() and overlaps.any(axis=1).all())


def _judged_frames(found: dict[int, Rows | None], count: int) -> NDArray[np.bool_]:
    """A frame that was passed over counts as the key frame before it does."""
    is_judged = np.array([boxes is not None for boxes in found.values()])
    return is_judged[np.searchsorted(list(found), np.arange(count), "right") - 1]


def _cleaned(boxes: Rows, class_ids: NDArray[np.int_], min_score: float) -> Rows:
    """In the user's classes, where several of the detector's may mark one object."""
    boxes["class_id"] = class_ids[boxes["class_id"]]
    boxes = boxes[
        (boxes["class_id"] >= 0) & (boxes["score"] >= min_score) & (area(corners(boxes)) > 0)
    ]
    boxes = boxes[np.argsort(-boxes["score"], kind="stable")]
    same_class = boxes["class_id"][:, None] == boxes["class_id"]
    duplicates = np.triu(same_class & (iou(corners(boxes), corners(boxes)) > _DUPLICATE_IOU), 1)
    return boxes[~duplicates.any(axis=0)]
