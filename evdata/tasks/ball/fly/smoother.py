"""States from the past and the future together, by Bryson and Frazier's backward pass."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from evdata.core.ball import POSITION
from evdata.core.camera import Floats
from evdata.core.jit import kernel
from evdata.core.samples import Rows, Times
from evdata.core.tracks import TRACK, Contact, make_track
from evdata.tasks.ball.fly.belief import Belief, Pass, deviations
from evdata.tasks.ball.fly.kalman import GATE, SETTLING_S
from evdata.tasks.ball.fly.measurements import NO_SENSOR, POOL_US, instants, merged
from evdata.tasks.ball.fly.tracker import HIT_M_PER_S, Flight, Tracker

SHORTEST_FLIGHT_US = 40_000
"""For less time than this, a hand or a racket passes for a ball in flight."""
_SURE_FLIGHT_US = 200_000
_LONGEST_GAP_US, _OVERLAP_US, _TOUCHING_M = 120_000, 10_000, 0.02
_MISFITS_AVERAGED, _FEWEST_CLEAR = 9, 20
_USUAL_MISFIT = 5.0


class Hindsight(NamedTuple):
    """The slope and curvature of the later measurements' log-likelihood in each step's state."""

    slopes: Floats
    curvatures: Floats


def hindsight(done: Pass) -> tuple[Hindsight, Hindsight]:
    """Without each step's own measurement, and with it."""
    heard = done.designs.mT @ done.weights
    kept = np.eye(done.states.shape[1]) - done.gains @ done.designs
    slopes, curvatures = (heard @ done.innovations[..., None])[..., 0], heard @ done.designs
    later = Hindsight(np.zeros_like(slopes), np.zeros_like(curvatures))
    _backwards(done.jacobians, kept, slopes, curvatures, *later)
    return later, Hindsight(slopes, curvatures)


@kernel
def _backwards(
    jacobians: Floats,
    kept: Floats,
    slopes: Floats,
    curvatures: Floats,
    later_slopes: Floats,
    later_curvatures: Floats,
) -> None:
    slope, curvature = later_slopes[-1].copy(), later_curvatures[-1].copy()
    for k in range(len(jacobians) - 1, -1, -1):
        carried, bent = kept[k].T @ slope, kept[k].T @ curvature @ kept[k]
        for i in range(len(slope)):
            later_slopes[k, i] = slope[i]
            slopes[k, i] += carried[i]
            for j in range(len(slope)):
                later_curvatures[k, i, j] = curvature[i, j]
                curvatures[k, i, j] += bent[i, j]
        slope = jacobians[k].T @ slopes[k]
        curvature = jacobians[k].T @ curvatures[k] @ jacobians[k]


def smoothed(states: Floats, covariances: Floats, later: Hindsight) -> tuple[Floats, Floats]:
    """The ball's nine numbers, and their covariances."""
    ball = covariances[:, :9]
    shifts = (ball @ later.slopes[..., None])[..., 0]
    return states[:, :9] + shifts, ball[..., :9] - ball @ later.curvatures @ ball.mT


def whole_flights(tracker: Tracker) -> list[Flight]:
    return [f for f in tracker.flights if f.last_t - f.first_t >= SHORTEST_FLIGHT_US]


def own_measurements(tracker: Tracker, flight: Flight) -> Rows:
    """Without the detections in events next to a hit, which are pulled by the other flight."""
    seen, margin_us = np.concatenate(flight.seen), 1e6 * SETTLING_S * ("events" in tracker.kinds)
    is_clear = (seen["t"] >= flight.first_t + margin_us) & (seen["t"] <= flight.last_t - margin_us)
    return seen[is_clear if is_clear.sum() > _FEWEST_CLEAR else seen["t"] <= flight.last_t]


def smooth(tracker: Tracker) -> Rows:
    """A `TRACK` row every millisecond of each flight that a remembering tracker has seen.

    Flights that follow closely are carried on to where they meet, and then share a track.
    """
    flights = whole_flights(tracker)
    spans = np.array([(flight.first_t, flight.last_t + 1) for flight in flights]).reshape(-1, 2)
    is_close = spans[1:, 0] - spans[:-1, 1] <= _LONGEST_GAP_US
    reach = spans.copy()
    reach[1:, 0][is_close] = spans[:-1, 1][is_close] - _OVERLAP_US
    reach[:-1, 1][is_close] = spans[1:, 0][is_close] + _OVERLAP_US
    tracks = [
        _smoothed_flight(tracker, flight, np.arange(-(-t0 // POOL_US) * POOL_US, t1, POOL_US))
        for flight, (t0, t1) in zip(flights, reach, strict=True)
    ]
    for n in range(len(tracks) - 1):
        before, after = tracks[n : n + 2]
        after["track_id"] = before["track_id"][0]
        if is_close[n] and (t := _meeting(before, after)) is not None:
            tracks[n : n + 2] = _joined(before[before["t"] < t], after[after["t"] >= t])
        else:
            after["track_id"] += 1
            tracks[n] = before[before["t"] < spans[n, 1]]
            tracks[n + 1] = after[after["t"] >= spans[n + 1, 0]]
    return np.concatenate([np.empty(0, TRACK), *tracks])


def _smoothed_flight(tracker: Tracker, flight: Flight, times: Times) -> Rows:
    early, seen = times[times < flight.first_t], own_measurements(tracker, flight)
    steps = merged([seen, instants(times[len(early) :])])
    done, is_asked = tracker.launched(flight).absorb(steps), steps["sensor"] == NO_SENSOR
    states, covariances = smoothed(done.states, done.covariances, hindsight(done)[0])
    before = _run_back(tracker.launched(flight), steps["t"][0], states[0], covariances[0], early)
    states, covariances = (
        np.concatenate([first, rest[is_asked]])
        for first, rest in zip(before, (states, covariances), strict=True)
    )
    bounces = np.r_[np.zeros(len(early)), done.bounced.cumsum()[is_asked]]
    contact = np.where(np.diff(bounces, prepend=0), Contact.BOUNCE, Contact.NONE)
    spreads = deviations(states, covariances, tracker.tuning.physics)
    misfits = uniform_filter1d(done.misfits[~is_asked].clip(0, GATE), _MISFITS_AVERAGED)
    doubts = (
        np.interp(times, seen["t"], (misfits - _USUAL_MISFIT) / (GATE - _USUAL_MISFIT)),
        np.linalg.norm(spreads[:, POSITION], axis=1) / tracker.tuning.physics.radius_m / 2,
        np.full(len(times), 1 - (flight.last_t - flight.first_t) / _SURE_FLIGHT_US),
    )
    doubt = np.max(doubts, axis=0).clip(0, 1)
    return make_track(times, states, spreads, contact=contact, doubt=doubt)


def _run_back(
    belief: Belief, t: int, state: Floats, covariance: Floats, earlier: Times
) -> tuple[Floats, Floats]:
    if not len(earlier):
        return np.empty((0, 9)), np.empty((0, 9, 9))
    belief.t, belief.state[:9], belief.covariance[:9, :9] = int(t), state, covariance
    states, covariances = belief.ahead(earlier[::-1])
    return states[::-1], covariances[::-1]


def _meeting(before: Rows, after: Rows) -> int | None:
    """The first instant after two overlapping flights come closest, if they touch."""
    _, own, theirs = np.intersect1d(before["t"], after["t"], return_indices=True)
    ends, begins = before[own], after[theirs]
    apart, closing = (ends[name] - begins[name] for name in ("position", "velocity"))
    n = int(np.linalg.norm(apart, axis=1).argmin())
    leeway = np.abs(closing[n]) * POOL_US / 1e6 + 3 * (
        ends[n]["position_sd"] + begins[n]["position_sd"]
    )
    if (np.abs(apart[n]) > _TOUCHING_M + leeway).any():
        return None
    t = ends["t"][n] + POOL_US * (apart[n] @ closing[n] < 0)
    return int(np.clip(t, before["t"][0] + 1, after["t"][-1]))


def _joined(before: Rows, after: Rows) -> tuple[Rows, Rows]:
    """The rows next to a hit may be on its other side."""
    jumps = {name: np.abs(after[name][0] - before[name][-1]) for name in ("velocity", "spin")}
    if np.linalg.norm(jumps["velocity"]) > HIT_M_PER_S:
        after["contact"][0] = Contact.HIT
    for name, jump in jumps.items():
        for beside in (before[f"{name}_sd"][-1], after[f"{name}_sd"][0]):
            beside[:] = np.hypot(beside, jump / 2)
    return before, after
