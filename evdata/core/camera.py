"""Lens models. Pixels use OpenCV's convention: centres on integers."""

from functools import cached_property
from typing import Self

import numpy as np
from numpy.polynomial import Polynomial
from numpy.typing import ArrayLike, NDArray
from pydantic import PositiveFloat, model_validator

from evdata.core.lenses import LENSES, LensModel
from evdata.core.model import Model, Size

Floats = NDArray[np.float64]

_NEWTON_STEPS = 20
_CONVERGED = 1e-9


class Camera(Model):
    """A lens and its sensor. `radtan`, `equidistant` and `fov` are pinholes with distortion."""

    model: LensModel
    size: Size
    focal: tuple[PositiveFloat, PositiveFloat]
    centre: tuple[float, float]
    coefficients: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)
    """radtan and omni: OpenCV's k1, k2, p1, p2[, k3[, k4-k6]]; equidistant: k1-k4; fov: w."""
    projection: tuple[float, ...] = ()
    """omni: xi; ds: xi, alpha; eucm: alpha, beta."""

    @model_validator(mode="after")
    def _check_parameters(self) -> Self:
        lens = LENSES[self.model]
        if len(self.coefficients) not in lens.coefficient_counts:
            counts = " or ".join(map(str, lens.coefficient_counts))
            raise ValueError(
                f"{self.model} takes {counts} distortion coefficients, not {len(self.coefficients)}"
            )
        named = dict(zip(lens.projection, self.projection, strict=True))
        if (
            not 0 <= named.get("alpha", 0) <= 1
            or named.get("beta", 1) <= 0
            or named.get("xi", 0) <= -1
        ):
            raise ValueError("alpha must be from 0 to 1, beta above 0 and xi above -1")
        return self

    @property
    def matrix(self) -> Floats:
        return camera_matrix(*self.focal, *self.centre)

    @property
    def distortion(self) -> Floats:
        return np.array(self.coefficients)

    def project(self, points: ArrayLike) -> Floats:
        """Pixels of (..., 3) points in the camera's frame; NaN where the lens does not see."""
        x, y, z = np.moveaxis(np.asarray(points, float), -1, 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            scale = LENSES[self.model].scale(np.sqrt(x * x + y * y), z, *self._lens_parameters)
            x, y = x * scale, y * scale
        x = np.where(x * x + y * y > self._fold_radius**2, np.nan, x)
        return self._distort(np.stack([x, y], -1)) * self.focal + self.centre

    def unproject(self, pixels: ArrayLike) -> Floats:
        """Unit rays through (..., 2) pixels; NaN where no ray lands."""
        ideal = self._undistort((np.asarray(pixels, float) - self.centre) / self.focal)
        radius = np.linalg.norm(ideal, axis=-1, keepdims=True)
        with np.errstate(divide="ignore", invalid="ignore"):
            angle = LENSES[self.model].angle(radius, *self._lens_parameters)
        sideways = ideal * (np.sin(angle) / np.where(radius > 0, radius, 1))
        return np.concatenate([sideways, np.cos(angle)], -1)

    @property
    def _lens_parameters(self) -> tuple[float, ...]:
        return self.coefficients if self.model == "fov" else self.projection

    @cached_property
    def _radial(self) -> tuple[Polynomial, Polynomial]:
        """The numerator and denominator of the radial gain, in the squared radius."""
        k = self.coefficients
        if self.model in ("radtan", "omni"):
            return Polynomial([1, *k[:2], *k[4:5]]), Polynomial([1, *k[5:]])
        return Polynomial([1, *k] if self.model == "equidistant" else [1]), Polynomial([1])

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
        if self.model in ("radtan", "omni"):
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


def camera_matrix(fx: float, fy: float, cx: float, cy: float) -> Floats:
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


def pixel_grid(size: Size) -> Floats:
    """(h, w, 2): the x and y of every pixel."""
    return np.moveaxis(np.indices(size[::-1], float)[::-1], 0, -1)
