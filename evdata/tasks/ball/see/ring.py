"""A moving circle, fitted to the events themselves by a Kalman filter.

An event says that the outline is at its pixel at its time. Lengths are in pixels, and times in ms.
What the filter remembers fades with the distance moved, so that it works alike at every speed.
"""

from typing import Any

import numpy as np

from evdata.core.jit import kernel
from evdata.tasks.ball.see.hough import SECTORS, sector

X, Y, VX, VY, RADIUS, STRETCH, SKEW, GAP = range(STATES := 8)
"""Off the lens's axis a ball is an ellipse, by `STRETCH` and `SKEW`. A pixel's first event comes
as an edge arrives, and its later ones `GAP` further behind."""
PATTERN = KINDS, BANDS, _ = 3, 10, SECTORS
"""Darker first, brighter first and later events; from the centre outward; around from ahead."""

RING = np.dtype(
    [
        ("state", "f8", STATES),
        ("covariance", "f8", (STATES, STATES)),
        ("gain", "f8", STATES),
        ("scatter", "f8", 2),  # the variance of later and of first events about the outline
        ("course", "f8", 2),  # the velocity, smoothed
        *((name, "f8") for name in ("speed", "pace", "moved", "age")),  # pace is in radii a ms
        ("fitted", "i8"),  # events in this tick
        # First events: on the outline by their angle to the motion, and how many there should be.
        ("hits", "f8", SECTORS),
        ("swept", "f8", SECTORS),
        *((name, "f8") for name in ("inside", "outside", "polarity")),
        ("density", "f8"),  # the share of those that usually come
        ("fresh", "f8"),  # the share of the very latest that were on the outline
        # What `evidence` makes of them.
        *((name, "f8") for name in ("coverage", "purity", "contrast", "oval")),
        *((name, "f8") for name in ("quality", "usual", "evidence")),
        ("number", "i8"),
        ("is_confirmed", "?"),
        # What a network is shown, and what it answers: from -1 to 1, and ahead, aside and radius.
        ("pattern", "f4", PATTERN),
        ("unit", "f8"),  # what one event adds to the pattern
        ("belief", "f8"),
        ("correction", "f8", 3),
    ],
    align=True,
)
Ring = Any
"""One record of `RING`."""

_MEMORY_PX, _COURSE_MS = 4.0, 3.0
_AGILITY = 0.04
"""How much of itself the velocity may change in one pixel. It is enough for a bounce."""
_LEAD_PX, _LEAD_SHARE, _WIDEST_EDGE_PX = 0.07, 0.45, 0.9
"""An edge's middle is about halfway from first to later events. A wider gap is a pixel's lag."""
_GATE = 3.0
_LATER_SCATTER = 0.55
"""Later events that scatter more than this are a slow pixel's tail, and count for little."""
_MOST_FITTED = 16
_LARGEST_UNIT = 1e6
_BAND_EDGES_PX = -2.0, -1.0, -0.4, 0.0, 0.4, 1.0, 2.0
_ANGLES = (np.arange(SECTORS) + 0.5) * 2 * np.pi / SECTORS
_COSINES, _SINES = np.cos(_ANGLES), np.sin(_ANGLES)
_WIDTHS = abs(_COSINES) * 2 * np.pi / SECTORS
"""Of each sector, across the motion and in radii."""


@kernel
def start(ring: Ring, x: float, y: float, radius: float, speed: float) -> None:
    """On a record of zeros. The speed is rough, and its direction unknown."""
    ring.state[X], ring.state[Y], ring.state[RADIUS], ring.state[GAP] = x, y, radius, 0.5
    place, shape = 0.7 + 0.03 * radius, 0.03 * radius
    for i, spread in enumerate((place, place, 1.5 * speed, 1.5 * speed, 0.5, shape, shape, 0.3)):
        ring.covariance[i, i] = spread**2
    ring.scatter[0] = ring.scatter[1] = 0.3
    ring.speed, ring.unit, ring.density = speed, 1, 1


@kernel
def reach(ring: Ring) -> float:
    """How far from the centre events are looked at."""
    return 1.6 * ring.state[RADIUS] + 4


@kernel
def advance(ring: Ring, ms: float, width: int, height: int) -> None:
    state, covariance, course = ring.state, ring.covariance, ring.course
    ring.age, ring.fitted = ring.age + ms, 0
    for place, velocity in ((X, VX), (Y, VY)):
        state[place] += ms * state[velocity]
        course[place] += (
            ms / min((ring.age + ms) / 2, _COURSE_MS) * (state[velocity] - course[place])
        )
        for i in range(STATES):
            covariance[place, i] += ms * covariance[velocity, i]
        for i in range(STATES):
            covariance[i, place] += ms * covariance[i, velocity]
    ring.speed = np.sqrt(state[VX] ** 2 + state[VY] ** 2) + 1e-9
    step, radius = ring.speed * ms, state[RADIUS]
    ring.moved, ring.pace = ring.moved + step, np.sqrt(course[X] ** 2 + course[Y] ** 2) / radius
    swerve, warp = _AGILITY**2 * (ring.speed + 0.03 * radius) ** 3 * ms, 2e-7 * radius**2 * step
    for i, growth in enumerate((0.0, 0.0, swerve, swerve, 1e-4 * step, warp, warp, 1e-5 * step)):
        covariance[i, i] += growth
    _sweep(ring, step, width, height)


@kernel
def _sweep(ring: Ring, step: float, width: int, height: int) -> None:
    """Forget a little, and expect an event from each pixel that the outline has crossed."""
    state, kept = ring.state, np.exp(-step * min(ring.density + 0.15, 1) / _MEMORY_PX)
    ahead_x, ahead_y = (
        state[RADIUS] * state[VX] / ring.speed,
        state[RADIUS] * state[VY] / ring.speed,
    )
    for i in range(SECTORS):
        x = state[X] + _COSINES[i] * ahead_x - _SINES[i] * ahead_y
        y = state[Y] + _COSINES[i] * ahead_y + _SINES[i] * ahead_x
        is_in_view = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        ring.swept[i] = kept * ring.swept[i] + step * state[RADIUS] * _WIDTHS[i] * is_in_view
        ring.hits[i] *= kept
    ring.inside, ring.outside = kept * ring.inside, kept * ring.outside
    ring.polarity *= kept
    # New events count for more, which is quicker than making all the old ones count for less.
    ring.unit /= kept
    if ring.unit > _LARGEST_UNIT:
        for kind in range(KINDS):
            for band in range(BANDS):
                for i in range(SECTORS):
                    faded = ring.pattern[kind, band, i] / ring.unit
                    ring.pattern[kind, band, i] = faded if faded > 1e-6 else 0
        ring.unit = 1


@kernel
def observe(ring: Ring, x: float, y: float, ms: float, brighter: int, is_first: int) -> None:
    """Take an event from `ms` after the ring's own time."""
    state = ring.state
    dx, dy = x - state[X] - ms * state[VX], y - state[Y] - ms * state[VY]
    distance, radius = np.sqrt(dx * dx + dy * dy) + 1e-9, state[RADIUS]
    if distance > reach(ring):
        return
    nx, ny = dx / distance, dy / distance
    ahead = (nx * state[VX] + ny * state[VY]) / ring.speed
    angle = sector(ahead, (ny * state[VX] - nx * state[VY]) / ring.speed)
    side = min(max(3 * ahead, -1.0), 1.0) * min(ring.moved, 1.0)
    lead = _LEAD_PX + _LEAD_SHARE * min(state[GAP], _WIDEST_EDGE_PX) + (is_first - 1) * state[GAP]
    lag = side * (_LEAD_SHARE * (state[GAP] < _WIDEST_EDGE_PX) + is_first - 1)
    slopes = nx, ny, ms * nx, ms * ny, 1.0, nx * nx - ny * ny, 2 * nx * ny, lag
    outline = radius + side * lead + slopes[STRETCH] * state[STRETCH] + slopes[SKEW] * state[SKEW]
    residual = distance - outline

    band = (residual > -0.5 * radius - 1) + (residual > 0.3 * radius + 3)
    for edge in _BAND_EDGES_PX:
        band += residual > edge
    ring.pattern[brighter if is_first else KINDS - 1, band, angle] += ring.unit

    is_on = abs(residual) < 2.5 + 0.15 * radius
    if is_on and ring.fitted < _MOST_FITTED * (1 + is_first):
        is_on = _correct(ring, slopes, residual, is_first)
    elif is_on:
        is_on = residual**2 < _GATE**2 * ring.scatter[is_first]
    if is_first:
        # A ball's own markings fire inside it, so those events count less against it.
        ring.fresh += (is_on - ring.fresh) * (0.4 if is_on or residual > 0 else 0.12) / radius
        ring.hits[angle] += is_on
        ring.polarity += is_on * (2 * brighter - 1) * (1 if ahead > 0 else -1)
        ring.outside += not is_on and residual > 0
        ring.inside += not is_on and residual < 0


@kernel
def _correct(ring: Ring, slopes: tuple[float, ...], residual: float, is_first: int) -> bool:
    """The Kalman update, unless the event is too far off."""
    covariance, gain, scatter, doubt = ring.covariance, ring.gain, ring.scatter[is_first], 0.0
    for i in range(STATES):
        gain[i] = 0
    for j in range(STATES):
        for i in range(STATES):
            gain[i] += covariance[j, i] * slopes[j]
    for i in range(STATES):
        doubt += gain[i] * slopes[i]
    surprise = residual**2 / (scatter + doubt)
    if surprise >= _GATE**2:
        return False
    # Far events count for less, as under a Student's t distribution.
    spread = scatter * (1 + surprise / 4) * (1 if is_first else 1 + (scatter / _LATER_SCATTER) ** 2)
    share = 1 / (doubt + spread)
    for i in range(STATES):
        weighted = gain[i] * share
        ring.state[i] += weighted * residual
        for j in range(STATES):
            covariance[i, j] -= weighted * gain[j]
    # Jitter in time scatters a fast edge's events further.
    widest = 0.45 + 0.04 * ring.state[RADIUS] + 0.06 * ring.speed
    ring.scatter[is_first] = min(max(scatter * (0.98 + 0.022 * surprise), 0.06), widest**2)
    ring.fitted += 1
    return True
