"""Levenberg-Marquardt with a Cauchy loss, on normal equations from which the views are eliminated.

The equations are kept apart for each stretch of the take, so that leaving one out costs a small
linear solve. That gives the held-out error and a jackknife for the price of one iteration.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evdata.calibrate.fit.bundle import BOW_TERMS, Bundle, Member
from evdata.core.camera import Floats

_FOLDS = 12
_CAUCHY_SIGMAS = 3.5
_MEDIAN_DISTANCE_SIGMAS = 1.177
_MIN_NOISE_PX = 0.005
_MIN_POINTS_FOR_OWN_NOISE = 8
_LOST_PX = 1e4
_ROUNDS, _ITERATIONS = 5, 30


class Checks(NamedTuple):
    sigmas: Floats
    """Of the shared parameters: the larger of the formal and the jackknife estimates."""
    held_out: list[Floats]
    """Each member's errors, in views that had no say in the shared parameters."""


def adjust(bundle: Bundle, tolerance: float = 1e-4) -> Bundle:
    """Fit, estimating each camera's noise as it goes."""
    for done in range(_ROUNDS):
        errors = [bundle.errors(member) for member in bundle.members]
        if len(bundle.points) < _MIN_POINTS_FOR_OWN_NOISE:
            # A view of few points can fit any one camera exactly, which would then get all the say.
            errors = [np.concatenate(errors)] * len(errors)
        noises = [_noise(each) for each in errors]
        pairs = list(zip(bundle.members, noises, strict=True))
        bundle = replace(bundle, members=tuple(replace(m, noise_px=noise) for m, noise in pairs))
        if done and all(noise > 0.8 * member.noise_px for member, noise in pairs):
            break
        bundle = _descend(bundle, tolerance)
    return bundle


def check(bundle: Bundle) -> Checks:
    equations = _Equations(bundle)
    folds = np.unique(equations.folds)
    held_out = [bundle.errors(member) for member in bundle.members]
    steps = []
    for fold in folds:
        shared, views = equations.step(0, without=fold)
        steps.append(shared)
        refitted = bundle.stepped(shared, views)
        for errors, member in zip(held_out, refitted.members, strict=True):
            rows = equations.folds[member.sightings.views] == fold
            errors[rows] = refitted.errors(replace(member, sightings=member.sightings.only(rows)))
    jackknife = (len(folds) - 1) * np.var(steps, axis=0)
    return Checks(np.sqrt(np.maximum(equations.variances(), jackknife)), held_out)


def _descend(bundle: Bundle, tolerance: float) -> Bundle:
    damping, cost = 1e-6, _cost(bundle)
    for _ in range(_ITERATIONS):
        equations = _Equations(bundle)
        while not (trial_cost := _cost(trial := bundle.stepped(*equations.step(damping)))) < cost:
            if (damping := damping * 30) > 1e3:
                return bundle
        bundle, gain, cost, damping = trial, cost - trial_cost, trial_cost, max(damping / 30, 1e-12)
        if gain < tolerance * cost:
            break
    return bundle


def _noise(errors: Floats) -> float:
    seen = np.minimum(errors[~np.isnan(errors)], _LOST_PX)
    return (
        max(float(np.median(seen)) / _MEDIAN_DISTANCE_SIGMAS, _MIN_NOISE_PX) if seen.size else 1.0
    )


def _cost(bundle: Bundle) -> float:
    slack, pull = bundle.prior()
    total = float(np.sum((pull[slack > 0] / slack[slack > 0]) ** 2))
    for member in bundle.members:
        scaled = np.minimum(bundle.errors(member), _LOST_PX) / (_CAUCHY_SIGMAS * member.noise_px)
        total += _CAUCHY_SIGMAS**2 * np.nansum(np.log1p(scaled**2))
    return total


class _Equations:
    """The gradient rides along as one more column of each block."""

    def __init__(self, bundle: Bundle) -> None:
        count, (slack, pull) = len(bundle.views), bundle.prior()
        self.folds, size = np.arange(count) * min(_FOLDS, count) // count, len(slack) + 1
        self._free = np.flatnonzero(slack)
        self._precision, self._pull = slack[self._free] ** -2.0, pull[self._free]
        self._of_view, self._mixed = np.zeros((count, 6, 6)), np.zeros((count, 6, size))
        self._shared = np.zeros((_FOLDS, size, size))
        for member, own in zip(bundle.members, bundle.columns, strict=True):
            views, products = member.sightings.views, _products(bundle, member)
            columns = np.r_[own, size - 1 - BOW_TERMS : size]
            self._of_view[views] += products[:, :6, :6]
            self._mixed[np.ix_(views, np.arange(6), columns)] += products[:, :6, 6:]
            is_in_fold = self.folds[views] == np.arange(_FOLDS)[:, None]
            by_fold = np.tensordot(is_in_fold, products[:, 6:, 6:], 1)
            self._shared[:, columns[:, None], columns] += by_fold

    def step(self, damping: float, without: int = -1) -> tuple[Floats, Floats]:
        """For the shared parameters and for the views."""
        matrix, gradient, eliminated = self._reduced(damping, without)
        shared = np.zeros(self._mixed.shape[2])
        shared[self._free], shared[-1] = -_inverse(matrix) @ gradient, 1
        return shared[:-1], -eliminated @ shared

    def variances(self) -> Floats:
        variances = np.zeros(self._mixed.shape[2] - 1)
        variances[self._free] = np.abs(np.diag(_inverse(self._reduced(0, -1)[0])))
        return variances

    def _reduced(self, damping: float, without: int) -> tuple[Floats, Floats, Floats]:
        # The floor also holds a wand's spin about its own axis, which no camera sees.
        floor = 1e-10 * np.trace(self._of_view, axis1=1, axis2=2)[:, None, None] + 1e-9
        damped = self._of_view + np.eye(6) * (damping * self._of_view + floor)
        eliminated = np.linalg.solve(damped, self._mixed)
        shared, kept = self._shared[np.arange(_FOLDS) != without].sum(axis=0), self.folds != without
        total = shared - np.tensordot(self._mixed[kept], eliminated[kept], ([0, 1], [0, 1]))
        diagonal = damping * np.diag(shared)[self._free] + self._precision
        matrix = total[np.ix_(self._free, self._free)] + np.diag(diagonal)
        return matrix, total[self._free, -1] + self._precision * self._pull, eliminated


def _products(bundle: Bundle, member: Member) -> Floats:
    """The weighted J'J of each sighting."""
    rows = bundle.linearised(member)
    is_lost = np.isnan(rows.sum(axis=(2, 3)))
    rows[is_lost] = 0
    squared = (rows[..., -1] ** 2).sum(axis=-1)
    rows /= np.sqrt(member.noise_px**2 + squared / _CAUCHY_SIGMAS**2)[..., None, None]
    rows = rows.reshape(len(rows), 2 * rows.shape[1], rows.shape[3])
    return rows.swapaxes(1, 2) @ rows


def _inverse(matrix: Floats) -> Floats:
    """Scaled first, because focal lengths and drifts differ by many orders of magnitude."""
    scale = 1 / np.sqrt(np.abs(np.diag(matrix)) + 1e-12)
    scales = np.outer(scale, scale)
    return np.linalg.inv(matrix * scales + 1e-13 * np.eye(len(matrix))) * scales
