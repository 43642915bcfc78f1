"""Lens models. Pixels use OpenCV's convention: centres on integers."""

from functools import cached_property
from typing import Literal

import numpy as np
from numpy.polynomial import Polynomial
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, PositiveFloat

from evdata.core.model import Model, Size

Floats = NDArray[np.float64]

_NEWTON_STEPS = 20
_CONVERGED = 1e-9


class Camera(Model):
    """A pinhole camera with equidistant distortion, or OpenCV's k1, k2, p1, p2[, k3[, k4-k6]]."""

    model: Literal["radtan", "equidistant"]
    size: Size
    focal: tuple[PositiveFloat, PositiveFloat]
    centre: tuple[float, float]
    coefficients: tuple[float, ...] = Field((0.0, 0.0, 0.0, 0.0), min_length=4, max_length=8)

    @property
    def matrix(self) -> Floats:
        (fx, fy), (cx, cy) = self.focal, self.centre
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])

    @property
    def distortion(self) -> Floats:
        return np.array(self.coefficients)

    def project(self, points: ArrayLike) -> Floats:
        """Pixels of (..., 3) points in the camera's frame; NaN where the lens does not see."""
        x, y, z = np.moveaxis(np.asarray(points, float), -1, 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.model == "radtan":
                scale = np.where(z > 0, 1 / z, np.nan)
            else:
                off_axis = np.hypot(x, y)
                scale = np.where(off_axis > 0, np.arctan2(off_axis, z) / off_axis, 0)
            ideal = np.stack([x * scale, y * scale], -1)
        ideal[np.linalg.norm(ideal, axis=-1) > self._fold_radius] = np.nan
        return self._distort(ideal) * self.focal + self.centre

    def unproject(self, pixels: ArrayLike) -> Floats:
        """Unit rays through (..., 2) pixels; NaN where no ray lands."""
        ideal = self._undistort((np.asarray(pixels, float) - self.centre) / self.focal)
        if self.model == "radtan":
            rays = np.concatenate([ideal, np.ones_like(ideal[..., :1])], -1)
            return rays / np.linalg.norm(rays, axis=-1, keepdims=True)
        angle = np.linalg.norm(ideal, axis=-1, keepdims=True)
        return np.concatenate([ideal * np.sinc(angle / np.pi), np.cos(angle)], -1)

    @cached_property
    def _radial(self) -> tuple[Polynomial, Polynomial]:
        """The numerator and denominator of the radial gain, in the squared radius."""
        k = self.coefficients
        if self.model == "radtan":
            return Polynomial([1, *k[:2], *k[4:5]]), Polynomial([1, *k[5:]])
        return Polynomial([1, *k]), Polynomial([1])

    @cached_property
    def _fold_radius(self) -> float:
        """Past this radius the polynomial turns back, and would put far points in the image."""
        (above, below), twice_r2 = self._radial, Polynomial([0, 2])
        squares = (
            above * below + twice_r2 * (above.deriv() * below - above * below.deriv())
        ).roots()
        return float(
            np.sqrt(squares.real[np.isreal(squares) & (squares.real > 0)].min(initial=np.inf))
        )

    def _distort(self, ideal: Floats) -> Floats:
        x, y = ideal[..., 0], ideal[..., 1]
        r2 = x * x + y * y
        above, below = self._radial
        distorted = ideal * np.divide(above(r2), below(r2))[..., None]
        if self.model == "radtan":
            p1, p2 = self.coefficients[2:4]
            distorted[..., 0] += 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
            distorted[..., 1] += 2 * p2 * x * y + p1 * (r2 + 2 * y * y)
        return distorted

    def _undistort(self, distorted: Floats) -> Floats:
        ideal, step = distorted.copy(), 1e-7
        with np.errstate(all="ignore"):
            for _ in range(_NEWTON_STEPS):
                here = self._distort(ideal)
                error = here - distorted
                if not (np.abs(error) > _CONVERGED).any():
                    break
                (a, c), (b, d) = (
                    np.moveaxis(self._distort(ideal + nudge) - here, -1, 0) / step
                    for nudge in step * np.eye(2)
                )
                ex, ey = np.moveaxis(error, -1, 0) / (a * d - b * c)
                ideal -= np.stack([d * ex - b * ey, a * ey - c * ex], -1)
            solved = np.abs(error).max(axis=-1) < 1e3 * _CONVERGED
            ideal[~(solved & (np.linalg.norm(ideal, axis=-1) <= self._fold_radius))] = np.nan
        return ideal
