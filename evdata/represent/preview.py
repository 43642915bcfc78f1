"""Events as a picture."""

import numpy as np
from numpy.typing import NDArray

from evdata.represent.histogram import Histogram

_BACKGROUND = np.array([22, 24, 30])
_DARKER_BRIGHTER = np.array([[60, 130, 255], [255, 245, 225]])
_COUNT_AT_FULL_COLOUR = 2


class Preview(Histogram):
    """An (h, w, 3) RGB image: white where the scene got brighter, blue where it got darker."""

    def finish(self, state: NDArray[np.uint8]) -> NDArray[np.uint8]:
        strength = np.minimum(state.max(axis=0) / _COUNT_AT_FULL_COLOUR, 1)[..., None]
        colour = _DARKER_BRIGHTER[state.argmax(axis=0)]
        return (_BACKGROUND + strength * (colour - _BACKGROUND)).astype(np.uint8)
