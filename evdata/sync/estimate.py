"""One clock with its uncertainty from the pictures of two cameras, or a refusal."""

from typing import NamedTuple

import numpy as np

from evdata.core.alignment import Alignment, SyncCurve
from evdata.core.camera import Floats
from evdata.core.clock import Clock
from evdata.core.errors import RefusedError
from evdata.core.samples import Times
from evdata.sync import alignment, coarse
from evdata.sync.films import Film
from evdata.sync.fine import DRIFT, OFFSET, READOUT, Fit
from evdata.sync.screening import (
    MIN_PAIRS,
    Match,
    best_match,
    choose_pairs,
    require_match,
    require_no_jump,
    slipping,
)
from evdata.sync.tables import Care, tabulate
from evdata.sync.timelines import Timeline

_PAIRS = 96
_CARE = Care(reach=1.5, sigma=1.5, undoes_lag=True)
_ROUNDS, _RECENTRINGS = 16, 4
_WIDE_DRIFT_PPM, _MAX_DRIFT_PPM, _CRYSTAL_PPM = 10_000, 1200, 30
_SIGNIFICANCE = 3
_LONG_PATH_IN_WIDTHS = 3
_SLIP_MISFIT = 1.4
_SMALL_SAMPLE = 1.2
"""Widens the jackknife's few stretches to a normal interval."""
_CURVE_POINTS = 150


class Estimate(NamedTuple):
    clock: Clock
    curve: SyncCurve
    alignment: Alignment | None
    """Where no calibration says it better."""
    middle_us: int
    """Of the frames that were used, on their own clock. The estimate is best there."""


def estimate(timeline: Timeline, film: Film, before: Clock) -> Estimate:
    """Search all offsets, or only near `before` if that is synced."""
    search = coarse.search(timeline, film)
    fit = _refined(timeline, film, best_match(timeline, film, search, before))
    # A fitted alignment can lay a frame or two over noise, so several must match on their own.
    require_match(film, min(fit.zncc(), float(np.sort(fit.correlations()[0])[-MIN_PAIRS])))
    model_error = _model_error_us(fit, timeline, film)
    drift_error_ppm, false_slip_us = _settle_drift(fit, film, model_error)
    require_no_jump(timeline, film, fit)
    first, last = (t - fit.middle_us for t in film.extent)
    distance_s = np.sqrt(np.mean(np.linspace(first, last) ** 2)) / 1e6
    # Parallax that has passed for a slip of the clock can shift the whole of it too.
    scatter = _SMALL_SAMPLE * np.sqrt(fit.covariance()[OFFSET, OFFSET])
    errors = scatter, model_error, false_slip_us / 2
    if np.linalg.norm(errors) > film.period_us / 4 or fit.has_strayed(0.7):
        raise RefusedError("the motion is too slow or too steady to fix the time to a frame")
    uncertainty = round(float(np.linalg.norm([*errors, drift_error_ppm * distance_s])), 1)

    clock = fit.clock.model_copy(
        update={"method": "zncc", "uncertainty_us": uncertainty, "wired_to": None}
    )
    shifts = np.linspace(-film.period_us, film.period_us, 21).astype(np.int64)
    searched = search.each_zncc.any(axis=0)
    curve = SyncCurve(
        offset_us=clock.offset_us,
        uncertainty_us=uncertainty,
        zncc=round(fit.zncc(), 3),
        coarse=_curve(search.offsets[searched], search.each_zncc.mean(axis=0)[searched]),
        fine=_curve(clock.offset_us + shifts, np.array([fit.zncc(shift) for shift in shifts])),
    )
    stored = None if film.view.is_aligned else alignment.stored(film.view, fit.warp)
    return Estimate(clock, curve, stored, fit.middle_us)


def _refined(timeline: Timeline, film: Film, match: Match) -> Fit:
    _, clock, warp = match
    # A long recording gets a pair a second, for its drift.
    count = int(np.clip(np.ptp(film.times) / 1e6, _PAIRS, film.max_pairs))
    for _ in range(_RECENTRINGS):
        if len(pairs := choose_pairs(timeline, film, clock, count)) < MIN_PAIRS:
            require_match(film, 0)
        fit = Fit(tabulate(timeline, film, pairs, clock, _CARE), film, warp)
        if readout := film.longest_readout_us:
            fit.expect(READOUT, 0.2 * readout, 0.35 * readout)
        fit.solve(_ROUNDS)
        if not fit.has_strayed(0.55):
            fit.expect(DRIFT, 0, min(_WIDE_DRIFT_PPM * 1e-6 * fit.length_us, 2 * film.period_us))
            fit.solve(_ROUNDS)
        if not fit.has_strayed(0.55) or abs(fit.clock.drift_ppm) > _MAX_DRIFT_PPM:
            break
        clock, warp = fit.clock, fit.warp
    return fit


def _model_error_us(fit: Fit, timeline: Timeline, film: Film) -> float:
    """What all pairs may get wrong alike. Parallax averages out only over a long path."""
    widths_travelled = fit.length_us / fit.slowness() / timeline.grid.shape[1]
    cells = film.model_error_cells * np.sqrt(1 + _LONG_PATH_IN_WIDTHS / max(widths_travelled, 0.75))
    return float(np.hypot(cells * fit.slowness(), timeline.model_error_us))


def _settle_drift(fit: Fit, film: Film, model_error_us: float) -> tuple[float, float]:
    """Hold the drift at zero unless it is significant, and within reason.

    Return its uncertainty in ppm, and by how much more the fit had slipped than any clock does.
    """
    us_per_ppm, ppm = fit.length_us / 1e6, abs(fit.clock.drift_ppm)
    error = float(np.sqrt(fit.covariance()[DRIFT, DRIFT])) / us_per_ppm
    # More than crystals differ by takes more proof. Video at 29.97 Hz called 30 is 1,000 ppm off.
    doubt = (
        error if ppm <= coarse.MAX_DRIFT_PPM else 2 * np.hypot(error, model_error_us / us_per_ppm)
    )
    is_significant = ppm > _SIGNIFICANCE * doubt
    if is_significant and ppm <= _MAX_DRIFT_PPM:
        return error, 0
    drifting_misfit = 1 - fit.rigid_zncc()
    fit.expect(DRIFT, -fit.tables.clock.drift_ppm * us_per_ppm)
    fit.solve(_ROUNDS)
    # Slowly changing parallax can look like a slip, but explains the pictures little better.
    is_plain = 1 - fit.rigid_zncc() > _SLIP_MISFIT * drifting_misfit
    if is_significant and is_plain and ppm * us_per_ppm > film.period_us / 2:
        raise slipping(ppm * us_per_ppm)
    false_slip_us = max(ppm - _MAX_DRIFT_PPM, 0) * us_per_ppm
    return min(float(np.hypot(ppm, error)), _CRYSTAL_PPM), false_slip_us


def _curve(offsets: Times, zncc: Floats) -> tuple[tuple[int, float], ...]:
    """Thinned for storage, keeping the peaks."""
    groups = np.array_split(np.arange(len(zncc)), _CURVE_POINTS)
    kept = [group[zncc[group].argmax()] for group in groups if len(group)]
    return tuple((int(offsets[i]), round(float(zncc[i]), 3)) for i in kept)
