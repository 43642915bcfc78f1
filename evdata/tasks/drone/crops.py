"""Training crops at the sensor's own resolution, rendered from the store as they are needed."""

import numpy as np

from evdata.core.boxes import corners, sides
from evdata.represent import Histogram
from evdata.tasks.drone.frames import MIN_EVENTS
from evdata.tasks.loading import Augment, Samples, WindowDataset

_CROP_RANGE = (128, 640)


def crops(samples: Samples, side: int, window_us: int, seed: int) -> WindowDataset:
    augment = Augment(
        crop=(side, side), on_object=0.8, zoom=1.3, stretch=1.4, flip_x=True, swap_polarity=True
    )
    return WindowDataset(
        samples, Histogram(), window_us, augment=augment, min_events=MIN_EVENTS, seed=seed
    )


def crop_side(samples: Samples) -> int:
    large = np.percentile(sides(corners(samples.boxes)).max(axis=1), 90)
    side = min(round(2 * large / 32), min(samples[0].events.size) // 32)
    return int(np.clip(32 * side, *_CROP_RANGE))
