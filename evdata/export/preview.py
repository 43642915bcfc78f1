"""A video of a recording's cameras side by side, in real time and with their boxes."""

from fractions import Fraction
from pathlib import Path

import numpy as np

from evdata.core import progress
from evdata.core.boxes import BOX
from evdata.core.errors import FormatError, NotReadyError
from evdata.core.labels import Labels
from evdata.core.samples import Image, nearest_index
from evdata.export.clips import staleness
from evdata.export.image_sets import events_picture
from evdata.export.selection import Selection
from evdata.formats.video import write_video
from evdata.represent import drawing
from evdata.store.depth_stream import DepthStream
from evdata.store.events.stream import EventStream
from evdata.store.frame_stream import FrameStream
from evdata.store.recording import Recording

MAX_HOURS = 12
_USUAL_RATE_HZ, _RATES_KEPT_HZ = Fraction(30), (15, 61)
_HEIGHTS_PX = (360, 720)


def write_preview(path: Path, recording: Recording, names: list[str], selection: Selection) -> None:
    streams = [recording[name] for name in names]
    labels = [_labels_on(recording, name, selection) for name in names]
    start, stop = min(s.span[0] for s in streams), max(s.span[1] for s in streams)
    if stop - start > MAX_HOURS * 3_600_000_000:
        raise FormatError(
            f"the streams of {recording.name} span over {MAX_HOURS} hours; choose with --streams"
        )
    times, rate_hz = _instants(streams, start, stop)
    height = int(np.clip(max(stream.size[1] for stream in streams), *_HEIGHTS_PX)) // 2 * 2

    def picture(t: int) -> Image:
        panels = [
            _panel(stream, boxes, t, height, selection.options.window_us)
            for stream, boxes in zip(streams, labels, strict=True)
        ]
        drawing.write(panels[0], f"{(t - start) / 1e6:.2f} s", (8, height - 10))
        return np.hstack(panels)

    write_video(path, map(picture, progress.track(times, recording.name)), rate_hz)


def _labels_on(recording: Recording, stream: str, selection: Selection) -> Labels | None:
    asked = selection.label_set if selection.options.labels else None
    for name in sorted(recording.labels, key=lambda name: (name != asked, name != stream)):
        if (labels := recording.labels[name]).stream == stream:
            if not (problem := staleness(recording, name)):
                return labels
            if name == asked:
                raise NotReadyError(problem)
            selection.notes.append(f"not drawn: {problem}")
            break
    return None


def _instants(
    streams: list[EventStream | FrameStream], start: int, stop: int
) -> tuple[list[int], Fraction]:
    """On the first video's own frames where there are some, so that its boxes fit the events."""
    video = next((s for s in streams if isinstance(s, FrameStream) and len(s) > 1), None)
    rate_hz, anchor = _USUAL_RATE_HZ, start
    if video is not None:
        own = Fraction(1e6 / np.median(np.diff(video.times))).limit_denominator(1001)
        if _RATES_KEPT_HZ[0] <= own <= _RATES_KEPT_HZ[1]:
            rate_hz, anchor = own, int(video.times[0])
    step = 1_000_000 / rate_hz
    numbers = range(-((anchor - start) // step), round((stop - anchor) / step) + 1)
    times = np.array([anchor + round(number * step) for number in numbers])
    if video is not None:
        nearest = video.times[[nearest_index(video.times, t) for t in times]]
        times = np.where(np.abs(nearest - times) <= float(step / 2), nearest, times)
    return times.tolist(), rate_hz


def _panel(
    stream: EventStream | FrameStream, labels: Labels | None, t: int, height: int, window_us: int
) -> Image:
    size = max(round(stream.size[0] * height / stream.size[1] / 2) * 2, 2), height
    if isinstance(stream, EventStream):
        image = events_picture(stream, t, window_us)
    elif (number := stream.nearest(t)) is None:
        image, labels = np.zeros((1, 1, 3), np.uint8), None
    else:
        t, pixels = int(stream.times[number]), stream[number]
        image = drawing.depth_picture(pixels) if isinstance(stream, DepthStream) else pixels
    is_unlabelled = labels is not None and not labels.covers(t)
    boxes = labels.nearest(t) if labels and not is_unlabelled else np.empty(0, BOX)
    panel = drawing.with_boxes(image, size, boxes, labels.classes if labels else (), thickness=2)
    drawing.write(panel, stream.name + " (unlabelled)" * is_unlabelled, (8, 20))
    return panel
