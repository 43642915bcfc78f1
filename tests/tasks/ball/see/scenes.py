"""Events of moving shapes from an ideal sensor, written without evdata's simulator."""

import numpy as np

from evdata import Events

SIZE = 480, 200
THRESHOLD = 0.2


def shape_events(centres, step_us, outside, reach, light, ground=0.3):
    """`outside(dx, dy)` is the distance from the shape. Each crossing of a level is an event."""
    offsets, found = np.arange(-reach, reach + 1), []
    reference = np.full(SIZE[::-1], np.log(ground))
    last = reference.copy()
    for number, (x, y) in enumerate(centres):
        xs, ys = np.meshgrid(round(x) + offsets, round(y) + offsets)
        is_inside = (xs >= 0) & (xs < SIZE[0]) & (ys >= 0) & (ys < SIZE[1])
        xs, ys = xs[is_inside], ys[is_inside]
        now = np.log(ground + (light - ground) * (0.5 - outside(xs - x, ys - y)).clip(0, 1))
        before, level = last[ys, xs], reference[ys, xs] if number else now.copy()
        while len(i := np.flatnonzero(abs(now - level) > THRESHOLD - 1e-9)):
            level[i] += THRESHOLD * (sign := np.sign(now[i] - level[i]))
            share = ((level[i] - before[i]) / (now[i] - before[i])).clip(0, 1)
            found.append(np.c_[(number - 1 + share) * step_us, xs[i], ys[i], sign > 0])
        last[ys, xs], reference[ys, xs] = now, level
    return np.concatenate(found)


class Flight:
    """Across the image with one bounce, at `speed` px/ms."""

    def __init__(self, radius, speed, light=0.8, length=400):
        self.radius, self.speed, self.light = radius, speed, light
        self.duration_us = round(1000 * length / speed)

    def at(self, t):
        along = self.speed * np.asarray(t) / 1000
        return np.c_[40 + along, 150 - 0.3 * abs(along - 230)]

    def rows(self):
        step_us = 500 / self.speed
        centres = self.at(np.arange(0, self.duration_us, step_us))
        reach = round(self.radius) + 3
        return shape_events(
            centres, step_us, lambda x, y: np.hypot(x, y) - self.radius, reach, self.light
        )

    def errors(self, found):
        return np.hypot(*(np.c_[found["x"], found["y"]] - self.at(found["t"])).T)


def distractors(duration_us):
    """A swinging bar, an oval and a slow disc."""
    t = np.arange(0, duration_us, 400.0)
    wave, level = np.sin(t / 30_000), 0 * t
    shapes = (
        (np.c_[300 + 45 * wave, 60 + level], lambda x, y: np.maximum(abs(x) - 6, abs(y) - 30), 34),
        (np.c_[90 + 40 * wave, 160 + level], lambda x, y: 9 * (np.hypot(x / 20, y / 9) - 1), 25),
        (np.c_[200 + 5 * wave, 40 + level], lambda x, y: np.hypot(x, y) - 12, 15),
    )
    return np.concatenate([shape_events(at, 400, form, reach, 0.1) for at, form, reach in shapes])


def as_events(*parts, start=0, noise_hz=2, kept=1.0, jitter_us=0):
    random, rows = np.random.default_rng(0), np.concatenate(parts)
    rows = rows[random.random(len(rows)) < kept]
    duration_us = rows[:, 0].max()
    count = round(noise_hz * np.prod(SIZE) * duration_us / 1e6)
    rows = np.r_[rows, random.uniform(0, (duration_us, *SIZE, 2), (count, 4))]
    rows[:, 0] += random.normal(0, jitter_us, len(rows))
    t, x, y, p = rows.astype(np.int64).T
    return Events(t + start, x, y, p, SIZE).in_time_order()
