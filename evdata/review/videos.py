"""A clip's two videos. Frame n of each shows the clip's instant n."""

import math
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from evdata.core.errors import FormatError
from evdata.core.model import Size
from evdata.core.samples import Image, Times
from evdata.formats.video import write_video
from evdata.represent import Preview
from evdata.review import page
from evdata.review.clips import Clip, step_of
from evdata.store.recording import Recording

_WINDOW_US = 33_333
_SHORTEST_WINDOW_US = 5_000
_LONG_EXPOSURE = 4
_LEAST_WIDTH = 640
_COMPANION_MOST_WIDTH = 1280


def companion_of(recording: Recording, stream: str) -> str:
    """Frames beside events and events beside frames, or else the stream itself."""
    kind = recording.record.streams[stream].kind
    if kind not in ("events", "frames"):
        raise FormatError(f"only labels on events or frames can be reviewed, not those on {stream}")
    others = recording.names("frames" if kind == "events" else "events") or [stream]
    # `right.rgb` stands beside `right`.
    other = min(others, key=lambda name: name.partition(".")[0] != stream.partition(".")[0])
    recording.clocks_between(stream, other)
    return other


def write_clip(recording: Recording, clip: Clip, which: str, path: Path) -> None:
    """Everything is encoded anew, since browsers lack many cameras' codecs."""
    times = recording.clock(clip.stream).to_recording(clip.times)
    window = int(np.clip(step_of(times), _SHORTEST_WINDOW_US, _WINDOW_US))
    stream, window = clip.stream, window if len(times) > 1 else _WINDOW_US
    if which == page.COMPANION:
        stream = companion_of(recording, clip.stream)
        window *= _LONG_EXPOSURE if stream == clip.stream else 1
    size = _video_size(recording[stream].size, is_companion=which == page.COMPANION)
    pictures = _pictures(recording, stream, times, window)
    write_video(path, (_resized(picture, size) for picture in pictures), page.RATE_HZ)


def _pictures(recording: Recording, stream: str, times: Times, window: int) -> Iterator[Image]:
    if stream in recording.names("events"):
        events, preview = recording.events(stream), Preview()
        for t0 in (times - window // 2).tolist():
            yield events.render(preview, t0, t0 + window)
        return
    frames = recording.frames(stream)
    for t in times.tolist():
        number = frames.nearest(t)
        pixels = np.zeros(frames.size[::-1], np.uint8) if number is None else frames[number]
        yield pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def _video_size(size: Size, is_companion: bool) -> Size:
    """Small sensors grow by a whole factor, so that single events survive the encoding.

    H.264 needs even sides. The picture is stretched to them and not padded, because Label Studio
    places boxes in percent.
    """
    width, height = size
    scale = float(-(-_LEAST_WIDTH // width))
    if is_companion:
        scale = min(scale, _COMPANION_MOST_WIDTH / width)
    return 2 * math.ceil(width * scale / 2), 2 * math.ceil(height * scale / 2)


def _resized(picture: Image, size: Size) -> Image:
    method = cv2.INTER_AREA if size[0] < picture.shape[1] else cv2.INTER_NEAREST_EXACT
    return np.asarray(cv2.resize(picture, size, interpolation=method), np.uint8)
