"""A sensor's masks and depth at a network's sizes. It sees the middle 4:3 of any sensor."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.core.camera import Camera
from evdata.core.model import Size
from evdata.store.depth_stream import Depth
from evdata.tasks.avoid.architecture import FAR_M

Mask = NDArray[np.uint8]

ASPECT = 346 / 260

_LEAST_KNOWN_SHARE = 0.5


def middle(image: NDArray[Any]) -> NDArray[Any]:
    left, top, right, bottom = _edges((image.shape[1], image.shape[0]))
    return image[top:bottom, left:right]


def small_mask(mask: Mask, size: Size) -> Mask:
    """From 0 to 255: the share of the sensor's pixels under each one that are set."""
    return cv2.resize(middle(mask) * np.uint8(255), size, interpolation=cv2.INTER_AREA)


def small_depth(metres: Depth, size: Size) -> Depth:
    """As a share of `FAR_M`: the mean of what is known, or NaN where most is not."""
    shares = np.minimum(middle(metres) / FAR_M, 1)
    is_known = np.isfinite(shares).astype(np.float32)
    total, known = (
        cv2.resize(each, size, interpolation=cv2.INTER_AREA)
        for each in (cv2.patchNaNs(shares, 0), is_known)
    )
    return total / np.where(known >= _LEAST_KNOWN_SHARE, known, np.nan)


def half_width(camera: Camera) -> float:
    """The tangent of half the angle that the network sees, by the middle half of the lens."""
    left, top, right, bottom = _edges(camera.size)
    quarters = [
        [(left + right - 1) / 2 + (right - left) * k, (top + bottom) / 2] for k in (-0.25, 0.25)
    ]
    rays = camera.unproject(quarters)
    return round(float(np.ptp(rays[:, 0] / rays[:, 2])), 2)


def _edges(size: Size) -> tuple[int, int, int, int]:
    width, height = size
    left, top = (
        max(round((width - height * ASPECT) / 2), 0),
        max(round((height - width / ASPECT) / 2), 0),
    )
    return left, top, width - left, height - top
