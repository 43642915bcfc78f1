"""What the detector sees, in training and after it."""

import numpy as np
from numpy.typing import NDArray

from evdata.represent import Histogram
from evdata.store.events.stream import EventStream
from evdata.store.events.windows import Cut

Counts = NDArray[np.uint8]

CHANNELS = 2
REPRESENTATION = "histogram"
DEFAULT_WINDOW_US = 33_333
MIN_EVENTS = 10
"""A box with fewer events, such as a hovering drone's, counts neither for nor against a model."""


def histogram_at(events: EventStream, t: int, window_us: int) -> Counts:
    """Centred on `t`, so that a moving object's box lies in the middle of its smear."""
    return Cut(window_us).at(events, t).render(Histogram())
