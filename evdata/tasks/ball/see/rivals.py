"""Follows every circle that may be the ball, and reports the best of them in each tick."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from evdata.core.camera import Floats
from evdata.core.jit import kernel
from evdata.core.model import Size
from evdata.core.samples import Rows
from evdata.represent.selection import Keep
from evdata.tasks.ball.see import evidence, hough
from evdata.tasks.ball.see import ring as fit
from evdata.tasks.ball.see.evidence import LEAST_PACE, SEEN, merit
from evdata.tasks.ball.see.ring import RADIUS, RING, VX, VY, Ring, X, Y

TICK_US = 64
LONG_AGO = -(1 << 62)

DETECTION = np.dtype(
    [
        ("t", "<i8"),
        *((name, "<f8") for name in ("x", "y", "radius", "vx", "vy", "sigma")),
        ("track_id", "<i8"),
    ]
)
"""In pixels, with centres on integers, and pixels a second. `sigma` is the centre's deviation."""

NOW, COUNT, STARTED, CONFIRMED, WIDTH, HEIGHT = range(6)
"""The rings are at the time `NOW`, where the open tick ends. `CONFIRMED` has a bit for each."""

_MOST_RINGS = 12
_STRIP_PX = 8
_INCUMBENCY = 1.5


class Rivals(NamedTuple):
    numbers: NDArray[np.int64]
    rings: Rows
    """After the last place comes one that stays blank."""
    seen: Rows
    strips: NDArray[np.uint16]
    """For each strip of columns and of rows, a bit for each ring that reaches it."""

    @classmethod
    def none(cls, size: Size) -> Self:
        seen, strips = np.zeros(1, SEEN), np.zeros((2, max(size) // _STRIP_PX + 1), np.uint16)
        seen["t"], numbers = LONG_AGO, np.array([LONG_AGO, 0, 0, 0, *size], np.int64)
        return cls(numbers, np.zeros(_MOST_RINGS + 1, RING), seen, strips)


@kernel
def follow(
    rivals: Rivals, events: tuple[NDArray[Any], ...], is_first: Keep, until: int, found: Rows
) -> int:
    """Take some events, and end every tick up to `until`. Return how many detections that gave."""
    (numbers, rings, _, strips), (t, x, y, p), i, count = rivals, events, 0, 0
    while True:
        now, confirmed = numbers[NOW], numbers[CONFIRMED]
        while i < len(t) and t[i] < now:
            # Later events only sharpen the fit, so unconfirmed rings do without them.
            near = strips[X, x[i] // _STRIP_PX] & strips[Y, y[i] // _STRIP_PX]
            first, number = 1 if is_first[i] else 0, 0
            takers = np.int64(near) & (confirmed | -first)
            while takers >> number:
                if takers >> number & 1:
                    ms = (t[i] - now) / 1000
                    fit.observe(
                        rings[number], float(x[i]), float(y[i]), ms, 1 if p[i] else 0, first
                    )
                number += 1
            i += 1
        if i == len(t) and until < now:
            return count
        _cull(rivals)
        count += _report(rivals, found[count])
        last = now if numbers[COUNT] else t[i] if i < len(t) else until
        numbers[NOW] = (last // TICK_US + 1) * TICK_US
        for number in range(numbers[COUNT]):
            fit.advance(rings[number], TICK_US / 1000, numbers[WIDTH], numbers[HEIGHT])
        _index(rivals)


@kernel
def adopt(rivals: Rivals, circles: Floats) -> None:
    """Follow the circles that are new, if need be in the place of much poorer rings."""
    numbers, rings, _, _ = rivals
    for circle in circles:
        x, y, radius, speed = (
            circle[hough.X],
            circle[hough.Y],
            circle[hough.RADIUS],
            circle[hough.SPEED],
        )
        is_new = speed > 0.3 * LEAST_PACE * radius
        place, least = numbers[COUNT], 0.5 * circle[hough.SCORE] * speed / radius
        for number in range(numbers[COUNT]):
            other = rings[number]
            is_new &= not _explains(other, x, y, radius)
            is_spare = evidence.is_judged(other) and not other.evidence
            if numbers[COUNT] == _MOST_RINGS and is_spare and merit(other) < least:
                place, least = number, merit(other)
        if is_new and place < _MOST_RINGS:
            rings[place] = rings[_MOST_RINGS]
            fit.start(rings[place], x, y, radius, speed)
            numbers[COUNT], numbers[STARTED] = max(numbers[COUNT], place + 1), numbers[STARTED] + 1
            rings[place].number = numbers[STARTED]
    _index(rivals)


@kernel
def _explains(ring: Ring, x: float, y: float, radius: float) -> bool:
    """Whether a circle is this ring again, or a marking on it."""
    apart = (ring.state[X] - x) ** 2 + (ring.state[Y] - y) ** 2 + (ring.state[RADIUS] - radius) ** 2
    is_part = ring.is_confirmed and ring.fresh > 0.5 and apart < ring.state[RADIUS] ** 2
    return bool(is_part or apart < (1 + 0.15 * radius) ** 2)


@kernel
def _index(rivals: Rivals) -> None:
    numbers, rings, _, strips = rivals
    strips[:], numbers[CONFIRMED] = 0, 0
    for number in range(numbers[COUNT]):
        ring = rings[number]
        for axis in (X, Y):
            middle, reach = ring.state[axis], fit.reach(ring) + 2
            first, last = int(middle - reach) // _STRIP_PX, int(middle + reach) // _STRIP_PX
            for strip in range(max(first, 0), min(last + 1, strips.shape[1])):
                strips[axis, strip] |= 1 << number
        numbers[CONFIRMED] |= ring.is_confirmed << number


@kernel
def _cull(rivals: Rivals) -> None:
    numbers, rings, seen, _ = rivals
    for number in range(numbers[COUNT] - 1, -1, -1):
        if not evidence.weigh(rings[number], seen[0], numbers[NOW], TICK_US / 1000):
            numbers[COUNT] -= 1
            rings[number] = rings[numbers[COUNT]]


@kernel
def _report(rivals: Rivals, detection: Any) -> bool:
    """The best ring, if this tick brought it new events and it is sure of its place."""
    numbers, rings, seen, _ = rivals
    best, highest = -1, 0.0
    for number in range(numbers[COUNT]):
        bonus = _INCUMBENCY if rings[number].number == seen[0].number else 1.0
        if rings[number].is_confirmed and bonus * merit(rings[number]) > highest:
            best, highest = number, bonus * merit(rings[number])
    ring = rings[best]  # the blank one, if there is none
    state, sigma = ring.state, np.sqrt(ring.covariance[X, X] + ring.covariance[Y, Y])
    is_in_view = 0 <= state[X] < numbers[WIDTH] and 0 <= state[Y] < numbers[HEIGHT]
    is_sure = sigma < 0.5 + 0.02 * state[RADIUS] and evidence.is_sound(ring)
    if not (ring.fitted and is_in_view and is_sure):
        return False
    ahead, aside, growth = ring.correction
    detection.x = state[X] + (ahead * state[VX] - aside * state[VY]) / ring.speed
    detection.y = state[Y] + (ahead * state[VY] + aside * state[VX]) / ring.speed
    detection.t, detection.radius, detection.sigma = numbers[NOW], state[RADIUS] + growth, sigma
    detection.vx, detection.vy, detection.track_id = 1000 * state[VX], 1000 * state[VY], ring.number
    evidence.remember(seen[0], ring, numbers[NOW])
    return True
