"""Torch datasets that render stored events as they are needed."""

from evdata.tasks.loading.augment import Augment
from evdata.tasks.loading.batches import collate
from evdata.tasks.loading.sequences import SequenceDataset
from evdata.tasks.loading.windows import WindowDataset
from evdata.tasks.samples import Samples

__all__ = ["Augment", "Samples", "SequenceDataset", "WindowDataset", "collate"]
