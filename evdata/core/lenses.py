"""How each lens model maps rays to its image plane at unit focal length, before any polynomial.

The models and the order of their parameters are Kalibr's.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
LensModel = Literal["radtan", "equidistant", "fov", "omni", "ds", "eucm"]


class Lens(NamedTuple):
    scale: Callable[..., Floats]
    """From a point's distance off the axis and along it, to the factor on its x and y."""
    angle: Callable[..., Floats]
    """From a radius on the image plane to the ray's angle off the axis."""
    projection: tuple[str, ...]
    """The names of the parameters that come before the focal lengths."""
    coefficient_counts: tuple[int, ...]


def _pinhole_scale(off_axis: Floats, z: Floats) -> Floats:
    return np.where(z > 0, 1 / z, np.nan)


def _equidistant_scale(off_axis: Floats, z: Floats) -> Floats:
    return np.where(off_axis > 0, np.arctan2(off_axis, z) / off_axis, _pinhole_scale(off_axis, z))


def _equidistant_angle(radius: Floats) -> Floats:
    return np.where(radius <= np.pi, radius, np.nan)


def _fov_scale(off_axis: Floats, z: Floats, w: float) -> Floats:
    if not w:
        return _pinhole_scale(off_axis, z)
    gain = 2 * np.tan(w / 2)
    return _equidistant_scale(gain * off_axis, z) * gain / w


def _fov_angle(radius: Floats, w: float) -> Floats:
    if not w:
        return np.arctan(radius)
    turn = _equidistant_angle(radius * abs(w))
    return np.arctan2(np.sin(turn), 2 * np.tan(abs(w) / 2) * np.cos(turn))


def _eucm_scale(off_axis: Floats, z: Floats, alpha: float, beta: float) -> Floats:
    distance = np.sqrt(beta * off_axis**2 + z**2)
    horizon = min(alpha, 1 - alpha) / max(alpha, 1 - alpha)
    return np.where(z > -horizon * distance, 1 / (alpha * distance + (1 - alpha) * z), np.nan)


def _eucm_angle(radius: Floats, alpha: float, beta: float) -> Floats:
    squared = beta * radius**2
    z = (1 - alpha**2 * squared) / (alpha * np.sqrt(1 - (2 * alpha - 1) * squared) + 1 - alpha)
    return np.arctan2(radius, z)


def _omni_scale(off_axis: Floats, z: Floats, xi: float) -> Floats:
    return _eucm_scale(off_axis, z, xi / (1 + xi), 1) / (1 + xi)


def _omni_angle(radius: Floats, xi: float) -> Floats:
    return _eucm_angle(radius * (1 + xi), xi / (1 + xi), 1)


def _ds_scale(off_axis: Floats, z: Floats, xi: float, alpha: float) -> Floats:
    return _eucm_scale(off_axis, z + xi * np.hypot(off_axis, z), alpha, 1)


def _ds_angle(radius: Floats, xi: float, alpha: float) -> Floats:
    from_second_sphere = _eucm_angle(radius, alpha, 1)
    return from_second_sphere + np.arcsin(xi * np.sin(from_second_sphere))


LENSES: dict[LensModel, Lens] = {
    "radtan": Lens(_pinhole_scale, np.arctan, (), (4, 5, 8)),
    "equidistant": Lens(_equidistant_scale, _equidistant_angle, (), (4,)),
    "fov": Lens(_fov_scale, _fov_angle, (), (1,)),
    "omni": Lens(_omni_scale, _omni_angle, ("xi",), (4,)),
    "ds": Lens(_ds_scale, _ds_angle, ("xi", "alpha"), (0,)),
    "eucm": Lens(_eucm_scale, _eucm_angle, ("alpha", "beta"), (0,)),
}
