"""Finds a target in any stream, in the way that suits both."""

import numpy as np

from evdata.calibrate.find.blinking import track_bursts, track_flicker, while_still
from evdata.calibrate.find.frames import track_in_frames
from evdata.calibrate.find.markers import track_wand
from evdata.calibrate.find.moving import track_moving
from evdata.calibrate.track import Track
from evdata.core.errors import RefusedError
from evdata.formats.calibration.boards import Board, Target, Wand
from evdata.store.events.stream import EventStream
from evdata.store.frame_stream import FrameStream

MAX_EVENT_MINUTES = 30

_ENOUGH_MOVING = 20


def find_target(stream: EventStream | FrameStream, target: Target) -> Track:
    """On the recording's clock. It is empty if the target is nowhere."""
    if isinstance(stream, FrameStream):
        if not isinstance(target, Board):
            raise RefusedError(
                f"a wand is found in events, not frames; give --tracks {stream.name}=FILE, or "
                "leave the stream out with --streams"
            )
        return track_in_frames(stream, target)
    if np.ptp(stream.span) > MAX_EVENT_MINUTES * 60e6:
        raise RefusedError(
            f"{stream.name} is over {MAX_EVENT_MINUTES} minutes long; record the target in a "
            "take of its own"
        )
    if isinstance(target, Wand):
        return track_wand(stream, target)
    assert isinstance(target, Board)
    blinks = track_bursts(stream, target)
    if blinks and (still := while_still(blinks)):
        return still
    moving = track_moving(stream, target)
    if len(moving) >= _ENOUGH_MOVING:
        return moving
    return max(moving, blinks or track_flicker(stream, target) or moving, key=len)
