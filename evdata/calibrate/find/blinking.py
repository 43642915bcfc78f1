"""A blinking board in events: each blink is a picture of the cells that change."""

from collections.abc import Iterable
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.signal import find_peaks, peak_widths

from evdata.calibrate.find.finder import Finder
from evdata.calibrate.find.moving import STEP_US
from evdata.calibrate.track import Track, evenly
from evdata.core import progress
from evdata.core.camera import Floats
from evdata.core.events import Events
from evdata.formats.calibration.boards import Board
from evdata.store.events.stream import EventStream

_BIN_US = 1000
_LONGEST_BURST_BINS = 60
_MIN_PROMINENCE_SHARE = 0.6
_MIN_BURST_EVENTS = 1000
_PROBES, _MIN_HITS = 12, 2
_STILL_PX, _MIN_STILL_SHARE = 0.5, 0.15
_COUNTED_US = 4 * STEP_US


def track_bursts(stream: EventStream, board: Board) -> Track | None:
    """For blinks that come as separate bursts of events. `None` if the board is not in those."""
    return _track(stream, board, _bursts(stream), signed=True)


def while_still(blinks: Track) -> Track | None:
    """The blinks between which the board rests, if it often does.

    After an edge has passed, a pixel fires one event more or less, which shifts the picture.
    """
    if len(blinks) < 3:
        return None
    moves = np.ma.median(
        np.ma.masked_invalid(np.linalg.norm(np.diff(blinks.pixels, axis=0), axis=-1)), axis=1
    )
    rests = moves.filled(np.inf) < _STILL_PX
    rows = 1 + np.flatnonzero(rests[:-1] & rests[1:])
    if len(rows) < _MIN_STILL_SHARE * len(blinks):
        return None
    return replace(blinks, times=blinks.times[rows], pixels=blinks.pixels[rows])


def track_flicker(stream: EventStream, board: Board) -> Track | None:
    """For a screen that flickers so fast that some part of it is always changing."""
    starts = np.arange(*stream.span, _COUNTED_US)
    return _track(stream, board, np.c_[starts, starts + _COUNTED_US], signed=False)


def _track(
    stream: EventStream, board: Board, windows: NDArray[np.int64], signed: bool
) -> Track | None:
    finder, shades = Finder(board, blur_px=1.2), [1, -1] if board.tags else [1]

    def found(windows: Iterable[list[int]]) -> Iterable[tuple[float, Floats | None]]:
        for t0, t1 in windows:
            if len(events := stream.window(t0, t1)) >= _MIN_BURST_EVENTS:
                picture = _picture(events, signed)
                # Either the black cells or the white ones may be those that change.
                for shade in tuple(shades):
                    if (pixels := finder.find(shade * picture)) is not None:
                        shades.sort(key=shade.__ne__)
                        yield t0 + float(np.median(events.t - t0)), pixels
                        break

    if len(list(found(windows[evenly(len(windows), _PROBES)].tolist()))) < _MIN_HITS:
        return None
    every = progress.track(windows.tolist(), f"find the blinking board in {stream.name}")
    return Track.of(found(every), stream.size, from_events=True)


def _bursts(stream: EventStream) -> NDArray[np.int64]:
    """(n, 2) windows, at most one in each step."""
    start, stop = stream.span
    rate = np.zeros((stop - start) // _BIN_US + 3)
    for events in stream.blocks():
        first, last = (events.t[[0, -1]] - start) // _BIN_US
        edges = start + _BIN_US * np.arange(first, last + 2)
        rate[first + 1 : last + 2] += np.diff(np.searchsorted(events.t, edges))
    reach = 2 * _LONGEST_BURST_BINS + 1
    peaks, _ = find_peaks(
        rate,
        distance=STEP_US // _BIN_US,
        prominence=np.maximum(_MIN_PROMINENCE_SHARE * rate, 50),
        wlen=reach,
    )
    widths, _, left, right = peak_widths(rate, peaks, rel_height=0.93, wlen=reach)
    bins = np.c_[np.floor(left), np.ceil(right) - 1][widths <= _LONGEST_BURST_BINS]
    return start + _BIN_US * bins.astype(np.int64)


def _picture(events: Events, signed: bool) -> NDArray[np.float32]:
    """Bright where most changed, and clipped so that hot pixels do not set the scale."""
    width, height = events.size
    weights = 2.0 * events.p - 1 if signed else None
    sums = np.bincount(events.y.astype(np.intp) * width + events.x, weights, width * height)
    picture = (sums if sums.sum() >= 0 else -sums).reshape(height, width).astype(np.float32)
    limit = np.percentile(np.abs(picture[picture != 0]), 90) if picture.any() else 1
    return cv2.GaussianBlur(picture.clip(-limit, limit), (0, 0), 0.7)
