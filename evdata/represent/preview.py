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
        picture = np.empty((*state.shape[1:], 3), np.uint8)
        _paint(state[0].reshape(-1), state[1].reshape(-1), picture.reshape(-1))
        return picture

    def planes(self, array: Image) -> Image:
        return np.moveaxis(array, -1, 0)


@kernel
def _paint(darker: NDArray[np.uint8], brighter: NDArray[np.uint8], picture: Image) -> None:
    for i in range(len(darker)):
        off, on = darker[i], brighter[i]
        picture[3 * i] = _shade(off, on, 0)
        picture[3 * i + 1] = _shade(off, on, 1)
        picture[3 * i + 2] = _shade(off, on, 2)


@kernel
def _shade(off: int, on: int, channel: int) -> np.uint8:
    """One event gives half of the colour, and more give all of it."""
    ground, most = np.uint8(_BACKGROUND[channel]), max(off, on)
    full = np.uint8(_BRIGHTER[channel]) if on > off else np.uint8(_DARKER[channel])
    return ground if most == 0 else np.uint8((ground + full) >> 1) if most == 1 else full
