"""Fits time and image alignment together.

Besides the warp that all patches share, each has a small shift of its own, for parallax. How large
those shifts are along each direction is learnt from the patches, so the time comes from motion
across the baseline, where parallax cannot imitate it.
"""

import numpy as np
from scipy.linalg import block_diag

from evdata.core.camera import Floats
from evdata.core.clock import Clock
from evdata.sync.alignment import Warp, warp_prior
from evdata.sync.films import Film
from evdata.sync.patches import Patches
from evdata.sync.tables import MIDDLE, Tables

OFFSET, DRIFT, READOUT, TIME_TERMS = range(4)
"""Microseconds: for all, from the first pair to the last, and from the top row to the bottom."""

_HELD = 1e-3
_LEAST_SCATTER = 0.05
_TAIL = 4
_GROUPS = 10


class Fit:
    def __init__(self, tables: Tables, film: Film, warp: Warp) -> None:
        self.tables, self._period_us = tables, film.period_us
        self.values = np.r_[np.zeros(TIME_TERMS), warp]
        mixes, expected, spread = warp_prior(film.view, warp)
        self._mixes = block_diag(np.eye(TIME_TERMS), mixes)
        self._expected = np.r_[np.zeros(TIME_TERMS), expected]
        self._spread = np.r_[1e3 * film.period_us, _HELD, _HELD, spread]
        times = film.times[tables.pairs]
        self.middle_us, self.length_us = int(times[0] + times[-1]) // 2, int(np.ptp(times)) + 1
        self._progress = (times - self.middle_us) / self.length_us
        self._patches = Patches(tables, film, warp)
        self._shifts = np.zeros((len(self._patches.pair), 2))
        self._scatter = np.eye(2) * (_HELD if film.view.shares_lens else tables.sigma**2 / 4)
        self._patches.place(warp, self._shifts)

    @property
    def warp(self) -> Warp:
        return self.values[TIME_TERMS:]

    def expect(self, term: int, value: float, spread: float = _HELD) -> None:
        """Set a term's prior. Drift and readout are held at zero until then."""
        self._expected[term], self._spread[term] = value, spread

    @property
    def clock(self) -> Clock:
        start = self.tables.clock
        ppm = self.values[DRIFT] / self.length_us * 1e6
        return start.shifted(
            self.values[OFFSET] + ppm * (start.anchor_us - self.middle_us) / 1e6, ppm
        )

    def correlations(self, shift_us: float = 0) -> tuple[Floats, Floats]:
        return self._patches.correlations(self._point_shifts() + shift_us)

    def zncc(self, shift_us: float = 0) -> float:
        each, weights = self.correlations(shift_us)
        return float(each @ weights / weights.sum())

    def rigid_zncc(self, shift_us: float = 0) -> float:
        """Without the patches' own shifts, which flatter a wrong offset."""
        self._patches.place(self.warp, 0 * self._shifts)
        zncc = self.zncc(shift_us)
        self._patches.place(self.warp, self._shifts)
        return zncc

    def has_strayed(self, share: float) -> bool:
        """Whether the fit has moved past a share of the shifts that were tabulated."""
        moved = abs(self.values[OFFSET]) + abs(self.values[DRIFT]) / 2
        return bool(moved > share * MIDDLE * self.tables.step_us)

    def scan(self) -> None:
        """Start from the tabulated shift that fits best."""
        shifts = self.tables.step_us * np.arange(2 - MIDDLE, MIDDLE - 1)
        self.values[OFFSET] += max(shifts, key=self.zncc)

    def solve(self, rounds: int) -> None:
        """Gauss-Newton, until nothing moves or the tables end."""
        for _ in range(rounds):
            step = np.abs(self._step())
            if self.has_strayed(1):
                break
            if (
                step[OFFSET] + step[DRIFT] / 2 < self.tables.step_us / 200
                and step[TIME_TERMS:].max() < 0.05
            ):
                break

    def covariance(self) -> Floats:
        """A jackknife over runs of pairs, as neighbours err alike, and what priors leave open."""
        prior, pair = self._prior()[0], self._patches.pair
        count = min(_GROUPS, pair[-1] + 1)
        starts = np.searchsorted(pair, np.arange(count) * (pair[-1] + 1) // count)
        hessians, pulls = (np.add.reduceat(each, starts) for each in (self._hessians, self._pulls))
        total = hessians.sum(axis=0) + prior
        moves = np.linalg.solve(total - hessians, (pulls - pulls.mean(axis=0))[..., None])[..., 0]
        inverse = np.linalg.inv(total)
        return np.cov(moves.T, ddof=0) * (count - 1) + inverse @ prior @ inverse

    def slowness(self) -> float:
        """The most that one cell of error, common to all patches, could move the offset."""
        total = self._hessians.sum(axis=0)
        weight = total[TIME_TERMS : TIME_TERMS + 2, TIME_TERMS : TIME_TERMS + 2].trace() / 2
        inverse = np.linalg.inv(total + self._prior()[0])[OFFSET]
        return float(np.sqrt(weight * inverse @ total @ inverse))

    def _step(self) -> Floats:
        patches, evidence = self._patches, self._patches.evidence(self._point_shifts())
        timing = np.zeros((len(evidence.row), len(self.values)))
        timing[:, OFFSET], timing[:, READOUT] = 1, evidence.row
        timing[:, DRIFT] = self._progress[patches.pair]
        moves = evidence.velocity[..., None] * timing[:, None]
        moves[..., TIME_TERMS:] = patches.moves

        # Heavy tails let a patch that fits badly take a large shift without pulling the others.
        precision = np.linalg.inv(self._scatter)
        trust = (_TAIL + 2) / (_TAIL + np.vecdot(self._shifts @ precision, self._shifts))
        stiffness = trust[:, None, None] * precision
        own = np.linalg.inv(evidence.precision + stiffness)
        wanted = evidence.pull[..., None] + evidence.precision @ self._shifts[..., None]
        # What no shift can imitate counts little: layers at two distances fake it.
        damping = 1 / (1 + evidence.time_noise * self._period_us**2)
        timed = damping[:, None] * timing
        # Pairs of one run share their errors, so a run counts as one pair against the priors.
        share = min(_GROUPS / len(self._progress), 1)
        self._hessians = share * (
            moves.mT @ (stiffness @ own @ evidence.precision) @ moves
            + evidence.time_precision[:, None, None] * timed[..., None] * timing[:, None]
        )
        pulls = (moves.mT @ (stiffness @ own @ wanted))[..., 0]
        pulls = share * (pulls + evidence.time_pull[:, None] * timed)

        prior, prior_pull = self._prior()
        step = np.linalg.solve(self._hessians.sum(axis=0) + prior, pulls.sum(axis=0) + prior_pull)
        step /= max((abs(step[OFFSET]) + abs(step[DRIFT]) / 2) / (3 * self.tables.step_us), 1)
        self.values, self._pulls = self.values + step, pulls - self._hessians @ step
        self._shifts = (own @ (wanted - evidence.precision @ (moves @ step)[..., None]))[..., 0]
        self._learn_scatter(own, trust, 1 - (own @ stiffness).trace(axis1=1, axis2=2) / 2)
        patches.place(self.warp, self._shifts)
        return step

    def _prior(self) -> tuple[Floats, Floats]:
        """Its precision and its pull. The warp's gives way to evidence, as of stretched video."""
        surprise = self._expected - self._mixes @ self.values
        variance = self._spread**2
        variance[TIME_TERMS:] = (2 * variance + surprise**2)[TIME_TERMS:] / 3
        weighted = self._mixes.T / variance
        return weighted @ self._mixes, weighted @ surprise

    def _learn_scatter(self, doubt: Floats, trust: Floats, say: Floats) -> None:
        """Each patch has a say by how well its own pixels fix its shift."""
        moments = trust[:, None, None] * (self._shifts[..., None] * self._shifts[:, None] + doubt)
        learnt = np.average(moments, axis=0, weights=say**2 + 1e-12)
        self._scatter = learnt + _LEAST_SCATTER**2 / 4 * np.eye(2)

    def _point_shifts(self) -> Floats:
        offset, drift, readout = self.values[:TIME_TERMS]
        return offset + drift * self._progress[:, None] + readout * self._patches.rows
