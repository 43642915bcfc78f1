"""Per-pixel ZNCC of each pair of frames, reduced to what each patch of the image says of it."""

from typing import NamedTuple

import numpy as np

from evdata.core.camera import Floats
from evdata.sync.alignment import Warp, basis, magnification
from evdata.sync.films import Film
from evdata.sync.pictures import Picture, blur, sample
from evdata.sync.tables import Tables

_TILES = 5, 4
_STENCIL = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]], np.float32)[:, None] / 2
_CELLS_PER_SAMPLE = 15
_LEAST_MISFIT = 0.02


class Evidence(NamedTuple):
    """By patch. Each precision times its wanted move is its pull."""

    precision: Floats
    """(patches, 2, 2): how sharply a shift of the film is fixed."""
    pull: Floats
    velocity: Floats
    """(patches, 2): the shift that does what a microsecond of the clock does."""
    time_precision: Floats
    """Of what the clock does that no shift can, as when a light blinks."""
    time_pull: Floats
    time_noise: Floats
    row: Floats


class Patches:
    """A patch is the points of one pair that fall in one tile of the image."""

    def __init__(self, tables: Tables, film: Film, warp: Warp) -> None:
        view, shape = film.view, film.view.grid.shape
        column, row = np.moveaxis((tables.points * _TILES // shape[::-1]).astype(int), -1, 0)
        pair = np.arange(len(row))[:, None]
        _, first, index = np.unique(
            (pair * _TILES[1] + row) * _TILES[0] + column, return_index=True, return_inverse=True
        )
        self._tables, self._index = tables, index.reshape(row.shape)
        self.pair = first // row.shape[1]
        centres = np.stack([self._sum(tables.points[..., axis]) for axis in (0, 1)], -1)
        centres /= self._sum(np.ones(row.shape))[:, None]
        self.moves = np.moveaxis(basis(centres, shape), 2, 0)
        """(patches, 2, terms): how each warp parameter moves each patch."""
        self._point_moves = np.moveaxis(basis(tables.points, shape), 1, -1).copy()
        sigma = tables.sigma * magnification(warp, shape)
        self._pictures = [blur(film.change(pair), sigma) for pair in tables.pairs]
        self._seen, self._film_rows = blur(np.pad(view.seen[1:-1, 1:-1], 1), sigma), view.rows

    def place(self, warp: Warp, shifts: Floats) -> None:
        """Sample the film where a warp and each patch's own shift put the points."""
        points = self._tables.points + np.moveaxis(self._point_moves @ warp.astype("f4"), 0, -1)
        points += shifts.astype("f4")[self._index]
        self._inside = (sample(self._seen, points) > 0.95).astype(np.float32)
        self.rows = sample(self._film_rows, points)
        around = zip(self._pictures, points, strict=True)
        middle, left, right, up, down = np.stack([sample(p, at + _STENCIL) for p, at in around], 1)
        self._film, norms = self._unit(middle)
        self._gradient = self._across(np.array([right - left, down - up]) / norms, self._film)

    def correlations(self, shifts_us: Floats) -> tuple[Floats, Floats]:
        """Each pair's ZNCC, and how much the timeline changed in it."""
        seen, norms = self._unit(self._tables.at(shifts_us)[0])
        return np.vecdot(seen, self._film), norms[:, 0].astype(float)

    def evidence(self, shifts_us: Floats) -> Evidence:
        seen, slope, bend = self._tables.at(shifts_us)
        (seen, norms), (along_x, along_y) = self._unit(seen), self._gradient
        slope, zncc = self._across(slope / norms, seen), _dot(seen, self._film)
        misfit = seen - self._film
        crossed = self._sum(along_x * along_y)
        normal = np.array([[self._sum(along_x**2), crossed], [crossed, self._sum(along_y**2)]]).T
        pull, imitated = (
            np.stack([self._sum(along_x * each), self._sum(along_y * each)], -1)
            for each in (misfit, slope)
        )
        ridge = (1e-3 * normal.trace(axis1=1, axis2=2) + 1e-12)[:, None, None] * np.eye(2)
        velocity = -np.linalg.solve(normal + ridge, imitated[..., None])[..., 0]
        # The slope's own square would count its noise as evidence. The true curvature does not.
        curvature = self._sum(slope**2 - bend / norms * (self._film / zncc.clip(0.1) - seen))

        # A patch counts by the independent samples in it, over their misfit.
        count, energy = self._sum(self._inside), self._sum(seen**2 + self._film**2) / 2
        noise = self._sum(misfit**2) + _LEAST_MISFIT * (energy + count / seen.shape[1]) + 1e-12
        samples = count * self._tables.areas[self.pair] / seen.shape[1] / _CELLS_PER_SAMPLE
        weight = samples / noise * (self._sum(seen * self._film) / (energy + 1e-12)).clip(0) ** 2
        return Evidence(
            weight[:, None, None] * normal,
            weight[:, None] * pull,
            velocity,
            weight * (curvature + np.vecdot(velocity, imitated)).clip(0),
            weight * (-self._sum(slope * misfit) - np.vecdot(velocity, pull)),
            weight * (self._sum(slope**2) + np.vecdot(velocity, imitated)),
            self._sum(self.rows * self._inside) / count.clip(1),
        )

    def _sum(self, values: Picture | Floats) -> Floats:
        return np.bincount(self._index.ravel(), values.ravel()).astype(float, copy=False)

    def _centred(self, values: Picture) -> Picture:
        """About each pair's mean, where both cameras see."""
        inside = self._inside
        return (values - _dot(values, inside) / _dot(inside, inside).clip(1)) * inside

    def _unit(self, values: Picture) -> tuple[Picture, Picture]:
        values = self._centred(values)
        norms: Picture = np.sqrt(_dot(values, values)) + np.float32(1e-3)
        return values / norms, norms

    def _across(self, values: Picture, unit: Picture) -> Picture:
        """The part of a derivative that centring and normalising leave."""
        values = self._centred(values)
        return values - _dot(values, unit) * unit


def _dot(a: Picture, b: Picture) -> Picture:
    return np.vecdot(a, b)[..., None]
