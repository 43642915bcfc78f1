"""Whether a box holds enough events for a model to see its object."""

import numpy as np
from numpy.typing import NDArray

from evdata.core.camera import Floats

MIN_EVENTS = 10
"""A box with fewer events, such as a hovering drone's, counts neither for nor against a model."""


def has_events(counts: NDArray[np.uint8], edges: Floats, least: int) -> NDArray[np.bool_]:
    pixels = np.maximum(np.rint(edges), 0).astype(int).tolist()
    return np.array([counts[:, y0:y1, x0:x1].sum() >= least for x0, y0, x1, y1 in pixels], bool)
