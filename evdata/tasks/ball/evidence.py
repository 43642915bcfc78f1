"""What a recording says of the ball: detections as people have corrected them, or positions."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from evdata.core.circles import CIRCLE, circles
from evdata.core.errors import FormatError, NotFoundError, not_found
from evdata.core.labels import within
from evdata.core.samples import Kind, Rows, Times
from evdata.store.recording import Recording
from evdata.tasks.ball.fly.measurements import pooled
from evdata.tasks.ball.fly.triangulation import circles_at
from evdata.tasks.ball.see.detect import detect_stream
from evdata.tasks.ball.see.truth import CLASS

KINDS: tuple[Kind, ...] = ("events", "frames", "positions")
_MAX_GAP_US = 10_000
_SAME_CIRCLE_IN_RADII = 0.25


def chosen_streams(recording: Recording, asked: Sequence[str]) -> list[str]:
    """By name or by kind. By default all of the first kind that the recording has."""
    usable = {kind: recording.names(kind) for kind in KINDS if recording.names(kind)}
    if not usable:
        raise NotFoundError(f"{recording.name} has no events, frames or positions to label")
    known = {name: [name] for names in usable.values() for name in names}
    known = {str(kind): names for kind, names in usable.items()} | known
    if unknown := [word for word in asked if word not in known]:
        raise not_found("stream", unknown[0], known, recording.name)
    streams = [name for word in asked for name in known[word]] or next(iter(usable.values()))
    streams = list(dict.fromkeys(streams))
    if len(streams) > 1 and set(streams) & set(usable.get("positions", ())):
        raise FormatError(f"positions are tracked alone; give --on one of {', '.join(streams)}")
    return streams


def set_name(name: str | None, stream: str) -> str:
    """Of the circles on a stream."""
    return f"{name}.{stream}" if name else stream


def surroundings(recording: Recording, streams: list[str], name: str | None = None) -> list[str]:
    """The keys of what a 3D track is made from, besides the streams themselves."""
    devices = dict.fromkeys(recording.record.streams[each].device for each in streams)
    edits = [f"edits/{set_name(name, each)}" for each in streams]
    return ["rig", "world", *(f"clocks/{device}" for device in devices), *edits]


def sightings(recording: Recording, stream: str, weights: Path | None) -> Rows:
    """A camera's `CIRCLE` for each millisecond with a detection, or the measured positions."""
    if stream in recording.names("positions"):
        return recording[stream].rows
    return pooled(detect_stream(recording, stream, weights))


def sampled(found: Rows, t: Times) -> Rows:
    """A camera's circles at other instants, and NaN where it saw none."""
    return circles_at(found, t, _MAX_GAP_US)


def corrected(recording: Recording, name: str, found: Rows) -> Rows:
    """Wherever people's edits of a set differ from the detections, theirs count instead."""
    if (edits := recording.labels.own_edits(name)) is None or not len(edits.times):
        return found
    to_recording = recording.clock(edits.stream).to_recording
    times, theirs = to_recording(edits.times), circles(edits.with_classes([CLASS]).boxes)
    theirs["t"] = to_recording(theirs["t"])
    ours = sampled(found, theirs["t"])
    off = np.hypot(ours["x"] - theirs["x"], ours["y"] - theirs["y"])
    agrees = off <= _SAME_CIRCLE_IN_RADII * theirs["radius"]
    nearest = times[((times[1:] + times[:-1]) // 2).searchsorted(found["t"])]
    is_kept = np.isin(nearest, theirs["t"][agrees]) | ~within(found["t"], to_recording(edits.spans))
    rows = np.concatenate([found[is_kept], theirs[~agrees]], dtype=CIRCLE)
    return rows[np.argsort(rows["t"], kind="stable")]
