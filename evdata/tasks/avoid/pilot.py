"""Runs a policy on one window of events after another, without torch."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from evdata.core.errors import NotReadyError
from evdata.core.events import Events
from evdata.represent import EventMask
from evdata.store.depth_stream import Depth
from evdata.tasks.avoid.architecture import Architecture
from evdata.tasks.avoid.images import Mask, small_mask
from evdata.tasks.avoid.stages import SHIPPED
from evdata.tasks.runtime import OnnxModel


class Answer(NamedTuple):
    mask: Mask
    """What the network was given."""
    depth: Depth
    """Metres, over the middle 4:3 of the sensor."""
    steer: float
    """The share of the speed to fly to the left, from -1 to 1."""


def open_policy(weights: Path | None = None) -> OnnxModel:
    """By default the shipped one. One thread is enough, and leaves the others to the caller."""
    return OnnxModel.open(weights or SHIPPED, "avoid", "evdata.tasks.avoid.network:export", 1)


def architecture_of(policy: OnnxModel) -> Architecture:
    return Architecture.model_validate(policy.card.settings)


def require_steering(policy: OnnxModel) -> OnnxModel:
    if not architecture_of(policy).steers:
        raise NotReadyError(
            "this model learnt depth from scratch and cannot steer; fine-tune one that can, by "
            "leaving --preset out of `evdata train avoid`"
        )
    return policy


class Pilot:
    """One flight's memory. Many pilots may share a policy, on any threads."""

    def __init__(self, policy: OnnxModel | None = None) -> None:
        self._policy = policy or open_policy()
        self._size = architecture_of(self._policy).mask_size
        self.window_us = self._policy.card.window_us
        self.state = np.zeros(self._policy.input_shapes["state"], np.float32)

    def __call__(self, events: Events) -> Answer:
        """`events` are those of the last `window_us`."""
        return self.on_mask(EventMask()(events))

    def on_mask(self, mask: Mask) -> Answer:
        small = small_mask(mask, self._size)
        depth, steer, self.state = self._policy(mask=small[None], state=self.state)
        return Answer(small, depth[0], float(steer[0]))
