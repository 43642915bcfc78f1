"""Two players, whose rackets meet the ball. Heads, hands, badges and blades are all round."""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from evdata.core.camera import Floats
from evdata.simulate.ball.hall import FLOOR

_BLADE_M = 0.077
_SWING_S, _READY_X = 0.22, 1.85
_UP = np.array([0, 0, 1.0])


class Solid(NamedTuple):
    """The points within `radius` of a segment, or with `axes` a flat disc. Arrays run over time."""

    start: Floats
    end: Floats
    radius: float
    light: float
    axes: Floats | None = None
    shading: float = 0


class Hit(NamedTuple):
    seconds: float
    position: Floats
    velocity: Floats
    """The ball's, as it leaves."""


def player(random: np.random.Generator, side: int, hits: list[Hit], seconds: Floats) -> list[Solid]:
    """The one at the end of the table where x has the sign of `side`."""
    shirt, stripe, skin, hair, shorts, rubber = random.uniform(
        [0.03, 0.03, 0.12, 0.02, 0.02, 0.02], [0.5, 0.7, 0.45, 0.2, 0.3, 0.35]
    )
    blade = _swings(random, side, hits, seconds)
    rates, phases = random.uniform(4, 9, 3), random.uniform(0, 2 * np.pi, 3)
    sway = np.sin(seconds[:, None] * rates + phases) * (0.04, 0.07, 0.035)
    hips = blade * (0.15, 0.4, 0.1) + (side * 2.05, -0.3 * side, 0.12) + sway
    chest = hips + (-0.12 * side, 0, 0.42) + 0.5 * sway[:, ::-1]
    across, forward = np.array([0, side, 0]), np.array([-side, 0, 0])
    shoulder, other_shoulder = chest + 0.19 * across, chest - 0.19 * across
    reach = _unit(blade - shoulder)
    hand = blade - 0.13 * reach
    elbow = (shoulder + hand) / 2 - 0.1 * _UP + 0.06 * across
    other_elbow = other_shoulder - 0.25 * _UP - 0.06 * across
    other_hand = other_elbow + 0.25 * forward + 1.5 * sway
    head, badge = chest + 0.27 * _UP, chest + 0.17 * forward - 0.06 * _UP - 0.05 * across
    face = np.stack([reach, _unit(np.cross(reach, forward + 0.5 * _UP))], 1)
    solids = [
        Solid(hips, chest, 0.16, shirt),
        Solid(head, head, 0.1, skin),
        Solid(head + 0.05 * (_UP - forward), head + 0.05 * (_UP - forward), 0.095, hair),
        Solid(badge, badge, random.uniform(0.02, 0.04), stripe),
        Solid(shoulder, elbow, 0.048, shirt),
        Solid(elbow, hand, 0.034, skin),
        Solid(hand, hand, 0.045, skin),
        Solid(hand, blade - 0.06 * reach, 0.014, 0.4),
        Solid(blade, blade, _BLADE_M, rubber, face),
        Solid(other_shoulder, other_elbow, 0.048, shirt),
        Solid(other_elbow, other_hand, 0.034, skin),
        Solid(other_hand, other_hand, 0.045, skin),
    ]
    for share in (0.2, 0.4, 0.6):
        middle = hips + share * (chest - hips) + 0.17 * forward
        solids.append(Solid(middle - 0.11 * across, middle + 0.11 * across, 0.012, stripe))
    for leg in (-1, 1):
        foot = hips * (1, 0.7, 0) + 0.28 * leg * across + (FLOOR + 0.05) * _UP
        knee = (hips + foot) / 2 + 0.12 * forward + 0.06 * leg * across
        solids += [Solid(hips + 0.08 * leg * across, knee, 0.075, shorts)]
        solids += [Solid(knee, foot, 0.05, skin)]
    return solids


def _swings(random: np.random.Generator, side: int, hits: list[Hit], seconds: Floats) -> Floats:
    """The blade's middle. It passes just behind the ball at each hit, and waits in between."""

    def waiting(t: float) -> tuple[float, Floats, Floats]:
        return t, random.normal((side * _READY_X, 0, 0.25), (0.05, 0.25, 0.05)), np.zeros(3)

    own = [hit for hit in hits if np.sign(hit.velocity[0]) == -side]
    keys = [waiting(min([seconds[0], *(hit.seconds for hit in own)]) - 2 * _SWING_S)]
    for hit in own:
        if hit.seconds - keys[-1][0] > 2.5 * _SWING_S:
            keys.append(waiting(keys[-1][0] + _SWING_S))
        direction = _unit(hit.velocity)
        speed = min(1.5 + 0.3 * float(np.linalg.norm(hit.velocity)), 8)
        keys.append((hit.seconds, hit.position - 0.03 * direction, speed * direction + _UP))
    keys.append(waiting(keys[-1][0] + 1.5 * _SWING_S))
    keys.append(waiting(max(keys[-1][0], seconds[-1]) + _SWING_S))
    times, places, velocities = map(np.array, zip(*keys, strict=True))
    # A swing stays within an arm's length, however long the wait for the next.
    gaps = np.diff(times)
    longest = np.maximum(np.r_[gaps, 0], np.r_[0, gaps])
    velocities *= np.minimum(1, 1.5 * _SWING_S / longest)[:, None]
    return CubicHermiteSpline(times, places, velocities)(seconds)


def _unit(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
