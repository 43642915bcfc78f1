"""How a table tennis ball flies and bounces, for the simulator and the filter alike.

A state is nine numbers: position (m), velocity (m/s) and spin (rad/s). The world's z points up,
and its origin is the middle of the table's surface, with x along the table.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evdata.core.jit import kernel

Floats = NDArray[np.float64]

POSITION, VELOCITY, SPIN = slice(0, 3), slice(3, 6), slice(6, 9)
GRAVITY = 9.81
LONGEST_STEP_S = 0.004
NET_HEIGHT_M = 0.1525
_ROLLING = 0.4
"""The share of its slip that a hollow ball loses where it grips the table."""


class Physics(NamedTuple):
    """A regulation ball and table. Give floats: an int makes the kernels compile again."""

    radius_m: float = 0.02
    mass_kg: float = 0.0027
    drag: float = 3.8e-4
    """The force is `-drag * |v| * v`."""
    magnus: float = 4.86e-6
    """The force is `magnus * spin x v`."""
    restitution: float = 0.85
    friction: float = 0.3
    table_length_m: float = 2.74
    table_width_m: float = 1.525
    table_height_m: float = 0.0
    """The surface's z, which is below 0 where the world frame came from a board lying on it."""


REGULATION = Physics()


def fly(
    state: ArrayLike, seconds: ArrayLike, physics: Physics = REGULATION
) -> tuple[Floats, NDArray[np.bool_]]:
    """The (n, 9) states at rising times after `state`, and whether a bounce precedes each."""
    steps = np.diff(np.atleast_1d(seconds).astype(float), prepend=0.0)
    states, bounced = np.empty((len(steps), 9)), np.empty(len(steps), bool)
    _fly(np.array(state, float).reshape(9), steps, physics, states, bounced)
    return states, bounced


@kernel
def _fly(
    state: Floats, steps: Floats, physics: Physics, states: Floats, bounced: NDArray[np.bool_]
) -> None:
    for n, seconds in enumerate(steps):
        bounced[n] = advance(state, seconds, physics)
        for i in range(9):
            states[n, i] = state[i]


@kernel
def advance(state: Floats, seconds: float, physics: Physics) -> bool:
    """Move a state on in place. Return whether it bounced."""
    bounced, steps = False, max(math.ceil(abs(seconds) / LONGEST_STEP_S), 1)
    for _ in range(steps):
        height = state[2]
        glide(state, seconds / steps, physics)
        if seconds > 0 and has_landed(state, height, physics):
            rebound(state, physics)
            bounced = True
    return bounced


@kernel
def glide(state: Floats, seconds: float, physics: Physics) -> None:
    """One Runge-Kutta step through the air, in place, forwards or backwards."""
    ax = ay = az = 0.0
    dx = dy = dz = dvx = dvy = dvz = 0.0
    for reach, weight in ((0.0, 1 / 6), (0.5, 1 / 3), (0.5, 1 / 3), (1.0, 1 / 6)):
        ahead, share = reach * seconds, weight * seconds
        vx, vy, vz = state[3] + ahead * ax, state[4] + ahead * ay, state[5] + ahead * az
        braking = physics.drag / physics.mass_kg * math.sqrt(vx * vx + vy * vy + vz * vz)
        lift = physics.magnus / physics.mass_kg
        ax = lift * (state[7] * vz - state[8] * vy) - braking * vx
        ay = lift * (state[8] * vx - state[6] * vz) - braking * vy
        az = lift * (state[6] * vy - state[7] * vx) - braking * vz - GRAVITY
        dx, dy, dz = dx + share * vx, dy + share * vy, dz + share * vz
        dvx, dvy, dvz = dvx + share * ax, dvy + share * ay, dvz + share * az
    for i, change in enumerate((dx, dy, dz, dvx, dvy, dvz)):
        state[i] += change


@kernel
def has_landed(state: Floats, height_before: float, physics: Physics) -> bool:
    """Whether a step has sunk the ball into the table from above."""
    return bool(
        state[5] < 0
        and state[2] < physics.table_height_m + physics.radius_m
        and height_before > physics.table_height_m
        and abs(state[0]) <= physics.table_length_m / 2
        and abs(state[1]) <= physics.table_width_m / 2
    )


@kernel
def rebound(state: Floats, physics: Physics) -> None:
    """Take a ball that has sunk into the table back to the contact, and on from there."""
    resting = physics.table_height_m + physics.radius_m
    impact = state[5] ** 2 + 2 * GRAVITY * (state[2] - resting)
    ago = -(state[5] + math.sqrt(max(impact, 0.0))) / GRAVITY
    glide(state, -ago, physics)
    bounce(state, physics)
    glide(state, ago, physics)
    if state[2] < resting and state[5] <= 0:  # too slow to leave the table for a whole step
        state[2], state[5] = resting, 0.0


@kernel
def bounce(state: Floats, physics: Physics) -> None:
    """The impact itself, in place: friction trades velocity for spin until the ball grips."""
    radius = physics.radius_m
    slip_x, slip_y = state[3] - radius * state[7], state[4] + radius * state[6]
    impulse = physics.friction * (1 + physics.restitution) * abs(state[5])
    lost = min(_ROLLING, impulse / max(math.hypot(slip_x, slip_y), 1e-12))
    state[3] -= lost * slip_x
    state[4] -= lost * slip_y
    state[5] = physics.restitution * abs(state[5])
    state[6] -= 1.5 * lost * slip_y / radius
    state[7] += 1.5 * lost * slip_x / radius
