"""The ball in one stored camera of either kind, or in any events."""

from collections.abc import Iterable
from pathlib import Path

from evdata.core import progress
from evdata.core.events import Events
from evdata.core.samples import Rows
from evdata.store.recording import Recording
from evdata.tasks.ball.see.detector import Detector, joined
from evdata.tasks.ball.see.frames import FrameDetector
from evdata.tasks.ball.see.judge import load_judge


def detect_events(blocks: Events | Iterable[Events], weights: Path | str | None = None) -> Rows:
    """A `DETECTION` for every 64 microseconds in which the ball gave new events."""
    judge, detector, found = load_judge(Path(weights) if weights else None), None, []
    for events in [blocks] if isinstance(blocks, Events) else blocks:
        detector = detector or Detector(events.size, judge)
        found.append(detector(events))
    return joined(found)


def detect_stream(recording: Recording, stream: str, weights: Path | str | None = None) -> Rows:
    """`weights` serve only events."""
    if stream not in recording.names("frames"):
        return detect_events(recording.events(stream).blocks(), weights)
    frames, detector = recording.frames(stream), FrameDetector()
    timed = progress.track(zip(frames.times.tolist(), frames, strict=True), stream, len(frames))
    return joined([detector(t, frame) for t, frame in timed])
