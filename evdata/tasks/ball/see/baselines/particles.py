"""A particle filter after Glover and Bartolozzi (2017): each particle chooses its own window."""

import numpy as np

from evdata.core.camera import Floats
from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.samples import Rows
from evdata.tasks.ball.see.baselines.base import Baseline, Circle
from evdata.tasks.ball.see.hough import LARGEST_PX, SECTORS, SMALLEST_PX, sector
from evdata.tasks.ball.see.rivals import DETECTION

_PARTICLES = 100
_EVENTS_PER_RADIUS = 10
_LEAST_SCORE, _SHARPNESS = 0.3, 15


class ParticleFilter(Baseline):
    step_us = 250

    def follow(self, t: int, events: Events, circle: Circle, is_new: bool) -> tuple[Rows, bool]:
        if is_new:
            self._random = np.random.default_rng(0)
            self._particles = np.tile(circle, (_PARTICLES, 1))
            self._window, self._step_px, self._unsure = np.empty((0, 2)), 0j, 1.0
        x, y, radius = circle
        points = np.c_[events.x, events.y]
        points = points[(abs(points - (x, y)) < 2 * radius + 6).all(1)]
        if not len(points):
            return np.empty(0, DETECTION), True
        self._window = np.r_[self._window, points][-round(_EVENTS_PER_RADIUS * radius) :]
        spread = 0.4 + 0.3 * abs(self._step_px) + 0.4 * radius * self._unsure
        drift = self._step_px.real, self._step_px.imag, 0
        moves = self._random.normal(drift, (spread, spread, 0.15 + self._unsure), (_PARTICLES, 3))
        particles = self._particles + moves
        particles[:, 2] = particles[:, 2].clip(SMALLEST_PX, LARGEST_PX)
        scores = _scores(particles, self._window)
        weights = np.exp(_SHARPNESS * scores)
        mean = (weights := weights / weights.sum()) @ particles
        self._particles = particles[self._random.choice(_PARTICLES, _PARTICLES, p=weights)]
        self._step_px += 0.3 * (complex(mean[0] - x, mean[1] - y) - self._step_px)
        goes_on, self._unsure = scores.max() > _LEAST_SCORE or self._unsure > 0.1, self._unsure / 2
        return np.array([(t, *mean, 0, 0, spread, 0)], DETECTION), bool(goes_on)


@kernel
def _scores(particles: Floats, points: Floats) -> Floats:
    """The share of each outline that has events, less those within it, at the best window."""
    scores, filled = np.zeros(len(particles)), np.empty(SECTORS)
    for number in range(len(particles)):
        x, y, radius = particles[number]
        filled[:], score = 0, 0.0
        for i in range(len(points) - 1, -1, -1):
            dx, dy = points[i, 0] - x, points[i, 1] - y
            off, angle = np.sqrt(dx * dx + dy * dy) - radius, sector(dx, dy)
            gain = max(min(1.25 - abs(off) / 1.5, 1) - filled[angle], 0)
            filled[angle] += gain
            score += (gain - 0.3 * (off < -2)) / SECTORS
            scores[number] = max(scores[number], score)
    return scores
