"""A board in photos or in video."""

import numpy as np

from evdata.calibrate.find.finder import Finder
from evdata.calibrate.track import MAX_VIDEO_STEP_US, Track
from evdata.core import progress
from evdata.formats.calibration.boards import Board
from evdata.formats.sequences.image_folder import MADE_UP_TIMES
from evdata.store.frame_stream import FrameStream

_STEP_US = 28_000
"""Faster video is thinned to about this."""


def has_no_times(stream: FrameStream) -> bool:
    source = stream.record.source
    return bool(source and any(note.startswith(MADE_UP_TIMES) for note in source.remarks))


def track_in_frames(stream: FrameStream, board: Board) -> Track:
    """Photos with no times are given their numbers as seconds."""
    times = 1e6 * np.arange(len(stream)) if has_no_times(stream) else stream.times.astype(float)
    step = np.median(np.diff(times)) if len(times) > 1 else np.inf
    finder = Finder(board)
    find = finder.follow if step <= MAX_VIDEO_STEP_US else finder.find
    every = range(0, len(times), max(round(_STEP_US / step), 1))
    numbers = progress.track(every, f"find the board in {stream.name}")
    return Track.of(((times[n], find(stream[n])) for n in numbers), stream.size)
