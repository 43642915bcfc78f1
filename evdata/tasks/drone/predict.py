"""`predict drone`: boxes, tracks and a video, from a file, a recording or a live device."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from evdata.capture.device import DeviceError
from evdata.core import progress
from evdata.core.boxes import BOX
from evdata.core.labels import Labels
from evdata.core.samples import Image, Rows
from evdata.core.words import counted
from evdata.represent import Preview, drawing
from evdata.store.change import Outcome
from evdata.tasks.drone import saving
from evdata.tasks.drone.detector import Detector
from evdata.tasks.drone.live_stages import PredictDrone
from evdata.tasks.drone.watch import Sighting, Watch
from evdata.tasks.feed import Feed, opened
from evdata.tasks.overlay import OverlayVideo, new_file, picture_size

_SHOW_EVERY_S = 0.25


class _Tally:
    """All that is kept of the frames."""

    def __init__(self) -> None:
        self.times: list[int] = []
        self.found: list[Rows] = [np.empty(0, BOX)]
        self.seconds: list[float] = []
        self._shown_at = 0.0

    def add(self, sighting: Sighting) -> None:
        self.times.append(sighting.t)
        self.seconds.append(sighting.seconds)
        if len(sighting.boxes):
            self.found.append(sighting.boxes)

    def is_status_due(self) -> bool:
        if is_due := time.monotonic() - self._shown_at >= _SHOW_EVERY_S:
            self._shown_at = time.monotonic()
        return is_due


def predict(options: PredictDrone) -> Outcome:
    detector = Detector.open(options.weights)
    classes, tally, failure = detector.card.classes, _Tally(), None
    with ExitStack() as stack:
        draft = options.boxes and stack.enter_context(new_file(options.boxes))
        feed = stack.enter_context(opened(options))
        if options.label_set and feed.recording:
            saving.require_free(feed.recording, options.label_set)
        watch, is_live = Watch(feed, detector, options.min_score), feed.recording is None
        video = stack.enter_context(OverlayVideo(options.video, is_live))
        show = stack.enter_context(progress.listener.get().status()) if is_live else None
        try:
            for sighting in watch:
                tally.add(sighting)
                video.add(sighting.t, partial(_picture, sighting, classes, tally.times[0]))
                if show and tally.is_status_due():
                    show(_status(sighting, classes, len(tally.times), feed.skipped), [])
        except DeviceError as error:
            failure = error  # what was found before it is still written
        labels = Labels.of(watch.camera, classes, np.concatenate(tally.found), tally.times)
        if draft:
            name = options.recording or Path(options.source.rpartition(":")[2]).stem
            saving.write_boxes(draft, labels, feed, name, detector.card.window_us)
        if options.label_set and feed.recording:
            saving.store(feed.recording, labels, watch.inputs, options)
    if failure:
        raise failure
    return _outcome(labels, tally, feed, watch, options)


def _outcome(
    labels: Labels, tally: _Tally, feed: Feed, watch: Watch, options: PredictDrone
) -> Outcome:
    detections = _detections(labels.boxes, labels.classes)
    tracks, frames = len(np.unique(labels.boxes["track_id"])), len(tally.times)
    median, slow = np.percentile(tally.seconds or [0], [50, 99]) * 1000
    facts: dict[str, Any] = {
        "frames": frames,
        "dropped_frames": feed.skipped,
        "lost_events": feed.lost,
        "tracks": tracks,
        "frame_ms": {"median": round(median, 2), "p99": round(slow, 2)},
        "notes": [watch.steadier.note] if watch.steadier else [],
        "detections": detections,
    }
    summary = (
        f"{counted(len(detections), 'box')} in {counted(tracks, 'track')} over "
        f"{counted(frames, 'frame')}, at {median:.1f} ms a frame"
    )
    if feed.recording is None:
        summary += f"; {counted(feed.skipped, 'frame')} dropped to keep up"
    if facts["lost_events"]:
        summary += f", and {counted(facts['lost_events'], 'event')} lost"
    outputs = [str(each) for each in (options.boxes, options.video) if each and each.exists()]
    outputs += [f"the label set {options.label_set}"] * bool(options.label_set)
    table = ["t class score x y w h track", *map(_line, detections)]
    is_kept = options.boxes or options.video or options.label_set
    lines = table if detections and not is_kept else []
    lines += [summary, *facts["notes"], *(f"wrote {each}" for each in outputs)]
    return Outcome("\n".join(lines), facts)


def _detections(boxes: Rows, classes: Sequence[str]) -> list[dict[str, Any]]:
    measures = (*"xywh", "score")
    return [
        {"t": t}
        | {key: round(value, 3) for key, value in zip(measures, values, strict=True)}
        | {"class": classes[class_id], "track": track}
        for t, class_id, track, *values in boxes[["t", "class_id", "track_id", *measures]].tolist()
    ]


def _line(detection: dict[str, Any]) -> str:
    return "{t} {class} {score:.2f} {x:.1f} {y:.1f} {w:.1f} {h:.1f} {track}".format(**detection)


def _status(sighting: Sighting, classes: Sequence[str], frames: int, dropped: int) -> list[str]:
    pace = f"{counted(frames, 'frame')}, {dropped:,} dropped, {1000 * sighting.seconds:.0f} ms each"
    return [pace, *map(_line, _detections(sighting.boxes, classes))]


def _picture(sighting: Sighting, classes: Sequence[str], start: int) -> Image:
    (t, events, boxes, _), size = sighting, picture_size(sighting.events.size)
    picture = drawing.with_boxes(Preview()(events), size, boxes)
    for each in _detections(boxes, classes):
        left, top = (round(each[key] * size[0] / events.size[0]) for key in "xy")
        drawing.write(
            picture, "{class} {track}: {score:.2f}".format(**each), (left, max(top - 6, 12))
        )
    drawing.write(picture, f"{(t - start) / 1e6:.2f} s", (8, size[1] - 10))
    return picture
