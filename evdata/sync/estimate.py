"""From candidate offsets to one clock with its uncertainty, or a refusal."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evdata.core import progress
from evdata.core.alignment import SyncCurve
from evdata.core.camera import Floats
from evdata.core.clock import Clock
from evdata.core.errors import RefusedError
from evdata.core.samples import Times
from evdata.sync import coarse, fine
from evdata.sync.alignment import SEARCH_WIDTH, Warp, first_guess
from evdata.sync.views import Views

MIN_ZNCC = 0.35

_SCREENING_PAIRS, _PAIRS = 12, 40
_MIN_AGREEING_PAIRS = 4
_QUIET_SHARE = 0.05
_SIGMA = 1.5
_DECOYS_IN_FRAMES = (-12, 12)
_RESAMPLINGS = 200
_DRIFT_SIGNIFICANCE = 4
_LAG_MODEL_ERROR_IN_FRAMES = 0.03
_CURVE_POINTS = 150


class _Match(NamedTuple):
    zncc: float
    clock: Clock
    warp: Warp


def estimate(views: Views, known: Clock | None = None) -> tuple[Clock, SyncCurve, Warp]:
    """Search all offsets, or only near those of a `known` clock."""
    search = coarse.search(views)
    matches = _screen(views, search.frame_activity, [known] if known else search.candidates)
    _require_match(matches[0].zncc if matches else 0)
    best = matches[0]
    if not known:
        # Steady motion has one activity peak, yet any offset fits it if the image is shifted.
        decoys = [best.clock.shifted(frames * views.period_us) for frames in _DECOYS_IN_FRAMES]
        _require_unrivalled(
            views, best, matches[1:] + _screen(views, search.frame_activity, decoys)
        )

    pairs = _pairs(views, search.frame_activity, best.clock, _PAIRS)
    clock, warp = best.clock, best.warp
    for reach in (views.period_us, views.period_us // 3):
        profile = fine.profile(views, pairs, clock, warp, reach, _SIGMA)
        shifted = clock.offset_us + profile.shifts_us
        clock, warp = _corrected(clock, profile, views.frames.own_times[pairs]), profile.best_warp

    zncc, uncertainty = profile.zncc(), _uncertainty(profile, views.period_us)
    # A fitted alignment can lay a frame or two over noise, so several must match on their own.
    each = np.sort(profile.zncc(np.eye(len(pairs)))[:, zncc.argmax()])
    _require_match(float(min(zncc.max(), each[-_MIN_AGREEING_PAIRS:][0])))
    if uncertainty > views.period_us / 4 or zncc.argmax() in (0, len(zncc) - 1):
        raise RefusedError("the motion is too slow or too steady to fix the time to a frame")
    curve = SyncCurve(
        offset_us=clock.offset_us,
        uncertainty_us=uncertainty,
        zncc=round(float(zncc.max()), 3),
        coarse=_curve(search.offsets, search.zncc),
        fine=_curve(shifted, zncc),
    )
    return clock.model_copy(update={"method": "zncc", "uncertainty_us": uncertainty}), curve, warp


def _screen(views: Views, activity: Floats, candidates: list[Clock]) -> list[_Match]:
    """Align each candidate's pictures and correlate them. Best first."""
    guesses = []
    for clock in progress.track(candidates, "align"):
        if len(pairs := _pairs(views, activity, clock, _SCREENING_PAIRS)):
            guesses.append((*_first_guess(views, pairs, clock), clock, pairs))
    best_overlay = max((overlay for _, overlay, *_ in guesses), default=0)
    sigma = max(_SIGMA, views.shape[1] / SEARCH_WIDTH)  # wide enough for the first guess's error
    matches = []
    for warp, overlay, clock, pairs in guesses:
        if overlay >= best_overlay / 2:
            profile = fine.profile(views, pairs, clock, warp, 2 * views.period_us, sigma)
            moved = clock.shifted(profile.peak()[0])
            matches.append(_Match(float(profile.zncc().max()), moved, profile.best_warp))
    return sorted(matches, key=lambda match: -match.zncc)


def _first_guess(views: Views, pairs: NDArray[np.intp], clock: Clock) -> tuple[Warp, float]:
    if views.shares_lens:
        return np.zeros(7), 1
    windows = (clock.to_recording(views.frames.own_times[pair : pair + 2]) for pair in pairs)
    events = [views.picture(views.cells(views.events.window(*window))) for window in windows]
    return first_guess(
        events, [coarse.moving(views.change(pair)) for pair in pairs], views.is_aligned
    )


def _require_unrivalled(views: Views, best: _Match, others: list[_Match]) -> None:
    for rival in others:
        apart = abs(rival.clock.offset_us - best.clock.offset_us)
        # Near 1, the misfit tells two offsets apart better than the correlation does.
        is_close = rival.zncc > 0.85 * best.zncc and 1 - rival.zncc < 2 * (1 - best.zncc) + 0.02
        if apart > 2 * views.period_us and is_close:
            raise RefusedError(
                f"the scene is ambiguous: offsets {apart / 1e6:.3f} s apart fit about equally "
                f"(ZNCC {best.zncc:.2f} and {rival.zncc:.2f}), as with periodic or steady motion"
            )


def _require_match(zncc: float) -> None:
    if zncc < MIN_ZNCC:
        raise RefusedError(
            f"frames and events match at no offset (best ZNCC {zncc:.2f}), so the scene is "
            "static or they show different things"
        )


def _pairs(views: Views, activity: Floats, clock: Clock, count: int) -> NDArray[np.intp]:
    """The most active frame pair from each of `count` stretches of the overlap's motion."""
    times, (start, stop) = clock.to_recording(views.frames.own_times), views.events.span
    is_regular = np.diff(times) < 1.5 * views.period_us
    inside = (times[:-1] >= start + views.period_us) & (times[1:] <= stop - views.period_us)
    usable = np.flatnonzero(is_regular & inside & (activity > 0))
    # One hand wave in a long, still recording has to supply all the pairs.
    lively = np.sort(activity[usable])[-_MIN_AGREEING_PAIRS:].min(initial=np.inf)
    usable = usable[activity[usable] >= _QUIET_SHARE * lively]
    stretches = np.array_split(usable, count)
    return np.array([each[activity[each].argmax()] for each in stretches if len(each)], np.intp)


def _corrected(clock: Clock, profile: fine.Profile, pair_times: Times) -> Clock:
    """Moved to the profile's peak, and tilted if the pairs' own peaks clearly drift."""
    shift, slope = float(profile.peak()[0]), 0.0
    elapsed = pair_times - clock.anchor_us
    if len(elapsed) >= _SCREENING_PAIRS:
        peaks = profile.peak(np.eye(len(elapsed)))
        (fitted, _), covariance = np.polyfit(elapsed / 1e6, peaks, 1, cov=True)
        is_clear = abs(fitted) > _DRIFT_SIGNIFICANCE * np.sqrt(covariance[0, 0])
        if is_clear and abs(clock.drift_ppm + fitted) <= coarse.MAX_DRIFT_PPM:
            slope, shift = float(fitted), float(peaks.mean() - fitted * elapsed.mean() / 1e6)
    return clock.shifted(shift, slope)


def _uncertainty(profile: fine.Profile, period_us: int) -> float:
    """A bootstrap over runs of pairs, since neighbours err alike, and a share for the lag model."""
    pairs = len(profile.sums)
    runs = min(pairs, 10)
    draws = np.random.default_rng(0).multinomial(runs, np.full(runs, 1 / runs), _RESAMPLINGS)
    spread = profile.peak(draws[:, np.arange(pairs) * runs // pairs].astype(float)).std()
    return round(float(np.hypot(spread, _LAG_MODEL_ERROR_IN_FRAMES * period_us)), 1)


def _curve(offsets: Times, zncc: Floats) -> tuple[tuple[int, float], ...]:
    """Thinned for storage, keeping the peaks."""
    groups = np.array_split(np.arange(len(zncc)), _CURVE_POINTS)
    kept = [group[zncc[group].argmax()] for group in groups if len(group)]
    return tuple((int(offsets[i]), round(float(zncc[i]), 3)) for i in kept)
