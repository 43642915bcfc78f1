"""3D tracks: where something is in the world frame, how it moves, and how well that is known."""

from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike

from evdata.core.boxes import Origin
from evdata.core.camera import Floats
from evdata.core.samples import Rows, make_rows


class Contact(IntEnum):
    NONE = 0
    BOUNCE = 1
    HIT = 2


QUANTITIES = ("position", "velocity", "spin")
DEVIATIONS = tuple(f"{name}_sd" for name in QUANTITIES)
TRACK = np.dtype(
    [
        ("t", "<i8"),
        *((name, "<f4", 3) for name in (*QUANTITIES, *DEVIATIONS)),
        ("track_id", "<i4"),
        ("contact", "u1"),
        ("origin", "u1"),
        ("doubt", "<f4"),
    ]
)
"""In time order, and in m, m/s and rad/s. `contact` is what happened since the row before."""


def make_track(
    t: ArrayLike,
    states: ArrayLike,
    deviations: ArrayLike = 0.0,
    track_id: ArrayLike = 0,
    contact: ArrayLike = Contact.NONE,
    origin: Origin = Origin.DETECTED,
    doubt: ArrayLike = 0.0,
) -> Rows:
    """From (n, 9) positions, velocities and spins, and their standard deviations."""
    states = np.reshape(states, (-1, 9))
    columns = np.hsplit(np.hstack([states, np.broadcast_to(deviations, states.shape)]), 6)
    return make_rows(TRACK, t, *columns, track_id, contact, origin, doubt)


def states_of(track: Rows, fields: tuple[str, ...] = QUANTITIES) -> Floats:
    return np.hstack([track[name] for name in fields]).astype(float)


def states_at(track: Rows, t: ArrayLike, fields: tuple[str, ...] = QUANTITIES) -> Floats:
    """(n, 9) states on the straight line between two rows of one track, and NaN elsewhere."""
    t, times = np.atleast_1d(t), track["t"]
    if not len(track):
        return np.full((len(t), 3 * len(fields)), np.nan)
    before, after = times.searchsorted(t, "right") - 1, times.searchsorted(t)
    first, second = track[before], track[after % len(track)]
    is_inside = (before >= 0) & (after < len(track)) & (first["track_id"] == second["track_id"])
    share = ((t - first["t"]) / np.maximum(second["t"] - first["t"], 1))[:, None]
    states = states_of(first, fields) * (1 - share) + states_of(second, fields) * share
    return np.where(is_inside[:, None], states, np.nan)
