"""What the filter believes of one flight, and what follows from that."""

import copy
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.special import ndtr

from evdata.core.ball import POSITION, VELOCITY, Physics, fly
from evdata.core.camera import Floats
from evdata.core.samples import Rows, Times
from evdata.tasks.ball.fly import kalman
from evdata.tasks.ball.fly.measurements import instants
from evdata.tasks.ball.fly.tuning import Launch, Tuning

_START_SPREAD_M = 0.1
_USUAL_LAUNCH = 16.0
_SHARED_ERROR_IN_RADII = 0.005
"""Shading misleads all cameras alike, so that no disagreement between them shows it."""
_HORIZON_S, _SEARCH_STEP_S = 2.0, 0.002


class Pass(NamedTuple):
    """What the filter did at each of some measurements."""

    states: Floats
    covariances: Floats
    jacobians: Floats
    bounced: NDArray[np.bool_]
    misfits: Floats
    """Squared Mahalanobis distances, and NaN where nothing was measured."""
    costs: Floats
    """Negative log-likelihoods."""
    designs: Floats
    gains: Floats
    weights: Floats
    """The inverse covariances of the innovations, and 0 for those that were turned down."""
    innovations: Floats

    @property
    def accepted(self) -> NDArray[np.bool_]:
        return self.misfits <= kalman.GATE


class Crossing(NamedTuple):
    """Where and when the ball will pass through a plane."""

    t: int
    t_sd_us: float
    position: Floats
    position_sd: Floats
    velocity: Floats


class Belief:
    """A state and its covariance at time `t`. `kinds` has the kind of each sensor."""

    def __init__(
        self,
        tuning: Tuning,
        kinds: Sequence[str],
        t: int,
        position: Floats,
        velocity: Floats | None = None,
    ) -> None:
        """A rough `velocity` only says which way the tuning's launch faces."""
        self.t, self._tuning = t, tuning
        self._errors = np.array([tuning.errors[kind] for kind in kinds])
        drifts = self._errors[:, kalman.DRIFT].repeat(3 if "positions" in kinds else 2)
        mean, covariance = _launch(tuning.launch, velocity)
        self.state = np.r_[position, mean, 0 * drifts]
        self.covariance = block_diag(np.eye(3) * _START_SPREAD_M**2, covariance, np.diag(drifts**2))

    def absorb(self, measurements: Rows) -> Pass:
        model = self._tuning.physics, self._tuning.disturbances, self._errors
        done = Pass(*kalman.run(self.state, self.covariance, self.t, measurements, *model))
        self.t = int(measurements["t"][-1])
        return done

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.state, twin.covariance = self.state.copy(), self.covariance.copy()
        return twin

    def ahead(self, t: Times) -> tuple[Floats, Floats]:
        """The ball's states and covariances at later times, through any bounces."""
        done = self.copy().absorb(instants(t))
        return done.states[:, :9], done.covariances[:, :9, :9]

    def crossing(self, axis: int, at_m: float) -> Crossing | None:
        """When the ball's centre next passes the plane where one coordinate is `at_m`."""
        seconds = np.arange(0, _HORIZON_S, _SEARCH_STEP_S)
        sides = fly(self.state[:9], seconds, self._tuning.physics)[0][:, axis] - at_m
        if not len(changes := np.flatnonzero(sides[:-1] * sides[1:] < 0)):
            return None
        n = changes[0]
        t = self.t + round(1e6 * _SEARCH_STEP_S * (n + sides[n] / (sides[n] - sides[n + 1])))
        (state,), (covariance,) = self.ahead(np.array([t]))
        # An error across the plane makes the ball early or late, and so moves it along its path.
        velocity, spread = state[VELOCITY], covariance[POSITION, POSITION]
        onto = np.eye(3) - np.outer(velocity / velocity[axis], np.eye(3)[axis])
        t_sd_us = 1e6 * np.sqrt(spread[axis, axis]) / abs(velocity[axis])
        position_sd = np.sqrt(np.diag(onto @ spread @ onto.T).clip(0))
        return Crossing(t, float(t_sd_us), state[POSITION], position_sd, velocity)


def heading(velocity: Floats) -> Floats:
    """The 6x6 turn of a velocity and a spin from forward, left and up to the world's axes."""
    angle = np.arctan2(velocity[1], velocity[0])
    cos, sin = np.cos(angle), np.sin(angle)
    return np.kron(np.eye(2), [[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def deviations(states: Floats, covariances: Floats, physics: Physics) -> Floats:
    """Of (n, 9) states. Right at the table, the ball may be on either side of its bounce."""
    variances = np.diagonal(covariances, axis1=1, axis2=2).clip(1e-18)
    clearance = states[:, 2] - physics.table_height_m - physics.radius_m
    chance = ndtr(-np.abs(clearance) / np.sqrt(variances[:, 2] + kalman.BOUNCE_PLACE_M**2))
    grip, turn = physics.friction, 1.5 * physics.friction / physics.radius_m
    jumps = np.outer(2 * states[:, 5], [0, 0, 0, grip, grip, 1, turn, turn, 0])
    shared = np.repeat([_SHARED_ERROR_IN_RADII * physics.radius_m, 0, 0], 3)
    return np.sqrt(variances + shared**2 + chance[:, None] * jumps**2)


def _launch(launch: Launch, velocity: Floats | None) -> tuple[Floats, Floats]:
    """A shot unlike those that were learnt from starts with no assumptions."""
    if velocity is not None:
        turn = heading(velocity)
        mean, covariance = turn @ launch.mean, turn @ launch.covariance @ turn.T
        odd = velocity - mean[:3]
        if odd @ np.linalg.solve(covariance[:3, :3], odd) < _USUAL_LAUNCH:
            return mean, covariance
    return np.array(Launch().mean), np.array(Launch().covariance)
