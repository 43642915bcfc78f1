"""The extended Kalman filter's steps.

The state is the ball's nine numbers, and then each sensor's drift on each of its axes.
"""

import math

import numpy as np
from numpy.typing import NDArray

from evdata.core.ball import Physics, glide, has_landed, rebound
from evdata.core.camera import Floats
from evdata.core.jit import kernel
from evdata.core.samples import Rows
from evdata.tasks.ball.fly.tuning import Disturbances

NOISE, JITTER, DRIFT, DRIFT_TIME = range(4)
"""The columns of `errors`, which has a row for each sensor."""
GATE = 45.0
"""A measurement whose squared Mahalanobis distance is beyond this is not of the ball."""
SETTLING_S = 0.008
"""After the ball turns at the table or a racket, a detector overshoots for this long."""
BOUNCE_PLACE_M = 0.001
_TRUSTED = 12.0
"""Beyond this it counts for less and less."""
_NEAR_IN_RADII = 0.25
"""What is this close is the ball, perhaps half hidden, however precise the sensor usually is."""
_SIZE_FACTOR = 1.6
LONGEST_STEP_S = 0.007
_NUDGE = 1e-7


@kernel
def predict(
    state: Floats,
    covariance: Floats,
    seconds: float,
    physics: Physics,
    disturbances: Disturbances,
    errors: Floats,
) -> tuple[Floats, bool]:
    """Move on in place. Return the transition's Jacobian, and whether the ball bounced."""
    size, steps = len(state), math.ceil(abs(seconds) / LONGEST_STEP_S)
    axes, whole, bounced = (size - 9) // len(errors), np.eye(size), False
    for number in range(steps):
        dt = seconds / steps
        jacobian, lands = _step(state, dt, physics)
        for i in range(9, size):
            jacobian[i, i] = math.exp(-abs(dt) / errors[(i - 9) // axes, DRIFT_TIME])
            state[i] *= jacobian[i, i]
        _assign(covariance, jacobian @ covariance @ jacobian.T)
        for i in range(9, size):
            covariance[i, i] += errors[(i - 9) // axes, DRIFT] ** 2 * (1 - jacobian[i, i] ** 2)
        for i in range(3):
            covariance[3 + i, 3 + i] += disturbances.air**2 * abs(dt)
            covariance[6 + i, 6 + i] += disturbances.spin**2 * abs(dt)
            if lands:
                kick = disturbances.bounce_up if i == 2 else disturbances.bounce_along
                covariance[i, i] += BOUNCE_PLACE_M**2
                covariance[3 + i, 3 + i] += kick**2
                covariance[6 + i, 6 + i] += disturbances.bounce_spin**2
        whole, bounced = jacobian @ whole if number else jacobian, bounced or lands
    return whole, bounced


@kernel
def update(
    state: Floats,
    covariance: Floats,
    measurements: Rows,
    number: int,
    physics: Physics,
    errors: Floats,
    design: Floats,
    gain: Floats,
    weight: Floats,
    innovation: Floats,
) -> tuple[float, float]:
    """Take one measurement in, in place, and fill in the last four arrays, which start as zeros.

    Return its squared Mahalanobis distance and its negative log-likelihood. One beyond the `GATE`
    changes nothing.
    """
    seen, axes = measurements[number], len(innovation)
    radius_m, variance = physics.radius_m, errors[seen.sensor, NOISE] ** 2
    unit, misfit, apart = 1.0, 0.0, 0.0
    if seen.pixel:
        distance = 0.0
        for j in range(3):
            distance += seen.axes[2, j] * (state[j] - seen.origin[j])
        unit = seen.pixel * max(distance, radius_m)
        if not 1 / _SIZE_FACTOR < seen.size * distance / radius_m < _SIZE_FACTOR:
            misfit = np.inf
        if 0 < state[5] * SETTLING_S > state[2] - physics.table_height_m - radius_m:
            variance += (_NEAR_IN_RADII * radius_m / unit) ** 2
    speed = np.zeros(axes)
    for i in range(axes):
        design[i, 9 + axes * seen.sensor + i] = 1
        innovation[i] = -state[9 + axes * seen.sensor + i]
        for j in range(3):
            design[i, j] = seen.axes[i, j] / unit
            innovation[i] += design[i, j] * (seen.origin[j] - state[j])
            speed[i] += design[i, j] * state[3 + j]
    shared = covariance @ design.T
    spread = design @ shared
    for i in range(axes):
        spread[i, i] += variance
        for j in range(axes):
            spread[i, j] += errors[seen.sensor, JITTER] ** 2 * speed[i] * speed[j]
    cost = math.log(_invert(spread))
    for i in range(axes):
        apart += innovation[i] ** 2
        for j in range(axes):
            misfit += innovation[i] * spread[i, j] * innovation[j]
    is_near = misfit < np.inf and unit**2 * apart < (_NEAR_IN_RADII * radius_m) ** 2
    excess = max((misfit if is_near else min(misfit, GATE)) / _TRUSTED, 1.0)
    cost += min(misfit, _TRUSTED) + _TRUSTED * math.log(excess)
    if is_near:
        misfit = min(misfit, GATE)
    if misfit <= GATE:
        _assign(weight, spread, 1 / excess)
        _assign(gain, shared @ weight)
        for i in range(len(state)):
            for k in range(axes):
                state[i] += gain[i, k] * innovation[k]
                for j in range(i + 1):
                    covariance[i, j] -= gain[i, k] * shared[j, k]
                    covariance[j, i] = covariance[i, j]
    return misfit, cost / 2


@kernel
def run(
    state: Floats,
    covariance: Floats,
    t: int,
    measurements: Rows,
    physics: Physics,
    disturbances: Disturbances,
    errors: Floats,
) -> tuple[
    Floats, Floats, Floats, NDArray[np.bool_], Floats, Floats, Floats, Floats, Floats, Floats
]:
    """Filter in place from time `t`. Return the fields of a `Pass`."""
    n, size = len(measurements), len(state)
    axes = (size - 9) // len(errors)
    states, covariances = np.empty((n, size)), np.empty((n, size, size))
    jacobians, bounced = np.empty((n, size, size)), np.empty(n, np.bool_)
    designs, gains = np.zeros((n, axes, size)), np.zeros((n, size, axes))
    weights, innovations = np.zeros((n, axes, axes)), np.zeros((n, axes))
    misfits, costs = np.full(n, np.nan), np.zeros(n)
    for k in range(n):
        seconds, t = (measurements[k].t - t) * 1e-6, measurements[k].t
        jacobian, bounced[k] = predict(state, covariance, seconds, physics, disturbances, errors)
        if measurements[k].sensor >= 0:
            misfits[k], costs[k] = update(
                state,
                covariance,
                measurements,
                k,
                physics,
                errors,
                designs[k],
                gains[k],
                weights[k],
                innovations[k],
            )
        _assign(jacobians[k], jacobian)
        _assign(covariances[k], covariance)
        for i in range(size):
            states[k, i] = state[i]
    steps = designs, gains, weights, innovations
    return states, covariances, jacobians, bounced, misfits, costs, *steps


@kernel
def _step(state: Floats, seconds: float, physics: Physics) -> tuple[Floats, bool]:
    """Neighbouring states bounce if this one does, so the Jacobian has the bounce's timing too."""
    before, nudged, jacobian = state.copy(), np.empty(9), np.eye(len(state))
    glide(state, seconds, physics)
    lands = seconds > 0 and has_landed(state, before[2], physics)
    if lands:
        rebound(state, physics)
    for j in range(2, 9):
        nudge = _NUDGE * max(abs(before[j]), 1.0)
        for i in range(9):
            nudged[i] = before[i] + nudge * (i == j)
        glide(nudged, seconds, physics)
        if lands:
            rebound(nudged, physics)
        for i in range(9):
            jacobian[i, j] = (nudged[i] - state[i]) / nudge
    return jacobian, lands


@kernel
def _invert(matrix: Floats) -> float:
    """A small positive definite one, in place, by Gauss-Jordan. Return its determinant."""
    determinant = 1.0
    for k in range(len(matrix)):
        pivot, matrix[k, k] = matrix[k, k], 1.0
        determinant *= pivot
        for j in range(len(matrix)):
            matrix[k, j] /= pivot
        for i in range(len(matrix)):
            if i != k:
                factor, matrix[i, k] = matrix[i, k], 0.0
                for j in range(len(matrix)):
                    matrix[i, j] -= factor * matrix[k, j]
    return determinant


@kernel
def _assign(target: Floats, source: Floats, factor: float = 1.0) -> None:
    """A loop compiles many times faster than slice assignment."""
    for i in range(target.shape[0]):
        for j in range(target.shape[1]):
            target[i, j] = factor * source[i, j]
