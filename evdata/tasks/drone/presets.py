"""Ways to train: evdata's own, and that of the F-UAV-D paper."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from evdata.core.boxes import corners, sides
from evdata.core.model import Size
from evdata.tasks.drone.crops import Crops
from evdata.tasks.drone.frames import Framing, Scaling
from evdata.tasks.loading import Augment, Samples
from evdata.tasks.training import Optimiser, parameter_groups

_CROP_RANGE = 128, 640
_MARGINS_IN_A_CROP = 4
_PIXELS_A_WINDOW = 512 * 512
"""Bounds the memory of large crops, beside whose training a read costs little anyway."""


class Preset(NamedTuple):
    augment: Augment
    crops_a_window: int = 1
    whole_side: int | None = None
    """Learn from whole frames, shrunk to this longest side, instead of from crops."""
    scaling: Scaling | None = None
    """In place of the one that suits the representation."""
    optimiser: Optimiser | None = None
    own_scores: bool = True
    """Off, the loss is that of ultralytics."""

    def scale(self, samples: Samples, reach: float) -> float:
        """`reach` is the side of the largest box that the network predicts."""
        if self.whole_side:
            return min(self.whole_side / max(samples[0].events.size), 1)
        return min(round(reach / box_side(samples, 99), 2), 1)

    def crop(self, samples: Samples, framing: Framing, side: int | None) -> Size:
        """`side` is the one asked for."""
        width, height = framing.representation().size_for(samples[0].events.size)
        if side is None and not self.whole_side:
            room = max(2 * box_side(samples, 90), 1.3 * box_side(samples, 99))
            wanted = min(framing.scale * room, width, height)
            side = int(np.clip(32 * round(wanted / 32), *_CROP_RANGE))
        width, height = (side, side) if side else (width, height)
        return width + -width % framing.stride, height + -height % framing.stride

    def margin(self, crop: Size) -> int | None:
        """A network needs no more context than it was trained with."""
        return None if self.whole_side else crop[0] // _MARGINS_IN_A_CROP

    def crops(self, samples: Samples, framing: Framing, crop: Size, seed: int) -> Crops:
        return Crops(
            samples,
            framing.representation(),
            framing.window_us,
            augment=replace(self.augment, crop=crop),
            per_window=min(self.crops_a_window, -(-_PIXELS_A_WINDOW // (crop[0] * crop[1]))),
            hard_negatives=not self.whole_side,
            seed=seed,
        )


def box_side(samples: Samples, percentile: float) -> float:
    return max(float(np.percentile(sides(corners(samples.boxes)).max(axis=1), percentile)), 1)


def _yolov5_sgd(model: torch.nn.Module) -> torch.optim.Optimizer:
    return torch.optim.SGD(parameter_groups(model, 0.0005), momentum=0.937, nesterov=True)


PRESETS = {
    "default": Preset(
        Augment(
            on_object=0.8,
            zoom=1.3,
            stretch=1.4,
            flip_x=True,
            swap_polarity=True,
            drop=0.7,
            noise_hz=0.5,
        ),
        crops_a_window=8,
    ),
    "paper": Preset(
        Augment(zoom=1.5, flip_x=True),
        whole_side=640,
        scaling="byte",
        optimiser=_yolov5_sgd,
        own_scores=False,
    ),
}
