"""The ball's path: shots from end to end by the physics, or a flight that was measured."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import BSpline, make_lsq_spline
from scipy.signal import find_peaks

from evdata.core.ball import NET_HEIGHT_M, POSITION, REGULATION, VELOCITY, fly
from evdata.core.camera import Floats
from evdata.core.errors import FormatError
from evdata.core.tracks import Contact
from evdata.formats.positions import read_positions
from evdata.simulate.ball.hall import HALF_LENGTH, HALF_WIDTH
from evdata.simulate.ball.players import Hit

STEP_US = 1000
"""Everything moves in a straight line for this long."""
STEP_S = STEP_US / 1e6

_LONGEST_SHOT_S, _LONGEST_FLIGHT_S = 1.5, 10
_ELEVATIONS = np.radians(np.arange(-25, 50, 0.75))
_MAX_SPIN = 400
_DEGREE = 4
_BOUNCE_BELOW_M, _WORST_FIT_M = 0.07, 0.05


class Rally(NamedTuple):
    states: Floats
    """(n, 9), one for each step."""
    contacts: NDArray[np.uint8]
    """What the ball has met since the step before."""

    @property
    def hits(self) -> list[Hit]:
        """The first shot is struck too."""
        steps = [0, *np.flatnonzero(self.contacts == Contact.HIT) - 1]
        return [
            Hit(n * STEP_S, self.states[n, POSITION], self.states[n + 1, VELOCITY]) for n in steps
        ]


def played(random: np.random.Generator, seconds: float, speeds: tuple[float, float]) -> Rally:
    side = random.choice([-1, 1])
    place = random.uniform((1.4, -0.5, 0.25), (1.6, 0.5, 0.5)) * (side, 1, 1)
    states: list[Floats] = []
    contacts, steps = [], round(seconds / STEP_S) + 1
    while sum(map(len, states)) < steps:
        shot, bounced = _shot(random, place, np.exp(random.uniform(*np.log(speeds))))
        met = np.where(bounced, Contact.BOUNCE, Contact.NONE).astype(np.uint8)
        if states:
            shot, met = shot[1:], met[1:]
            met[0] = Contact.HIT
        states.append(shot)
        contacts.append(met)
        place = shot[-1, POSITION]
    return Rally(np.concatenate(states)[:steps], np.concatenate(contacts)[:steps])


def _shot(
    random: np.random.Generator, place: Floats, speed: float
) -> tuple[Floats, NDArray[np.bool_]]:
    """Of a fan of elevations, the one that comes closest to a good return."""
    side = np.sign(place[0])
    target = random.uniform((0.6, -0.55), (1.2, 0.55)) * (-side, 1)
    heading = np.r_[target - place[:2], 0] / np.linalg.norm(target - place[:2])
    top, sideways = random.uniform((-0.4, -0.3), (1, 0.3)) * min(_MAX_SPIN, 30 * speed)
    spin = top * np.cross((0, 0, 1), heading) + (0, 0, sideways)
    reach, times = random.uniform(1.45, 1.75), np.arange(0, _LONGEST_SHOT_S, STEP_S)

    def attempt(elevation: float) -> tuple[float, Floats, NDArray[np.bool_]]:
        velocity = speed * (np.cos(elevation) * heading + (0, 0, np.sin(elevation)))
        states, bounced = fly(np.r_[place, velocity, spin], times)
        beyond, height = -side * states[:, 0], states[:, 2]
        is_over = (beyond > reach) | ((beyond > 0) & (height < 0.15) & (states[:, 5] < 0))
        is_over &= (beyond > HALF_LENGTH) | (abs(states[:, 1]) > HALF_WIDTH)
        end = int(np.argmax(np.r_[is_over[:-1], True])) + 1
        bounces = beyond[:end][bounced[:end]]
        miss = abs(bounces[0] - abs(target[0])) + len(bounces) if len(bounces) else 3 + height.max()
        is_netted = height[np.argmin(abs(beyond[:end]))] < NET_HEIGHT_M + REGULATION.radius_m
        faults = is_netted + 2 * max(HALF_LENGTH - beyond[end - 1], 0) + (height[end - 1] < 0)
        return miss + 10 * faults, states[:end], bounced[:end]

    return min(map(attempt, _ELEVATIONS), key=lambda tried: tried[0])[1:]


def measured(path: Path) -> Rally:
    """A smooth curve through noisy positions, with a corner at each bounce. Spin is unknown."""
    rows = read_positions(path)
    t, positions = (rows["t"] - rows["t"][0]) / 1e6, rows["position"].astype(float)
    if len(t) < 4 * _DEGREE or not 10 * STEP_S <= t[-1] <= _LONGEST_FLIGHT_S:
        raise FormatError(
            f"{path} has {len(t)} positions over {t[-1]:.3g} s; give one flight of at least "
            f"{4 * _DEGREE} positions and at most {_LONGEST_FLIGHT_S} s"
        )
    if np.ptp(positions[:, 1]) > np.ptp(positions[:, 0]):
        positions = positions[:, [1, 0, 2]] * (1, -1, 1)

    def fit(bounces: list[float]) -> tuple[float, BSpline]:
        knots = np.repeat([0, *bounces, t[-1]], _DEGREE)
        curve = make_lsq_spline(t, positions, np.r_[0, knots, t[-1]], _DEGREE)
        return float(np.sqrt(np.mean((curve(t) - positions) ** 2))), curve

    room = _DEGREE + 2
    lowest = find_peaks(-positions[:, 2], -_BOUNCE_BELOW_M, distance=2 * room, prominence=0.005)[0]
    lowest = lowest[(lowest >= room) & (lowest < len(t) - room)]
    bounces = t[lowest].tolist()
    for number, row in enumerate(lowest):
        others = bounces[:number], bounces[number + 1 :]
        instants = np.linspace(t[row - 1], t[row + 1], 15)
        bounces[number] = min((fit([*others[0], at, *others[1]])[0], at) for at in instants)[1]
    error, curve = fit(bounces)
    if not error < _WORST_FIT_M or abs(positions).max() > 5 * HALF_LENGTH:
        raise FormatError(
            f"{path} is not one flight over a table; give seconds, and metres from the middle of "
            "the table's top with z up"
        )
    times = np.arange(0, t[-1], STEP_S)
    contacts = np.zeros(len(times), np.uint8)
    contacts[np.searchsorted(times, bounces).clip(0, len(times) - 1)] = Contact.BOUNCE
    unknown = np.full((len(times), 3), np.nan)
    return Rally(np.hstack([curve(times), curve(times, 1), unknown]), contacts)
