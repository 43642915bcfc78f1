"""What sync learns besides a clock."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from evdata.core.camera import Floats
from evdata.core.model import Model

_POWERS = np.array([(i, j) for i in range(4) for j in range(4 - i)])
_UNIT_PX = 1000


class SyncCurve(Model):
    """The evidence for a sync, or for a check of a shared clock."""

    offset_us: int
    uncertainty_us: float
    zncc: float
    coarse: tuple[tuple[int, float], ...]
    """ZNCC of overall activity, by offset."""
    fine: tuple[tuple[int, float], ...]
    """ZNCC of pixels, by offset."""


class Alignment(Model):
    """Where a stream's pixels lie in another's, at the distance of what moved during sync."""

    onto: str
    coefficients: tuple[tuple[float, float], ...]
    """Of a cubic in x and y."""

    @classmethod
    def fit(cls, onto: str, pixels: Floats, their_pixels: Floats) -> Self:
        """From (n, 2) pairs of points that cover the image."""
        return cls(
            onto=onto, coefficients=np.linalg.lstsq(_terms(pixels), their_pixels)[0].tolist()
        )

    def warp(self, pixels: ArrayLike) -> Floats:
        """(..., 2) pixels of the aligned stream, in `onto`."""
        return _terms(np.asarray(pixels, float)) @ np.array(self.coefficients)


def _terms(pixels: Floats) -> Floats:
    return ((pixels[..., None, :] / _UNIT_PX) ** _POWERS).prod(axis=-1)
