"""The 3D part of `eval ball`: errors, predictions, and whether the uncertainties are honest."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from evdata.core.ball import Physics, fly
from evdata.core.camera import Floats
from evdata.core.samples import Rows, Times
from evdata.core.tracks import DEVIATIONS, QUANTITIES, Contact, states_at, states_of
from evdata.store.recording import Recording
from evdata.tasks.ball.fly import plots
from evdata.tasks.ball.fly.forecast import tracker_for
from evdata.tasks.ball.fly.smoother import smooth
from evdata.tasks.ball.fly.triangulation import triangulate
from evdata.tasks.ball.fly.tuning import Tuning

AHEAD_US = 200_000
SETTLED_US = 100_000
"""Predictions are scored from this long after a flight's start."""
_PREDICT_EVERY_US, _MAX_LATE_US = 5_000, 10_000
_UNITS = {"position": ("mm", 1000), "velocity": ("m_s", 1), "spin": ("rad_s", 1)}


class FlightScores:
    """Gathers recordings' scores by method, such as events and 149 Hz frames.

    The truth is a simulator's track. Without one, errors are measured from what was triangulated,
    as in the paper, and velocity and spin have only their uncertainties.
    """

    def __init__(self, tuning: Tuning) -> None:
        self._tuning = tuning
        self._found: dict[str, dict[str, list[Floats]]] = defaultdict(lambda: defaultdict(list))

    def add(self, recording: Recording, method: str, found: Mapping[str, Rows]) -> None:
        """`found` has two cameras' detections or more, or the rows of one stream of positions."""
        tracker = tracker_for(recording, list(found), self._tuning, remember=True)
        track, sums = tracker.update(found), self._found[method]
        points = triangulate(tracker.rig, found) if tracker.rig else next(iter(found.values()))
        truth = recording.tracks.get("truth")
        if truth is None:
            states = np.full((len(track), 9), np.nan)
            states[:, :3] = _positions_near(points, track["t"])
            hits = _starts(track)
        else:
            states, hits = states_at(truth, track["t"]), _starts(truth)
            smoothed = smooth(tracker)
            for name, rows in (("triangulated", points), ("smoothed", smoothed)):
                off = rows["position"] - states_at(truth, rows["t"], ("position",))
                sums[name].append(np.linalg.norm(off, axis=1))
        reference = points if truth is None else truth
        sums["predicted"].append(prediction_errors(track, reference, hits, tracker.tuning.physics))
        sums["errors"].append(states_of(track) - states)
        sums["deviations"].append(states_of(track, DEVIATIONS))
        sums["age_s"].append(_ages(track["t"], hits) / 1e6)

    def facts(self) -> dict[str, dict[str, Any]]:
        return {method: _facts(arrays) for method, arrays in self._arrays().items()}

    def lines(self) -> list[str]:
        return [f"{method} in 3D: {_words(facts)}" for method, facts in self.facts().items()]

    def plot(self, path: Path) -> None:
        plots.over_the_flight(self._arrays(), path)

    def _arrays(self) -> dict[str, dict[str, Floats]]:
        return {
            method: {name: np.concatenate(parts) for name, parts in sums.items()}
            for method, sums in self._found.items()
        }


def prediction_errors(track: Rows, reference: Rows, starts: Times, physics: Physics) -> Floats:
    """How far off each state puts the ball 200 ms later, where no new flight `starts` before."""
    rows = track[np.unique(track["t"] // _PREDICT_EVERY_US, return_index=True)[1]]
    later = reference["t"].searchsorted(rows["t"] + AHEAD_US)
    rows, targets = rows[later < len(reference)], reference[later[later < len(reference)]]
    ahead_us, age_us = targets["t"] - rows["t"], _ages(rows["t"], starts)
    is_fair = (age_us >= SETTLED_US) & (ahead_us <= AHEAD_US + _MAX_LATE_US)
    is_fair &= _ages(targets["t"], starts) == age_us + ahead_us
    cases = zip(states_of(rows[is_fair]), ahead_us[is_fair] / 1e6, strict=True)
    predicted = np.reshape([fly(state, seconds, physics)[0] for state, seconds in cases], (-1, 9))
    return np.linalg.norm(predicted[:, :3] - targets["position"][is_fair], axis=1)


def _starts(track: Rows) -> Times:
    is_new = np.diff(track["track_id"], prepend=-1) != 0
    return track["t"][is_new | (track["contact"] == Contact.HIT)]


def _ages(t: Times, starts: Times) -> Times:
    return t - starts[(starts.searchsorted(t, "right") - 1).clip(0)] if len(starts) else 0 * t


def _positions_near(points: Rows, t: Times) -> Floats:
    """NaN where none was measured at that very time."""
    positions = np.full((len(t), 3), np.nan)
    _, own, theirs = np.intersect1d(t, points["t"], return_indices=True)
    positions[own] = points["position"][theirs]
    return positions


def _facts(arrays: dict[str, Floats]) -> dict[str, Any]:
    facts: dict[str, Any] = {"states": len(arrays["errors"])}
    for name in ("triangulated", "smoothed", "predicted"):
        facts[f"{name}_mm"] = _statistic(np.mean, 1000 * arrays.get(name, np.empty(0)))
    errors, spreads = (arrays[name].reshape(-1, 3, 3) for name in ("errors", "deviations"))
    for number, name in enumerate(QUANTITIES):
        (unit, scale), off, spread = _UNITS[name], errors[:, number], spreads[:, number]
        facts[name] = {
            f"median_error_{unit}": _statistic(np.median, scale * np.linalg.norm(off, axis=1)),
            f"median_sd_{unit}": _statistic(np.median, scale * np.linalg.norm(spread, axis=1)),
            "within_2_sd": _statistic(np.mean, np.heaviside(2 * spread - np.abs(off), 1)),
        }
    return facts


def _statistic(function: Any, values: Floats) -> float | None:
    known = values[np.isfinite(values)]
    return round(float(function(known)), 4) if len(known) else None


def _words(facts: dict[str, Any]) -> str:
    names = {"triangulated": "triangulated", "smoothed": "smoothed", "predicted": "200 ms ahead"}
    known = {word: facts[f"{name}_mm"] for name, word in names.items()}
    words = [f"{word} {value:.1f} mm" for word, value in known.items() if value is not None]
    for name in QUANTITIES:
        (error, spread, share), unit = facts[name].values(), _UNITS[name][0].replace("_", "/")
        if error is not None:
            words.append(f"{name} {error:.3g} {unit} (sd {spread:.3g}, {share:.0%} within 2 sd)")
        elif spread is not None:
            words.append(f"{name} sd {spread:.3g} {unit}")
    return ", ".join(words) or "no flight was found"
