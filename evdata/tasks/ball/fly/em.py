"""Learns the filter's tuning from flights alone, by expectation maximisation.

The smoother is the E step. The M step for a variance is taken in MacKay's form, which has EM's
fixed point and reaches it in tens of rounds, where EM needs thousands at these rates. The physical
constants climb the likelihood itself, by scoring. Everything is held weakly to where it began, so
that a few flights fine-tune a tuning and do not overturn it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from evdata.core import progress
from evdata.core.ball import VELOCITY
from evdata.core.camera import Floats
from evdata.core.samples import Rows
from evdata.tasks.ball.fly.belief import Belief, Pass, heading
from evdata.tasks.ball.fly.kalman import LONGEST_STEP_S
from evdata.tasks.ball.fly.measurements import instants, merged
from evdata.tasks.ball.fly.smoother import (
    Hindsight,
    hindsight,
    own_measurements,
    smoothed,
    whole_flights,
)
from evdata.tasks.ball.fly.tracker import Tracker
from evdata.tasks.ball.fly.tuning import Launch, Tuning

Key = tuple[str, str]
"""`physics`, `disturbances` or a kind of sensor, and a field of it."""

ROUNDS, _ROUNDS_PER_SEARCH = 12, 4
_CONSTANTS = {"drag": 0.3, "magnus": 0.3, "restitution": 0.1, "friction": 0.3}
"""How far each is expected to be from its start, as a share."""
_DRIFT_TIME_SPREAD, _HEIGHT_SPREAD_M = 1.0, 0.01
_LAUNCH_WEIGHT = 2
"""The starting launch counts for this many flights."""
_LEAST_NOISE_SHARE = 0.01
"""Of the untuned noise. Smoothed positions have none, and without any the filter is singular."""
_STEP_SHARES = 0, 0.3, 1, 2.5, 6
_NUDGE, _WILDEST_SCORE = 1e-4, 1e3


class Example(NamedTuple):
    """One flight to learn from."""

    kinds: list[str]
    measurements: Rows
    position: Floats
    velocity: Floats | None
    table_m: tuple[float, float]

    def filtered(self, tuning: Tuning) -> Pass:
        tuning = tuning.with_physics(table_length_m=self.table_m[0], table_width_m=self.table_m[1])
        t = int(self.measurements["t"][0])
        return Belief(tuning, self.kinds, t, self.position, self.velocity).absorb(self.measurements)


def examples_of(tracker: Tracker) -> list[Example]:
    table_m = tracker.tuning.physics.table_length_m, tracker.tuning.physics.table_width_m
    examples = []
    for flight in whole_flights(tracker):
        seen = merged([instants(np.array([flight.first_t])), own_measurements(tracker, flight)])
        start = flight.position, flight.velocity
        examples.append(Example(tracker.kinds, _gapless(seen), *start, table_m))
    return examples


def _gapless(seen: Rows) -> Rows:
    """A disturbance is judged at the end of its step, so one deep in a gap would be misjudged."""
    t, step_us = seen["t"], round(1e6 * LONGEST_STEP_S)
    gaps = np.flatnonzero(np.diff(t) > step_us)
    return merged([seen, *(instants(np.arange(t[n] + step_us, t[n + 1], step_us)) for n in gaps)])


def cost(tuning: Tuning, examples: Sequence[Example]) -> float:
    """The negative log-likelihood of a measurement, on average."""
    return float(_costs(tuning, examples).mean())


def tune(
    start: Tuning,
    examples_with: Callable[[Tuning], Sequence[Example]],
    rounds: int = ROUNDS,
    fixed: Sequence[str] = (),
) -> Tuning:
    """`fixed` names constants of the physics that are to stay as they are.

    The flights are found anew now and then, since a poor tuning breaks them into pieces.
    """
    tuning = start
    for number in progress.track(range(rounds), "tune the filter"):
        if number % _ROUNDS_PER_SEARCH == 0 and not (examples := examples_with(tuning)):
            break
        if number % 2 == 0:
            tuning = _with_constants(tuning, start, examples, fixed)
        tuning = _with_variances(tuning, start, examples)
    return tuning


def _with_variances(tuning: Tuning, start: Tuning, examples: Sequence[Example]) -> Tuning:
    sums: dict[Key, Floats] = defaultdict(lambda: np.zeros(2))
    launches = []
    for example in examples:
        done = example.filtered(tuning)
        later, now = hindsight(done)
        launches.append(_launch_of(done, later))
        for key, found, expected in _evidence(tuning, example, done, later, now):
            sums[key] += _get(tuning, key) ** 2 * np.array([found.sum(), expected.sum()])
    for key, (found, expected) in sums.items():
        if min(found, expected) > 0:
            pull = 2 * np.log(_get(start, key) / _get(tuning, key))
            step = (expected * np.log(found / expected) + pull) / (expected + 1)
            least = _LEAST_NOISE_SHARE * _get(Tuning(), key) * (key[1] == "noise")
            tuning = _set(tuning, key, max(_get(tuning, key) * np.exp(step / 2), least))
    return tuning.model_copy(update={"launch": _launch(start.launch, launches)})


def _evidence(
    tuning: Tuning, example: Example, done: Pass, later: Hindsight, now: Hindsight
) -> Iterator[tuple[Key, Floats, Floats]]:
    """For each noise: its smoothed squares, and what the tuning expects of them, per variance."""
    seen, axes = example.measurements, done.innovations.shape[1]
    seconds = np.diff(seen["t"], prepend=seen["t"][0])[:, None] / 1e6
    squares, expected = now.slopes**2, np.diagonal(now.curvatures, axis1=1, axis2=2)
    for name, shares, columns in (
        ("air", seconds, slice(3, 6)),
        ("spin", seconds, slice(6, 9)),
        ("bounce_along", done.bounced[:, None], slice(3, 5)),
        ("bounce_up", done.bounced[:, None], slice(5, 6)),
        ("bounce_spin", done.bounced[:, None], slice(6, 9)),
    ):
        yield ("disturbances", name), shares * squares[:, columns], shares * expected[:, columns]

    left = done.weights @ done.innovations[..., None] - done.gains.mT @ later.slopes[..., None]
    spread = done.weights + done.gains.mT @ later.curvatures @ done.gains
    speed = done.designs[..., :3] @ done.states[:, VELOCITY, None]
    for sensor, kind in enumerate(example.kinds):
        own, columns = seen["sensor"] == sensor, slice(9 + axes * sensor, 9 + axes * (sensor + 1))
        yield (kind, "noise"), left[own] ** 2, np.trace(spread[own], axis1=1, axis2=2)
        yield (kind, "jitter_s"), (speed.mT @ left)[own] ** 2, (speed.mT @ spread @ speed)[own]
        shares = 1 - np.exp(-2 * seconds / tuning.errors[kind].drift_s)
        shares[0] = 1
        yield (kind, "drift"), shares * squares[:, columns], shares * expected[:, columns]


def _launch_of(done: Pass, later: Hindsight) -> tuple[Floats, Floats]:
    first = Hindsight(later.slopes[:1], later.curvatures[:1])
    (state,), (covariance,) = smoothed(done.states[:1], done.covariances[:1], first)
    turn = heading(state[VELOCITY])
    return turn.T @ state[3:], turn.T @ covariance[3:, 3:] @ turn


def _launch(start: Launch, launches: list[tuple[Floats, Floats]]) -> Launch:
    means, covariances = map(np.array, zip(*launches, (start.mean, start.covariance), strict=True))
    weights = np.r_[np.ones(len(launches)), _LAUNCH_WEIGHT]
    mean = np.average(means, 0, weights)
    spreads = covariances + (means - mean)[:, :, None] * (means - mean)[:, None]
    covariance = np.average(spreads + spreads.mT, 0, weights) / 2
    return Launch(mean=mean.tolist(), covariance=covariance.tolist())


def _with_constants(
    tuning: Tuning, start: Tuning, examples: Sequence[Example], fixed: Sequence[str]
) -> Tuning:
    """A step of Berndt, Hall, Hall and Hausman's, in units of each constant's expected spread."""
    spreads = {("physics", name): share for name, share in _CONSTANTS.items() if name not in fixed}
    spreads |= {(kind, "drift_s"): _DRIFT_TIME_SPREAD for each in examples for kind in each.kinds}
    height = "physics", "table_height_m"

    def moved(steps: Floats) -> Tuning:
        changed = _set(tuning, height, _get(tuning, height) + _HEIGHT_SPREAD_M * steps[-1])
        for (key, spread), step in zip(spreads.items(), steps[:-1], strict=True):
            changed = _set(changed, key, _get(tuning, key) * np.exp(spread * step))
            if key[1] == "drift_s":  # the data fix a drift's pace far better than its size
                drift = key[0], "drift"
                changed = _set(changed, drift, _get(tuning, drift) * np.exp(spread * step / 2))
        return changed

    so_far = np.array(
        [np.log(_get(tuning, key) / _get(start, key)) / spread for key, spread in spreads.items()]
        + [(_get(tuning, height) - _get(start, height)) / _HEIGHT_SPREAD_M]
    )
    costs, nudges = _costs(tuning, examples), np.eye(len(so_far)) * _NUDGE
    scores = np.array([_costs(moved(nudge), examples) - costs for nudge in nudges]) / _NUDGE
    # A nudge that tips a measurement over the gate, or a bounce into the next step, is no slope.
    scores[np.abs(scores) > _WILDEST_SCORE] = 0
    step = -np.linalg.solve(scores @ scores.T + np.eye(len(so_far)), scores.sum(1) + so_far)

    def total(share: float) -> float:
        there, each = (
            so_far + share * step,
            _costs(moved(share * step), examples) if share else costs,
        )
        return float(each.sum() + there @ there / 2)

    # Outliers make the scores overstate the curvature, so the step is often too short.
    return moved(min(_STEP_SHARES, key=total) * step)


def _costs(tuning: Tuning, examples: Sequence[Example]) -> Floats:
    return np.concatenate([example.filtered(tuning).costs for example in examples])


def _get(tuning: Tuning, key: Key) -> float:
    return getattr(tuning.errors.get(key[0]) or getattr(tuning, key[0]), key[1])


def _set(tuning: Tuning, key: Key, value: float) -> Tuning:
    group, change = key[0], {key[1]: float(value)}
    if group in tuning.errors:
        errors = tuning.errors | {group: tuning.errors[group]._replace(**change)}
        return tuning.model_copy(update={"errors": errors})
    return tuning.model_copy(update={group: getattr(tuning, group)._replace(**change)})
