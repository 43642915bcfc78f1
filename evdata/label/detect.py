"""Runs a detector on key frames, follows what it finds, and links that into tracks."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from evdata.core.boxes import area, clip, corners, shared_area, sort_boxes, with_corners
from evdata.core.errors import FormatError, RefusedError
from evdata.core.labels import Labels
from evdata.core.lazy import load
from evdata.core.samples import Rows
from evdata.label import doubt, tracking
from evdata.label.detect_events import detect_in_events
from evdata.label.detectors import BACKENDS, View
from evdata.label.detectors.motion import find_moving
from evdata.label.stages import LabelDetect
from evdata.label.video.background import Background, is_dark
from evdata.label.video.following import follow
from evdata.label.video.scenery import without_scenery
from evdata.label.video.search import Search
from evdata.label.video.vetting import vetted
from evdata.store.change import Outcome
from evdata.store.frame_stream import FrameStream
from evdata.store.labelled import labelled
from evdata.store.recording import Recording

_SMALL_SHARE = 0.08
"""Of the frame's width. A network may overlook what is smaller."""
_CLOSE_UP_EVERY_US = 400_000


def detect(recording: Recording, options: LabelDetect) -> Outcome:
    if (backend := BACKENDS[options.detector.backend]).reads_events:
        return detect_in_events(recording, backend, options)
    frames = recording.frames(options.on)
    if options.tiles > 1 and not backend.is_network:
        raise FormatError("the motion detector sees every pixel already; leave out --tiles")
    background, step = Background(frames), options.every or backend.key_frame_step
    search = Search(load(backend.function)(background, options), frames, options)
    found = dict(_on_key_frames(search, background, step, backend.is_network))
    sightings = {number: boxes for number, boxes in found.items() if boxes is not None}
    if not sightings:
        raise RefusedError(
            f"no frame of {frames.name} could be judged: they are dark or too few, or the camera "
            "travels; for a travelling camera use --detector text, hf:MODEL or yolo:WEIGHTS"
        )
    boxes = np.concatenate(list(sightings.values()))
    if backend.is_network or step > 1:
        boxes = np.concatenate([boxes, follow(sightings, background)])
    boxes = with_corners(boxes, clip(corners(boxes), frames.size))
    max_gap = tracking.longest_gap(frames.times)
    boxes = tracking.link(sort_boxes(boxes[area(corners(boxes)) > 0]), max_gap)
    if backend.is_network:
        boxes = vetted(boxes, frames.times[list(sightings)], search, background)
    else:
        boxes = without_scenery(tracking.drop_flickers(boxes, frames.times), background)
    judged = _judged_frames(found, frames) | np.isin(frames.times, boxes["t"])
    times = frames.times[judged]
    boxes = tracking.resample(boxes, times, max_gap)
    boxes["doubt"] = doubt.of_tracks(boxes, times, frames.size)
    return labelled(
        recording,
        options.name,
        Labels.of(frames.name, search.classes, boxes, times),
        [f"streams/{frames.name}"],
        detector_calls=search.calls,
        close_ups=search.close_ups,
        frames_left_unlabelled=int((~judged).sum()),
    )


def _on_key_frames(
    search: Search, background: Background, step: int, is_network: bool
) -> Iterator[tuple[int, Rows | None]]:
    times = background.frames.times
    due = times[0]
    for view, boxes in search.whole(sorted({*range(0, len(times), step), len(times) - 1})):
        if boxes is not None and not len(boxes) and is_dark(view.pixels):
            boxes = None
        if boxes is not None and is_network and times[view.number] >= due:
            due = times[view.number] + _CLOSE_UP_EVERY_US
            boxes = np.concatenate([boxes, _overlooked(view, boxes, search, background)])
        yield view.number, boxes


def _overlooked(view: View, boxes: Rows, search: Search, background: Background) -> Rows:
    """What a close-up shows of the clearest small thing that moves and has no box."""

    def is_new(found: Rows) -> NDArray[np.bool_]:
        return shared_area(corners(found)[:, None], corners(boxes)).sum(axis=1) == 0

    moving = find_moving(view, background)
    if moving is None:
        return boxes[:0]
    is_small = np.maximum(moving["w"], moving["h"]) < _SMALL_SHARE * view.pixels.shape[1]
    if not len(moving := moving[is_small & is_new(moving)]):
        return boxes[:0]
    place = corners(moving)[moving["score"].argmax()]
    found = search.close_up(view, place)
    return found[is_new(found) & (shared_area(corners(found), place) > 0)]


def _judged_frames(found: dict[int, Rows | None], frames: FrameStream) -> NDArray[np.bool_]:
    """A frame that was passed over counts if the key frames on both sides do."""
    is_judged = [boxes is not None for boxes in found.values()]
    return np.interp(np.arange(len(frames)), list(found), is_judged) == 1
