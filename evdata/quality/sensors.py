"""Faults in one stream: gaps, dropped samples, saturation, hot pixels and flicker."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from evdata.core.labels import Spans
from evdata.core.words import counted
from evdata.quality.findings import Finding, accepting, cut_out, few, found, runs
from evdata.quality.survey import Survey
from evdata.store.recording import Recording

_DROP_IN_STEPS = {"frames": 1.75, "depth": 1.75, "imu": 5, "poses": 5}
_STEPS_AROUND = 5
_MIN_PULSES, _PULSED_SHARE = 8, 0.3
_READOUT_LIMIT_HZ, _BUSY_HZ = 100, 5
"""Events per pixel and second. Common sensors cannot read out much more than the first."""
_MIN_LIMIT_HZ, _CAPPED_HZ = 1e6, 1e7
_CEILING_BAND, _BURST_RATIO, _MIN_SATURATED_BINS = 0.03, 10, 3
_HOT_SHARE, _HOT_HZ, _MIN_HOT_EVENTS = 0.03, 2000, 1000
_FLICKER_SHARE, _FLICKER_BINS, _MIN_FLICKER_EVENTS = 0.1, 10, 200


def of_events(recording: Recording, name: str, survey: Survey) -> Iterator[Finding]:
    for span, gaps in few(_gaps(survey)):
        lost = f"no events for {np.diff(gaps).sum() / 1000:,.0f} ms{_in_places(gaps)}"
        yield cut_out("gap", recording, name, f"{lost}, though the sensor was busy", span)
    pixels = survey.hot.size
    for span, bins in few(runs(_is_saturated(survey, pixels))):
        rate = survey.counts[slice(*span)].max() / survey.bin_us
        message = f"the sensor is flooded or capped at {rate:.3g} M events/s{_in_places(bins)}"
        yield cut_out(
            "saturation", recording, name, message, _clipped(recording, name, survey, span)
        )
    yield from _hot_pixels(recording, name, survey)
    if not recording.is_calibration_take:  # boards and wands blink on purpose
        yield from _flicker(recording, name, survey)


def drops(recording: Recording, name: str) -> Iterator[Finding]:
    """A step is judged by those on both sides of it, so a change of rate is no drop."""
    stream, n = recording[name], _STEPS_AROUND
    if (limit := _DROP_IN_STEPS.get(stream.record.kind)) is None or len(stream) < 4:
        return
    steps = np.diff(stream.times)
    medians = np.median(sliding_window_view(np.pad(steps, n, "median"), n), axis=1)
    usual = np.maximum(np.maximum(medians[: -n - 1], medians[n + 1 :]), steps.mean() / 4)
    at = np.flatnonzero(steps > limit * usual)
    missed = np.rint(steps[at] / usual[at]) - 1
    starts = stream.times[at] + 1
    for span, gaps in few(np.stack([starts, stream.times[at + 1]], -1)):
        count = missed[(starts >= span[0]) & (starts < span[1])].sum()
        missing = counted(count, "frame" if stream.record.size else "sample")
        message = f"it lacks about {missing}{_in_places(gaps)}"
        yield cut_out("drop", recording, name, message, span)


def _gaps(survey: Survey) -> Spans:
    gaps = np.array(survey.silences, np.int64).reshape(-1, 2)
    lengths = gaps[:, 1] - gaps[:, 0]
    whole_us = len(survey.counts) * survey.bin_us
    if len(gaps) >= _MIN_PULSES and lengths.sum() > _PULSED_SHARE * whole_us:
        # Events that were made from frames, or by a strobe, come in pulses.
        return gaps[lengths > 1.75 * np.median(lengths)]
    return gaps


def _is_saturated(survey: Survey, pixels: int) -> NDArray[np.bool_]:
    """The rate is at what sensors can read out, leaps far up at once, or piles up at a ceiling."""
    counts, seconds = survey.counts, survey.bin_us / 1e6
    is_high = counts >= max(_READOUT_LIMIT_HZ * pixels, _MIN_LIMIT_HZ) * seconds
    busy = _BUSY_HZ * pixels * seconds
    for first, stop in runs(counts >= max(_BURST_RATIO * np.median(counts), 2 * busy)):
        is_high[first:stop] |= first > 1 and counts[first] > _BURST_RATIO / 2 * counts[first - 2]
    top = np.sort(counts)[-min(_MIN_SATURATED_BINS, len(counts))]
    if top >= min(max(busy, 3 * np.percentile(counts, 25)), _CAPPED_HZ * seconds):
        band = _CEILING_BAND * top + 4 * np.sqrt(top)
        at_top = counts >= top - band
        # A smooth peak spends longer just below its top than at it.
        if at_top.sum() > 2 * (~at_top & (counts >= top - 6 * band)).sum():
            is_high |= at_top
    for first, stop in runs(is_high):
        is_high[first:stop] = stop - first >= _MIN_SATURATED_BINS
    return is_high


def _hot_pixels(recording: Recording, name: str, survey: Survey) -> Iterator[Finding]:
    """Every sensor has a few. They count once they are a real part of the data."""
    total, seconds = survey.hot_counts.sum(), len(survey.counts) * survey.bin_us / 1e6
    share = total / survey.counts.sum()
    worst = total if share >= _HOT_SHARE else survey.hot_counts.max(initial=0)
    if worst >= max(_HOT_HZ * seconds, _MIN_HOT_EVENTS):
        y, x = np.argwhere(survey.hot)[survey.hot_counts.argmax()]
        message = (
            f"{share:.1%} of the events come from {counted(len(survey.hot_counts), 'hot pixel')}; "
            f"the worst, at x={x} y={y}, fires at {survey.hot_counts.max() / seconds:,.0f} Hz"
        )
        fix = accepting(
            "hot-pixels", recording, "and read with filters=[HotPixels.find(stream.blocks())]"
        )
        yield found("hot-pixels", recording, name, message, fix)


def _flicker(recording: Recording, name: str, survey: Survey) -> Iterator[Finding]:
    starts = np.arange(0, len(survey.counts), _FLICKER_BINS)
    blinking, total = (np.add.reduceat(c, starts) for c in (survey.flickering, survey.counts))
    is_lit = blinking >= np.maximum(_FLICKER_SHARE * total, _MIN_FLICKER_EVENTS)
    for span, _ in few(runs(is_lit) * _FLICKER_BINS):
        share = survey.flickering[slice(*span)].sum() / survey.counts[slice(*span)].sum()
        message = f"{share:.0%} of the events come from lights that blink at 85 to 140 Hz"
        fix = accepting("flicker", recording, "and read with filters=[Flicker()]")
        yield found(
            "flicker", recording, name, message, fix, _clipped(recording, name, survey, span)
        )


def _clipped(
    recording: Recording, name: str, survey: Survey, bins: tuple[int, int]
) -> tuple[int, int]:
    t0, t1 = survey.times(np.array(bins)).tolist()
    return t0, min(t1, recording[name].span[1])


def _in_places(spans: Spans) -> str:
    return f" in {len(spans):,} places" if len(spans) > 1 else ""
