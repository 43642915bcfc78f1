"""Runs a detector over a frame stream."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evdata.core import progress
from evdata.core.boxes import Origin, area, clip, corners, iou, sides, with_corners
from evdata.core.camera import Floats
from evdata.core.errors import RefusedError
from evdata.core.labels import Labels
from evdata.core.lazy import load
from evdata.core.samples import Image, Rows
from evdata.label import tracking
from evdata.label.classes import map_classes
from evdata.label.detectors import BACKENDS, Detector
from evdata.label.stages import LabelDetect
from evdata.store.change import Outcome
from evdata.store.frame_stream import FrameStream
from evdata.store.labelled import labelled
from evdata.store.recording import Recording

_MAX_GAP_US = 400_000
_DUPLICATE_IOU = 0.5
_STEADY_SIZES, _ON_LINE_SIZES = 0.6, 0.25
_SMALLEST_SIZE_PX = 12

_Find = Callable[[int, Image], Rows | None]


class _Finding(NamedTuple):
    number: int
    boxes: Rows | None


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
    boxes = tracking.drop_flickers(boxes, frames.times[list(found)])
    times = frames.times[judged]
    labels = Labels.of(frames.name, classes, tracking.resample(boxes, times, max_gap), times)
    facts = {"detector_calls": len(found), "frames_left_unlabelled": int((~judged).sum())}
    return labelled(recording, options.name, labels, [f"streams/{frames.name}"], **facts)


def _on_key_frames(frames: FrameStream, find: _Find, step: int) -> Iterator[_Finding]:
    """Every `step`th frame, and by halving, those between that interpolation would get wrong."""

    def between(first: _Finding, last: _Finding) -> Iterator[_Finding]:
        if last.number - first.number > 1:
            number = (first.number + last.number) // 2
            middle = _Finding(number, find(number, images[number]))
            yield middle
            if not _agree(_interpolated(first, last, number), middle.boxes, _ON_LINE_SIZES):
                yield from between(first, middle)
                yield from between(middle, last)

    first, was_steady = _Finding(0, find(0, frames[0])), False
    yield first
    for start in progress.track(range(0, len(frames) - 1, step), "detect"):
        number = min(start + step, len(frames) - 1)
        images = {each: frames[each] for each in range(start + 1, number + 1)}
        last = _Finding(number, find(number, images[number]))
        yield last
        # A fast object that turns back ends near its start, so look twice before trusting that.
        is_steady = _agree(first.boxes, last.boxes, _STEADY_SIZES)
        if not (is_steady and was_steady):
            yield from between(first, last)
        first, was_steady = last, is_steady


def _agree(a: Rows | None, b: Rows | None, tolerance_in_sizes: float) -> bool:
    """Whether every box of each has one of the other nearby."""
    if a is None or b is None:
        return a is b
    near = _distances_in_sizes(a, b) < tolerance_in_sizes
    return bool(near.any(axis=0).all() and near.any(axis=1).all())


def _distances_in_sizes(a: Rows, b: Rows) -> Floats:
    sizes = np.maximum(sides(corners(a)).max(axis=1), _SMALLEST_SIZE_PX)
    return np.abs(corners(a)[:, None] - corners(b)).max(axis=2) / sizes[:, None]


def _interpolated(first: _Finding, last: _Finding, number: int) -> Rows | None:
    before, after = first.boxes, last.boxes
    if before is None or after is None or len(before) != len(after):
        return None
    if not len(before):
        return before
    partners = after[_distances_in_sizes(before, after).argmin(axis=1)]
    share = (number - first.number) / (last.number - first.number)
    return with_corners(before, corners(before) * (1 - share) + corners(partners) * share)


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
