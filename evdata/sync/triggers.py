"""Matches a device's frames or pulses to pulses on the recording's clock.

They are paired by time and never by count, so a lost frame or a bounced edge moves nothing.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from evdata.core.clock import Clock
from evdata.core.samples import Rows, Times

MIN_PULSES = 4

_BOUNCE_SHARE = 0.25
_TOLERANCE_SHARE = 0.2
_BINS_PER_PERIOD, _MAX_BINS = 8, 1 << 23
_MAX_RATE_ERROR = 0.02
_MATCHED_SHARE = 0.8
_CLEAR_LEAD = 3


class Train(NamedTuple):
    """The pulses of one input."""

    starts: Times
    width_us: int


def trains(rows: Rows) -> Iterator[Train]:
    """Each channel's pulses. A pulse starts with the edge that follows the longer rest."""
    for channel in np.unique(rows["channel"]):
        edges = rows[rows["channel"] == channel]
        rising, falling = (_debounced(edges["t"][edges["value"] == value]) for value in (1, 0))
        options = [Train(a, _width(a, b)) for a, b in ((rising, falling), (falling, rising))]
        high, low = (train.width_us for train in options)
        train = options[len(rising) < MIN_PULSES or 0 < 1.5 * low < high]
        if len(train.starts) >= MIN_PULSES:
            yield train


def match_near(own: Times, pulses: Times, guess: Clock, middle_us: int) -> Clock | None:
    """Pair each instant with a pulse, starting from where a guess puts the one at `middle_us`."""
    anchor = int(own[np.abs(own - middle_us).argmin()])
    pulse = int(pulses[np.abs(pulses - guess.to_recording(anchor)).argmin()])
    start = Clock(
        method="triggers", offset_us=pulse - anchor, drift_ppm=_drift(own, pulses), anchor_us=anchor
    )
    return _fitted(own, pulses, start)


def match_pattern(own: Times, pulses: Times, listened: tuple[int, int]) -> Clock | None:
    """The one pairing that the pulses' pattern allows, given when their input was recorded.

    Even pulses fit a period earlier or later too, unless they start and stop with the frames.
    """
    period = _period(pulses)
    start = Clock(method="triggers", drift_ppm=_drift(own, pulses), anchor_us=int(own[0]))
    moved = start.to_recording(own)
    step = max(int(period / _BINS_PER_PERIOD), int(np.ptp(moved) + np.ptp(pulses)) // _MAX_BINS, 1)
    ours, theirs = (np.bincount((t - t[0]) // step).clip(0, 1) for t in (moved, pulses))
    theirs = ndimage.maximum_filter1d(np.pad(theirs, 1), 3)
    length = fft.next_fast_len(len(ours) + len(theirs), real=True)
    counts = np.rint(fft.irfft(fft.rfft(ours[::-1], length) * fft.rfft(theirs, length), length))
    best = int(counts.argmax())
    near = slice(max(best - _BINS_PER_PERIOD // 2, 0), best + _BINS_PER_PERIOD // 2 + 1)
    lag = near.start + np.flatnonzero(counts[near] == counts[best]).mean() - len(ours)
    clock = _fitted(own, pulses, start.shifted(int(pulses[0] - own[0]) + round(lag * step)))
    if clock is None:
        return None
    count, counts[near] = counts[best], 0
    ends_meet = np.abs(clock.to_recording(own[[0, -1]]) - pulses[[0, -1]]).max() < period / 2
    saw_an_end = max(pulses[0] - listened[0], listened[1] - pulses[-1]) > period
    # Chance alone lets a lag of an even train lead by a little more where there are many pulses.
    is_distinct = count - counts.max() >= max(_CLEAR_LEAD, 0.1 * count)
    return clock if is_distinct or (ends_meet and saw_an_end) else None


def _fitted(own: Times, pulses: Times, clock: Clock) -> Clock | None:
    """A line through the pairs, if most of what overlaps is paired."""
    tolerance = _TOLERANCE_SHARE * min(_period(own), _period(pulses))
    for _ in range(3):
        times = clock.to_recording(own)
        misses = pulses[_nearest(pulses, times)] - times
        paired = np.abs(misses) <= tolerance
        overlapping = (times >= pulses[0] - tolerance) & (times <= pulses[-1] + tolerance)
        if paired.sum() < max(MIN_PULSES, _MATCHED_SHARE * overlapping.sum()):
            return None
        seconds = (own[paired] - clock.anchor_us) / 1e6
        ppm, offset = np.polyfit(seconds, misses[paired], 1)
        scatter = float(np.std(misses[paired] - offset - ppm * seconds))
        clock, tolerance = clock.shifted(offset, ppm), min(tolerance, 4 * scatter + 2)
    uncertainty = round(max(scatter, 1), 1)
    return clock.anchored(int(own[0])).model_copy(update={"uncertainty_us": uncertainty})


def _drift(own: Times, pulses: Times) -> float:
    """From the two rates, if they are nearly the same. A video states only its nominal one."""
    rates = []
    for times in (own, pulses):
        gaps = np.diff(times)
        periods = np.rint(gaps / _period(times))
        if np.mean(np.abs(gaps / _period(times) - periods) < 0.1) < _MATCHED_SHARE:
            return 0
        even = periods <= _CLEAR_LEAD
        rates.append(periods[even].sum() / gaps[even].sum())
    error = float(rates[0] / rates[1] - 1)
    return error * 1e6 if abs(error) < _MAX_RATE_ERROR else 0


def _debounced(edges: Times) -> Times:
    """A bounce follows its edge far sooner than the next pulse does."""
    gaps = np.diff(edges)
    if not len(gaps):
        return edges
    # Weighted by length, so that it holds when every edge bounces.
    ordered = np.sort(gaps[gaps <= np.quantile(gaps, 0.9, method="higher")])
    usual = ordered[np.searchsorted(ordered.cumsum(), ordered.sum() / 2)]
    return edges[np.r_[True, gaps > _BOUNCE_SHARE * usual]]


def _width(starts: Times, ends: Times) -> int:
    following = np.searchsorted(ends, starts)
    closed = following < len(ends)
    return int(np.median(ends[following[closed]] - starts[closed])) if closed.any() else 0


def _period(times: Times) -> float:
    return float(np.median(np.diff(times)))


def _nearest(times: Times, wanted: Times) -> NDArray[np.intp]:
    return np.searchsorted(times[:-1] + np.diff(times) // 2, wanted)
