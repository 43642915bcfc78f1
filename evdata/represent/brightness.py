"""Frames in grey, in colour, and on the logarithmic scale that an event sensor sees."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.core.samples import Image

_GAMMA = 2.2
_DARK_CURRENT = 0.02
"""As a share of white. Without it, noise in black areas would read as large changes."""


def grey(image: NDArray[Any]) -> NDArray[Any]:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def colour(image: Image) -> Image:
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if image.ndim == 2 else image


def log_brightness(grey_levels: NDArray[np.number]) -> NDArray[np.float32]:
    """Of display values from 0 to 255."""
    return np.log((grey_levels.astype(np.float32) / 255) ** _GAMMA + _DARK_CURRENT)


_LOG_OF_LEVEL = log_brightness(np.arange(256))


def log_image(image: Image) -> NDArray[np.float32]:
    return cv2.LUT(grey(image), _LOG_OF_LEVEL)
