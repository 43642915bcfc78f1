"""One window for each instant."""

import numpy as np
import torch

from evdata.tasks.loading.batches import Item, Key
from evdata.tasks.loading.steps import Steps, box_fields


class WindowDataset(Steps):
    """Items hold `events` (channels, h, w), `t`, `recording`, `is_labelled` and the boxes."""

    def __len__(self) -> int:
        return len(self.samples)

    def _item(self, key: Key, random: np.random.Generator) -> Item:
        sample = self.samples[key.number]
        (planes,), (boxes,) = self._render([sample], random)
        return {
            "events": torch.from_numpy(planes),
            "t": sample.t,
            "recording": sample.recording,
            "is_labelled": sample.is_labelled,
            **box_fields(boxes),
        }
