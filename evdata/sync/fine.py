"""Per-pixel ZNCC between frame differences and the events of the same interval."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.core.camera import Floats
from evdata.core.clock import Clock
from evdata.core.samples import Times
from evdata.sync.alignment import Warp, basis
from evdata.sync.lag import unseen_steps
from evdata.sync.views import Picture, Views, blur

_POINTS_PER_PAIR = 1500
_SHIFTS = 17
_FIRST_FIT_STEPS, _LATER_FIT_STEPS = 10, 2
_DAMPING = 1e-3


class Profile(NamedTuple):
    """ZNCC by time shift, with the image alignment refitted at each shift."""

    shifts_us: Times
    sums: Floats
    """(pairs, shifts, 3): sums of events times frames, events squared and frames squared."""
    warps: list[Warp]

    def zncc(self, weights: Floats | None = None) -> Floats:
        """Of all pairs together, or of each row of weights on the pairs."""
        weights = np.ones(len(self.sums)) if weights is None else weights
        product, events, frames = np.moveaxis(np.tensordot(weights, self.sums, 1), -1, 0)
        return product / np.sqrt(np.maximum(events * frames, 1e-18))

    def peak(self, weights: Floats | None = None) -> Floats:
        """The best shift, from a parabola through the top three."""
        zncc = np.atleast_2d(self.zncc(weights))
        top = zncc.argmax(axis=1).clip(1, _SHIFTS - 2)
        left, middle, right = (zncc[np.arange(len(zncc)), top + step] for step in (-1, 0, 1))
        fraction = (right - left) / (2 * np.maximum(2 * middle - left - right, 1e-12))
        return np.interp(top + fraction.clip(-1, 1), np.arange(_SHIFTS), self.shifts_us)

    @property
    def best_warp(self) -> Warp:
        return self.warps[int(self.zncc().argmax())]


def profile(
    views: Views, pairs: NDArray[np.intp], clock: Clock, warp: Warp, reach_us: int, sigma: float
) -> Profile:
    """Try shifts of the clock within a reach, on pictures blurred by `sigma` cells."""
    shifts = np.linspace(-reach_us, reach_us, _SHIFTS).astype(np.int64)
    samples = [_sample_events(views, pair, clock, shifts, sigma) for pair in pairs]
    points, changes = (np.array(column) for column in zip(*samples, strict=True))
    frames = _Frames([blur(views.change(pair), sigma) for pair in pairs], points, views.shape)
    middle = _SHIFTS // 2
    steps = 0 if views.shares_lens else _LATER_FIT_STEPS
    warps = {middle: frames.fit(changes[:, middle], warp, _FIRST_FIT_STEPS if steps else 0)}
    for shift in (*range(middle + 1, _SHIFTS), *range(middle - 1, -1, -1)):
        start = warps[shift - 1 if shift > middle else shift + 1]
        warps[shift] = frames.fit(changes[:, shift], start, steps)
    sums = [frames.sums(changes[:, shift], warps[shift]) for shift in range(_SHIFTS)]
    return Profile(shifts, np.stack(sums, 1), [warps[shift] for shift in range(_SHIFTS)])


def _sample_events(
    views: Views, pair: int, clock: Clock, shifts: Times, sigma: float
) -> tuple[Floats, Floats]:
    """Points where events fall, and the brightness change there between two frames, by shift."""
    first, second = clock.to_recording(views.frames.own_times[pair : pair + 2]).tolist()
    period = views.period_us
    events = views.events.window(first + shifts[0] - 2 * period, second + shifts[-1] + period)
    cells, signs = views.cells(events), 2 * events.p.astype(np.float32) - 1
    unseen_t, unseen_weight = unseen_steps(events, period)
    t, weights = np.r_[events.t, unseen_t], np.r_[signs, signs * unseen_weight]

    # One pass bins every step by the first of the sampled instants that includes it.
    instants, which = np.unique(np.r_[first + shifts, second + shifts], return_inverse=True)
    slot = np.digitize(t, instants)
    used = (slot > 0) & (slot < len(instants)) & (weights != 0)
    order = np.flatnonzero(used)[np.argsort(slot[used].astype(np.uint8), kind="stable")]
    cells, weights = np.r_[cells, cells][order], weights[order]
    edges = np.searchsorted(slot[order], np.arange(1, len(instants) + 1))

    rows, columns = _choose_points(views.picture(cells), sigma, pair)
    steps = [
        blur(views.picture(cells[a:b], weights[a:b]), sigma)[rows, columns]
        for a, b in zip(np.r_[0, edges[:-1]], edges, strict=True)
    ]
    before, after = np.split(np.cumsum(steps, axis=0, dtype=np.float64)[which], 2)
    return np.stack([columns, rows], -1).astype(float), after - before


def _choose_points(counts: Picture, sigma: float, seed: int) -> tuple[NDArray[np.intp], ...]:
    """Spread over where events cluster. Noise and hot pixels have no active neighbours."""
    active = (counts > 0).astype(np.float32)
    clustered = active * (cv2.boxFilter(active, -1, (3, 3), normalize=False) >= 4)
    density = np.sqrt(blur(clustered, sigma).clip(0)).ravel().astype(float) + 1e-6
    chosen = np.random.default_rng(seed).choice(
        density.size, _POINTS_PER_PAIR, p=density / density.sum()
    )
    return np.unravel_index(chosen, counts.shape)


class _Frames:
    """Frame differences, sampled at warped points."""

    def __init__(self, changes: list[Picture], points: Floats, shape: tuple[int, ...]) -> None:
        self._points, self._basis = points, basis(points, shape)
        # The last channel reads 1 inside the frame, and 0 outside.
        self._layers = [np.dstack([c, *np.gradient(c)[::-1], np.ones_like(c)]) for c in changes]

    def fit(self, events: Floats, warp: Warp, steps: int) -> Warp:
        """Gauss-Newton on the difference of the two, brought to equal contrast."""
        for _ in range(steps):
            target, frames, gradient = self._sample(events, warp)
            gain = np.linalg.norm(frames) / (np.linalg.norm(target) + 1e-12)
            residual = (gain * target - frames).ravel()
            jacobian = np.einsum("pnk,pnkj->pnj", gradient, self._basis).reshape(-1, len(warp))
            normal = jacobian.T @ jacobian
            normal += (_DAMPING * normal[:2, :2].trace() + 1e-12) * np.eye(len(warp))
            warp = warp + np.linalg.solve(normal, jacobian.T @ residual)
        return warp

    def sums(self, events: Floats, warp: Warp) -> Floats:
        events, frames, _ = self._sample(events, warp)
        return np.stack([events * frames, events * events, frames * frames], -1).sum(axis=1)

    def _sample(self, events: Floats, warp: Warp) -> tuple[Floats, Floats, Floats]:
        """Events and frames about each pair's mean, and the frames' gradient, where both see."""
        moved = (self._points + self._basis @ warp).astype(np.float32)
        layers = zip(self._layers, moved, strict=True)
        values = np.array(
            [cv2.remap(layer, at[None], None, cv2.INTER_LINEAR)[0] for layer, at in layers]
        )
        inside = values[..., 3] > 0.99
        count = np.maximum(inside.sum(axis=1, keepdims=True), 1)
        events, frames = (
            (v - (v * inside).sum(axis=1, keepdims=True) / count) * inside
            for v in (events, values[..., 0])
        )
        return events, frames, values[..., 1:3] * inside[..., None]
