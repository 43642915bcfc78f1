"""Events as a picture."""

import numpy as np
from numpy.typing import NDArray

from evdata.core.jit import kernel
from evdata.core.samples import Image
from evdata.represent.histogram import Histogram

_BACKGROUND = (22, 24, 30)
_DARKER, _BRIGHTER = (60, 130, 255), (255, 245, 225)


class Preview(Histogram):
    """An (h, w, 3) RGB image: white where the scene got brighter, blue where it got darker."""

    def finish(self, state: NDArray[np.uint8]) -> Image:
        import cv2  # too slow to import for every reader of events

        planes = np.empty((3, *state.shape[1:]), np.uint8)
        darker, brighter = state.reshape(2, -1)
        for n, plane in enumerate(planes.reshape(3, -1)):
            _shade(darker, brighter, _BACKGROUND[n], _DARKER[n], _BRIGHTER[n], plane)
        return np.asarray(cv2.merge(list(planes)))

    def planes(self, array: Image) -> Image:
        return np.moveaxis(array, -1, 0)


@kernel
def _shade(
    darker: Image, brighter: Image, ground: int, if_darker: int, if_brighter: int, plane: Image
) -> None:
    """One event gives half of the colour, and more give all of it."""
    blank, dark, bright = np.uint8(ground), np.uint8(if_darker), np.uint8(if_brighter)
    half_dark, half_bright = np.uint8((ground + dark) // 2), np.uint8((ground + bright) // 2)
    for i in range(len(plane)):
        off, on = darker[i], brighter[i]
        if on > off:
            plane[i] = bright if on > 1 else half_bright
        else:
            plane[i] = dark if off > 1 else half_dark if off else blank
