"""The search over all offsets, on how much moves and where.

Each stream gives three signals: its activity, and that activity's first moments in x and y. ZNCC
ignores their scale, so they match across lenses and resolutions with no calibration.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from evdata.core.camera import Floats
from evdata.core.clock import Clock
from evdata.core.errors import RefusedError
from evdata.core.samples import Times
from evdata.sync.alignment import UPRIGHT, Flips
from evdata.sync.films import MIN_FRAMES, Film
from evdata.sync.timelines import Timeline

MAX_DRIFT_PPM = 200
MAX_HOURS = 24

_BINS_PER_FRAME = 4
_MIN_OVERLAP_SHARE = 0.3
_CANDIDATES = 6


class Candidate(NamedTuple):
    clock: Clock
    flips: Flips = UPRIGHT


class Search(NamedTuple):
    offsets: Times
    each_zncc: Floats
    """(signals, offsets)"""
    overlap: Floats
    """In frames."""
    clock: Clock
    """The best drift, and its anchor."""

    def candidates(self, may_flip: bool = False) -> list[Candidate]:
        """The best peaks, best first."""
        signs = np.where(may_flip & (self.each_zncc < 0) & [[False], [True], [True]], -1, 1)
        # A short overlap correlates well by chance, so rank by significance.
        evidence = (signs * self.each_zncc).mean(axis=0) * np.sqrt(self.overlap)
        is_peak = evidence == ndimage.maximum_filter1d(evidence, 6 * _BINS_PER_FRAME + 1)
        peaks = np.flatnonzero(is_peak & (evidence > 0.3 * evidence.max()))
        return [
            Candidate(self.clock.shifted(int(self.offsets[peak])), (signs[1, peak], signs[2, peak]))
            for peak in peaks[np.argsort(-evidence[peaks])[:_CANDIDATES]]
        ]

    def near(self, offset_us: int, reach_us: int) -> list[Candidate]:
        """The best offset within a reach, if the streams overlap there."""
        inside = np.flatnonzero(np.abs(self.offsets - offset_us) <= reach_us)
        best = inside[np.argsort(-self.each_zncc[:, inside].sum(axis=0))[:1]]
        return [Candidate(self.clock.shifted(offset)) for offset in self.offsets[best].tolist()]


def search(timeline: Timeline, film: Film) -> Search:
    times, (start, stop) = film.times, timeline.span
    if not MIN_FRAMES * film.period_us <= stop - start <= MAX_HOURS * 3600e6:
        raise RefusedError(
            f"{film.view.onto} must last from {MIN_FRAMES} frames to {MAX_HOURS} hours"
        )
    if not film.moments[0].any():
        raise RefusedError("nothing moves in it, so the scene is static")
    step = film.period_us // _BINS_PER_FRAME
    running = timeline.moments(start - step, step, (stop - start) // step + 1).cumsum(axis=1)
    over_a_frame = running[:, _BINS_PER_FRAME:] - running[:, :-_BINS_PER_FRAME]
    film_signals, signals = _signals(film.moments), _signals(over_a_frame)

    elapsed = times[:-1] - times[0]
    reach = int(MAX_DRIFT_PPM * 1e-6 * min(elapsed[-1], stop - start) / film.period_us)

    def tried(drift: float) -> Search:
        bins = np.rint(elapsed * (1 + drift * 1e-6) / step).astype(int)
        zncc, overlap = _correlate(film_signals, bins, signals)
        offsets = start - times[0] + (np.arange(len(overlap)) - bins[-1]) * step
        clock = Clock(method="zncc", drift_ppm=drift, anchor_us=int(times[0]))
        return Search(offsets, zncc, overlap, clock)

    drifts = np.linspace(-MAX_DRIFT_PPM, MAX_DRIFT_PPM, 2 * reach + 1).tolist() if reach else [0]
    return max(
        map(tried, drifts), key=lambda s: (abs(s.each_zncc) * np.sqrt(s.overlap)).sum(0).max()
    )


def _signals(moments: Floats) -> Floats:
    signals = moments - moments.mean(axis=1, keepdims=True)
    # Taking out what activity alone explains frees the moments from the image's origin.
    total = signals[0]
    signals[1:] -= np.outer(signals[1:] @ total / max(total @ total, 1e-12), total)
    # arcsinh keeps one flash or video key frame from deciding the match.
    return np.arcsinh(signals / np.maximum(signals.std(axis=1, keepdims=True), 1e-12))


def _correlate(frames: Floats, bins: NDArray[np.int_], events: Floats) -> tuple[Floats, Floats]:
    """Each signal's ZNCC at each lag, and the number of frames that overlap there."""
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
    return np.where(enough, zncc, 0), overlap
