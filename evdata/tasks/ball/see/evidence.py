"""Whether a ring is the ball.

A ball fires every pixel that its outline sweeps, one way in front and the other way behind. Nothing
is attached to it, and for its size it is fast. Once it has been seen, a ring of another size must
be nearly as good and as fast to take its place.
"""

from typing import Any

import numpy as np

from evdata.core.jit import kernel
from evdata.tasks.ball.see.hough import LARGEST_PX, SECTORS, SMALLEST_PX
from evdata.tasks.ball.see.ring import RADIUS, SKEW, STRETCH, Ring, X, Y

SEEN = np.dtype(
    [
        *((name, "i8") for name in ("t", "number")),
        *((name, "f8") for name in ("x", "y", "radius", "speed", "pace", "quality")),
    ]
)
"""The last detection, with the pace and quality that the ball has had lately."""
Seen = Any

LEAST_PACE, _SURE_PACE = 0.025, 0.06
"""In radii a ms: for a table tennis ball, 0.5 and 1.2 m/s across the view."""
_NEW_QUALITY, _KNOWN_QUALITY, _KEPT_QUALITY, _FUTILE_QUALITY = 0.45, 0.3, 0.25, 0.2
_PACE_RECALL_US, _QUALITY_RECALL_US = 500_000, 2_000_000
_LEAST_DRAIN_PX_MS = 0.7
_LEAST_DENSITY = 0.12


@kernel
def weigh(ring: Ring, seen: Seen, now: int, ms: float) -> bool:
    """Add one tick's evidence. Return whether the ring is still worth following."""
    _measure(ring, ring.speed * ms)
    radius, step, quality = ring.state[RADIUS], ring.speed * ms, ring.quality
    patience_px = (40 if quality < ring.usual else 5) if ring.is_confirmed else 0
    ring.usual += (quality - ring.usual) * min(step / patience_px, 1)

    standard = seen.quality * np.exp((seen.t - now) / _QUALITY_RECALL_US)
    is_alike = 0.85 * seen.radius < radius < 1.18 * seen.radius
    margin = quality - _needed(ring, seen, now, standard, is_alike)
    # A small ring has few events and can look good by chance. A slow one may be a head or a blade.
    enough = 1.2 + 6 / radius + (0 if is_alike else 4 * standard + 1.5 * radius * _slowness(ring))
    step = step * min(2 * ring.density, 1) if margin > 0 else max(step, _LEAST_DRAIN_PX_MS * ms)
    ring.evidence = min(max(ring.evidence + step * margin, 0), enough + 2)
    ring.is_confirmed = ring.evidence > (0 if ring.is_confirmed else enough)

    is_lost = is_judged(ring) and (ring.coverage < 0.25 or ring.pace < 0.3 * LEAST_PACE)
    is_futile = ring.moved > 6 and not ring.is_confirmed and quality < _FUTILE_QUALITY
    return not (is_lost or is_futile) and SMALLEST_PX < radius < LARGEST_PX


@kernel
def _measure(ring: Ring, step: float) -> None:
    hits = met = swept = alike = 0.0
    for i in range(SECTORS):
        hits, swept = hits + ring.hits[i], swept + ring.swept[i]
    density = min(hits / (swept + 1), 1)
    for i in range(SECTORS):
        met += min(ring.hits[i], 1.3 * ring.swept[i])
        alike += min(ring.hits[i], 1.3 * density * ring.swept[i])
    # A faint ball, or a camera that drops events, gives fewer of them, but still all around.
    evenness = (alike / (hits + 1)) ** 2 * min(density / _LEAST_DENSITY, 1)
    ring.coverage = min(max(met / (swept + 1), evenness), 1)
    ring.density += (density - ring.density) * min(step / min(ring.moved + 3, 50), 1)
    ring.purity = hits / (hits + 2 * ring.outside + 0.2 * ring.inside + 1)
    ring.contrast = abs(ring.polarity) / (hits + 1)
    ring.oval = np.sqrt(ring.state[STRETCH] ** 2 + ring.state[SKEW] ** 2) / ring.state[RADIUS]
    roundness = min(max(2 - ring.oval / 0.12, 0), 1)
    ring.quality = ring.coverage * ring.purity * min(0.55 + 0.75 * ring.contrast, 1) * roundness


@kernel
def _needed(ring: Ring, seen: Seen, now: int, standard: float, is_alike: bool) -> float:
    """The quality above which a ring gains evidence. None reaches more than 1."""
    recalled = seen.pace * np.exp((seen.t - now) / _PACE_RECALL_US)
    if ring.is_confirmed and ring.number == seen.number:
        needed = _KEPT_QUALITY if ring.pace > 0.6 * LEAST_PACE else 2.0
    elif ring.pace < max(LEAST_PACE, (0.2 if is_alike else 0.6) * recalled):
        needed = 1.3
    elif is_alike and 2 * ring.pace > recalled > LEAST_PACE:
        needed = max(_KNOWN_QUALITY, standard - 0.35)
    else:
        needed = max(_NEW_QUALITY, 0.75 * standard)
    return needed + 0.7 * _slowness(ring) - ring.belief * (0.15 if ring.belief > 0 else 0.6)


@kernel
def _slowness(ring: Ring) -> float:
    return max(1 - ring.pace / _SURE_PACE, 0)


@kernel
def is_judged(ring: Ring) -> bool:
    """Whether it has lived for long enough for its measures to mean something."""
    return bool(ring.moved > 3 or ring.age > 6)


@kernel
def merit(ring: Ring) -> float:
    return ring.quality**2 * ring.pace


@kernel
def is_sound(ring: Ring) -> bool:
    """Whether the latest events still fit. At a racket they stop doing so within a pixel or two."""
    is_usual = ring.quality > 0.4 * ring.usual and ring.fresh > 0.7 * min(ring.usual, 0.9)
    return bool(is_usual and ring.pace > 0.7 * LEAST_PACE)


@kernel
def remember(seen: Seen, ring: Ring, now: int) -> None:
    seen.t, seen.number, seen.speed = now, ring.number, ring.speed
    seen.x, seen.y, seen.radius = ring.state[X], ring.state[Y], ring.state[RADIUS]
    seen.pace += (ring.pace - seen.pace) * (0.02 if ring.pace > seen.pace else 0.001)
    seen.quality += 0.005 * (ring.usual - seen.quality)
