"""What all calibration files are made of: keys, matrices, lenses and transforms."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from pydantic import ValidationError

from evdata.core.camera import Camera, Floats
from evdata.core.errors import FormatError
from evdata.core.model import Size
from evdata.core.stage import explain

Entry = dict[str, Any]
UNSTATED_SIZE: Size = (0, 0)
"""Of a camera whose file does not state its resolution."""

_ROTATION_TOLERANCE = 1e-2
_DISTORTIONS = {
    **dict.fromkeys(("radtan", "none", "plumb_bob", "rational_polynomial"), "radtan"),
    **dict.fromkeys(("equidistant", "equi", "fisheye"), "equidistant"),
    "fov": "fov",
}


def lower_keys(entry: Any) -> Entry:
    if not isinstance(entry, dict):
        raise ValueError("expected keys and their values")
    return {str(key).lower(): value for key, value in entry.items()}


@contextmanager
def reading(where: object) -> Iterator[None]:
    """Turn what goes wrong with an entry into one line that says where."""
    try:
        yield
    except FormatError:
        raise
    except KeyError as error:
        raise FormatError(f"{where} has no {error.args[0]}") from None
    except ValidationError as error:
        raise FormatError(f"{where}: {explain(error, Camera)}") from None
    except (TypeError, ValueError) as error:
        raise FormatError(f"{where}: {error}") from None


def numbers(entry: Entry, key: str, *shape: int) -> Floats:
    """From nested lists, a flat one, or rows, cols and data. With no shape, flat."""
    value = entry[key.lower()] if key.lower() in entry else entry[key]
    try:
        values = np.array(lower_keys(value)["data"] if isinstance(value, dict) else value, float)
        if values.ndim > 1 and len(shape) > 1 and values.shape != shape:
            raise ValueError
        if np.isfinite(values).all():
            return values.reshape(shape or -1)
    except (KeyError, TypeError, ValueError):
        pass
    raise ValueError(f"{key} must be {' by '.join(map(str, shape)) or 'a list of'} numbers")


def distortion_model(name: object) -> str:
    if (word := str(name).lower()) not in _DISTORTIONS:
        raise ValueError(f"its distortion is {name}; evdata reads {', '.join(_DISTORTIONS)}")
    return _DISTORTIONS[word]


def pinhole(matrix: Floats, model: str, coefficients: Floats, size: Any) -> Camera:
    (fx, skew, cx), (below, fy, cy), last = matrix.tolist()
    if abs(skew) > 1e-6 * fx or below or last != [0, 0, 1]:
        raise ValueError("the camera matrix must be [fx, 0, cx, 0, fy, cy, 0, 0, 1]")
    # OpenCV and ROS pad with zeros, and leave out the coefficients of a lens that has none.
    usual = 4 if model == "equidistant" else 8
    kept = coefficients if coefficients[usual:].any() else coefficients[:usual]
    return Camera.model_validate(
        {"model": model, "size": size, "focal": (fx, fy), "centre": (cx, cy)}
        | ({"coefficients": kept.tolist()} if len(kept) else {})
    )


def rigid(rotation: Floats, translation: Floats, key: str) -> Floats:
    is_square = np.allclose(rotation @ rotation.T, np.eye(3), atol=_ROTATION_TOLERANCE)
    if not is_square or np.linalg.det(rotation) < 0:
        raise ValueError(f"{key} is not a rotation with a translation")
    return np.vstack([np.c_[rotation, translation], [0, 0, 0, 1]])


def transform(entry: Entry, key: str) -> Floats:
    """From 4 by 4 numbers, or their top three rows."""
    matrix = numbers(entry, key, 3 if numbers(entry, key).size == 12 else 4, 4)
    if not np.allclose(matrix[3:], [0, 0, 0, 1]):
        raise ValueError(f"{key} is not a rotation with a translation")
    return rigid(matrix[:3, :3], matrix[:3, 3], key)


def pose_in_pair(rectified_from_raw: Floats, projection: Floats) -> Floats:
    """A stereo pair's camera, from the first one's rectified frame."""
    unrectify, shift = rectified_from_raw.T, np.linalg.solve(projection[:, :3], projection[:, 3])
    return rigid(unrectify, unrectify @ shift, "rectification_matrix")
