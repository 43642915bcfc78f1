"""The input of Recurrent Vision Transformers (Gehrig and Scaramuzza, 2023)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evdata.core.events import Events
from evdata.represent.histogram import Histogram


@dataclass(frozen=True)
class StackedHistogram:
    """(2 * bins, h, w) uint8 counts, polarity first, clipped at `cutoff`.

    The bins divide the time from the first event to the last, in float32 as RVT does.
    """

    bins: int = 10
    cutoff: int = 10

    def __call__(self, events: Events) -> NDArray[np.uint8]:
        elapsed = (events.t - events.t[:1]).astype(np.float32)
        place = elapsed / elapsed.max(initial=1) * np.float32(self.bins)
        number = np.minimum(place.astype(int), self.bins - 1)
        counts = np.stack([Histogram()(events[number == n]) for n in range(self.bins)], 1)
        return np.minimum(counts, self.cutoff).reshape(-1, *counts.shape[2:])
