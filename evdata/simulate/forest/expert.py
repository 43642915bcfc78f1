"""The teacher, which knows where every trunk is."""

import numpy as np

from evdata.core.camera import Floats
from evdata.core.jit import kernel
from evdata.simulate.forest.trunks import Trunks

_HORIZON_M = 8.0
_WIDEST_SLOPE, _LINES = 0.8, 65
_MARGIN_M = 1.3
_LAG_M = 0.7
_STRAIGHT, _STEADY = 0.17, 0.25
"""The costs of leaving the course and of leaving the present direction."""


def expert(trunks: Trunks, position: Floats, velocity: Floats) -> float:
    """The share of the speed to fly to the left, along the best of a fan of level lines.

    The paper takes the free line nearest the centre. Among this many trunks there is often none,
    so lines are scored by how near they pass, and how soon. Without a cost on changing its mind,
    the expert would swap gaps too late for the quadrotor to follow.
    """
    x, y = position[:2]
    slope = _best_line(trunks.near(x, y, _HORIZON_M + 1), x, y, velocity[1] / max(velocity[0], 0.1))
    return float(slope / np.hypot(1, slope))


@kernel
def _best_line(trunks: Floats, x: float, y: float, present: float) -> float:
    best, lowest = 0.0, np.inf
    for line in range(_LINES):
        slope = _WIDEST_SLOPE * (2 * line / (_LINES - 1) - 1)
        cost = _STRAIGHT * slope**2 + _STEADY * (slope - present) ** 2
        length = np.sqrt(1 + slope**2)
        for n in range(len(trunks)):
            dx, dy, radius = trunks[n, 0] - x, trunks[n, 1] - y, trunks[n, 2]
            along = (dx + slope * dy) / length
            if 0 <= along < _HORIZON_M:
                carried = (present - slope) * _LAG_M * max(dx, 0) / np.sqrt(_LAG_M**2 + dx**2)
                clearance = abs(dy - slope * dx - carried) / length - radius
                cost += (max(1 - clearance / _MARGIN_M, 0) * (1 - along / _HORIZON_M)) ** 2
        if cost < lowest:
            best, lowest = slope, cost
    return best
