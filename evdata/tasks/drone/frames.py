"""What the detector sees, in training and after it."""

import numpy as np
from numpy.typing import NDArray

from evdata.core.camera import Floats
from evdata.represent import Histogram
from evdata.store.event_stream import EventStream

Counts = NDArray[np.uint8]

CHANNELS = 2
REPRESENTATION = "histogram"
DEFAULT_WINDOW_US = 33_333
MIN_EVENTS = 10
"""A box with fewer events, such as a hovering drone's, counts neither for nor against a model."""


def histogram_at(events: EventStream, t: int, window_us: int) -> Counts:
    """Centred on `t`, so that a moving object's box lies in the middle of its smear."""
    t0 = t - window_us // 2
    return events.render(Histogram(), t0, t0 + window_us)


def is_visible(counts: Counts, edges: Floats) -> NDArray[np.bool_]:
    pixels = np.rint(edges).astype(int).clip(0)
    return np.array(
        [counts[:, y0:y1, x0:x1].sum() >= MIN_EVENTS for x0, y0, x1, y1 in pixels], bool
    )
