"""The search over all offsets, on how much moves and where.

Each stream gives three signals: its activity, and that activity's first moments in x and y. ZNCC
ignores their scale, so they match across lenses and resolutions with no calibration.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from evdata.core import progress
from evdata.core.camera import Floats
from evdata.core.clock import Clock
from evdata.core.errors import RefusedError
from evdata.core.jit import kernel
from evdata.core.samples import Times
from evdata.sync.views import Picture, Views, blur, difference

MAX_DRIFT_PPM = 200
MAX_HOURS = 24
MIN_FRAMES = 6

_BINS_PER_FRAME = 4
_MIN_OVERLAP_SHARE = 0.3
_FRAME_NOISE = 0.05
_CANDIDATES = 6


class Search(NamedTuple):
    candidates: list[Clock]
    """The best peaks, best first."""
    offsets: Times
    zncc: Floats
    frame_activity: Floats
    """From each frame to the next."""


def search(views: Views) -> Search:
    times, (start, stop) = views.frames.own_times, views.events.span
    if len(times) < MIN_FRAMES or stop - start < MIN_FRAMES * views.period_us:
        raise RefusedError(f"both streams must last at least {MIN_FRAMES} frames")
    if max(times[-1] - times[0], stop - start) > MAX_HOURS * 3600e6:
        raise RefusedError(f"a stream lasts more than {MAX_HOURS} hours")
    step = max(views.period_us // _BINS_PER_FRAME, 1)
    frames = _frame_moments(views)
    if not frames[0].any():
        raise RefusedError("nothing moves in the frames")
    frame_signals, event_signals = _signals(frames), _signals(_event_moments(views, step))

    elapsed = times[:-1] - times[0]
    reach = int(MAX_DRIFT_PPM * 1e-6 * min(elapsed[-1], stop - start) / views.period_us)
    drifts = np.linspace(-MAX_DRIFT_PPM, MAX_DRIFT_PPM, 2 * reach + 1) if reach else [0.0]
    best = None
    for drift in drifts:
        bins = np.rint(elapsed * (1 + drift * 1e-6) / step).astype(int)
        zncc, overlap = _correlate(frame_signals, bins, event_signals)
        # A short overlap correlates well by chance, so rank by significance.
        evidence = zncc * np.sqrt(overlap)
        if best is None or evidence.max() > best[0].max():
            best = evidence, zncc, drift, bins[-1]
    assert best
    evidence, zncc, drift, lead = best
    offsets = start - times[0] + (np.arange(len(zncc)) - lead) * step
    is_peak = evidence == ndimage.maximum_filter1d(evidence, 6 * _BINS_PER_FRAME + 1)
    peaks = np.flatnonzero(is_peak & (evidence > 0.3 * evidence.max()))
    candidates = [
        Clock(method="zncc", offset_us=int(offsets[peak]), drift_ppm=drift, anchor_us=int(times[0]))
        for peak in peaks[np.argsort(-evidence[peaks])[:_CANDIDATES]]
    ]
    return Search(candidates, offsets[zncc != 0], zncc[zncc != 0], frames[0])


def moving(change: Picture) -> Picture:
    """How much each pixel changed, beyond noise."""
    return np.maximum(np.abs(blur(change, 1)) - _FRAME_NOISE, 0)


def _frame_moments(views: Views) -> Floats:
    moments, before = [], views.log_frame(0)
    for number in progress.track(range(1, len(views.frames)), "frame activity"):
        after = views.log_frame(number)
        activity = moving(difference(before, after))
        columns, rows = activity.sum(axis=0), activity.sum(axis=1)
        moments.append([rows.sum(), columns @ np.arange(len(columns)), rows @ np.arange(len(rows))])
        before = after
    return np.transpose(moments) * views.period_us / np.diff(views.frames.own_times)


def _event_moments(views: Views, step: int) -> Floats:
    """Summed over one frame period from the start of each bin."""
    start, stop = views.events.span
    sums = np.zeros((3, (stop - start) // step + 2))
    for block in progress.track(views.events.blocks(), "event activity"):
        _add_moments(block.t, block.x, block.y, start - step, step, sums)
    running = sums.cumsum(axis=1)[:, :-1]
    return running[:, _BINS_PER_FRAME:] - running[:, :-_BINS_PER_FRAME]


@kernel
def _add_moments(
    t: Times, x: NDArray[np.uint16], y: NDArray[np.uint16], start: int, step: int, sums: Floats
) -> None:
    column = (t[0] - start) // step
    for i in range(len(t)):
        while t[i] - start >= (column + 1) * step:
            column += 1
        sums[0, column] += 1
        sums[1, column] += x[i]
        sums[2, column] += y[i]


def _signals(moments: Floats) -> Floats:
    signals = moments - moments.mean(axis=1, keepdims=True)
    # Taking out what activity alone explains frees the moments from the image's origin.
    total = signals[0]
    signals[1:] -= np.outer(signals[1:] @ total / max(total @ total, 1e-12), total)
    # arcsinh keeps one flash or video key frame from deciding the match.
    return np.arcsinh(signals / np.maximum(signals.std(axis=1, keepdims=True), 1e-12))


def _correlate(frames: Floats, bins: NDArray[np.int_], events: Floats) -> tuple[Floats, Floats]:
    """The signals' mean ZNCC at each lag, and the number of frames that overlap there."""
    mask, placed = np.zeros(bins[-1] + 1), np.zeros((len(frames), bins[-1] + 1))
    mask[bins], placed[:, bins] = 1, frames
    lags = len(mask) + events.shape[1] - 1
    length = fft.next_fast_len(lags, real=True)

    def summed(a: Floats, b: Floats) -> Floats:
        return fft.irfft(fft.rfft(a[..., ::-1], length) * fft.rfft(b, length), length)[..., :lags]

    present = np.ones(events.shape[1])
    overlap = np.maximum(np.rint(summed(mask, present)), 1)
    frame_sum, event_sum = summed(placed, present), summed(mask, events)
    covariance = summed(placed, events) - frame_sum * event_sum / overlap
    frame_spread = summed(placed**2, present) - frame_sum**2 / overlap
    event_spread = summed(mask, events**2) - event_sum**2 / overlap
    zncc = covariance / np.sqrt(np.maximum(frame_spread, 1e-6) * np.maximum(event_spread, 1e-6))
    enough = overlap >= max(_MIN_OVERLAP_SHARE * overlap.max(), MIN_FRAMES - 2)
    return np.where(enough, zncc.mean(axis=0), 0), overlap
