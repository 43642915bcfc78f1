"""What the datasets of windows and of sequences share: one instant as an array and its boxes."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from evdata.core.boxes import centres, corners
from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.core.samples import Rows
from evdata.represent import Histogram, Representation
from evdata.represent.checks import check_whole
from evdata.represent.filters import Filter
from evdata.represent.visibility import has_events
from evdata.store.events.windows import Align, Cut, Window
from evdata.tasks.loading.augment import Augment, Sensor
from evdata.tasks.loading.batches import Item, Key, Order, Share, collate
from evdata.tasks.samples import Sample, Samples

DEFAULT_DURATION_US = 33_333


@dataclass(eq=False)
class Steps(torch.utils.data.Dataset[Item]):
    samples: Samples
    representation: Representation
    duration_us: float | None = None
    """Unless `count` is given, by default the samples' `every_us`, or else 33,333."""
    _: KW_ONLY
    count: int | None = None
    align: Align = "centre"
    """Where the instant lies in its window. With `end`, a model sees only the past."""
    filters: Sequence[Filter] = ()
    augment: Augment | None = None
    min_events: int = 0
    """Leave out boxes that hold fewer."""
    seed: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.representation, Representation):
            raise FormatError(
                f"{self.representation!r} is no representation; "
                "give one such as Histogram(), or Custom(function)"
            )
        check_whole("seed", self.seed, 0, 2**64)
        default = None if self.count else self.samples.every_us or DEFAULT_DURATION_US
        duration_us = default if self.duration_us is None else self.duration_us
        self._cut = Cut(duration_us, self.count, self.align)
        self.samples.require_some()

    def loader(
        self,
        batch_size: int = 1,
        *,
        shuffle: bool = True,
        workers: int = 0,
        steps: int | None = None,
        skip: int = 0,
        rank: int | None = None,
        ranks: int | None = None,
        **options: Any,
    ) -> "torch.utils.data.DataLoader[Item]":
        """Each pass is the next epoch, and depends only on the seed, whatever the `workers`.

        With `steps`, a pass is that many full batches, over as many epochs as it takes, of which
        a resumed run can `skip` the first. The ranks are by default those of `torch.distributed`.
        Other options go to `DataLoader`.
        """
        check_whole("batch_size", batch_size, 1, 2**20)
        if steps is not None:
            check_whole("steps", steps, 1, 2**40)
        check_whole("skip", skip, 0, steps or 0)
        share = Share.of(batch_size, shuffle, rank, ranks)
        length = None if steps is None else steps * batch_size
        order = Order(partial(self._keys, share), length, skip * batch_size)
        options.setdefault("collate_fn", collate)
        options.setdefault("persistent_workers", options.setdefault("num_workers", workers) > 0)
        return torch.utils.data.DataLoader(self, batch_size, sampler=order, **options)

    def __getitem__(self, index: int | Key) -> Item:
        """A plain number draws its augmentation from torch's generator, as in torchvision."""
        if not isinstance(index, Key):
            number = range(len(self))[index]
            index = Key(number, int(torch.randint(2**62, ())) if self.augment else 0, number)
        return self._item(index, np.random.default_rng([self.seed, 1, index.epoch, index.origin]))

    def __iter__(self) -> Iterator[Item]:
        return (self[number] for number in range(len(self)))

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _item(self, key: Key, random: np.random.Generator) -> Item: ...

    def _keys(self, share: Share, epoch: int) -> NDArray[np.int64]:
        """The number and origin of each item that one rank takes in an epoch."""
        numbers = self._ordered(len(self), share, epoch)
        if share.shuffle:
            # A rank that ran out of batches first would leave the others waiting for it.
            numbers = np.resize(numbers, len(self) + -len(self) % share.ranks)
        return np.stack([numbers[share.rank :: share.ranks]] * 2, -1)

    def _ordered(self, count: int, share: Share, epoch: int) -> NDArray[np.int64]:
        random = np.random.default_rng([self.seed, 0, epoch])
        return random.permutation(count) if share.shuffle else np.arange(count)

    def _render(
        self, samples: Sequence[Sample], random: np.random.Generator, aim: bool = True
    ) -> tuple[list[NDArray[Any]], list[Rows]]:
        """Instants of one recording, all augmented alike. `aim` lets a crop seek their boxes."""
        chosen, augment = self.representation, self.augment
        if not augment:
            windows = [self._cut.at(sample.events, sample.t) for sample in samples]
            planes = [chosen.planes(window.render(chosen, self.filters)) for window in windows]
            return planes, list(map(self._boxes, samples, windows))
        sensor = augment.draw_sensor(random)
        events = [self._seen_by(sensor, sample, random) for sample in samples]
        boxes = list(map(self._boxes, samples, events))
        targets = centres(corners(np.concatenate(boxes)[: None if aim else 0]))
        place = augment.draw_placements(random, chosen.size_for(events[0].size), targets)
        return [place.render(chosen, each) for each in events], list(map(place.boxes, boxes))

    def _seen_by(self, sensor: Sensor, sample: Sample, random: np.random.Generator) -> Events:
        window = self._cut.at(sample.events, sample.t, sensor.stretch)
        return sensor(window.events(self.filters), random)

    def _boxes(self, sample: Sample, source: Window | Events) -> Rows:
        boxes, view = sample.boxes, self.representation.view
        if self.min_events and len(boxes):
            events = source.events(self.filters) if isinstance(source, Window) else source
            boxes = boxes[has_events(Histogram()(events), corners(boxes), self.min_events)]
        return view.boxes(boxes, sample.events.size) if view and len(boxes) else boxes


def box_fields(boxes: Rows) -> Item:
    return {
        "boxes": torch.from_numpy(np.stack([boxes[side] for side in "xywh"], -1)),
        "box_class": torch.from_numpy(boxes["class_id"].astype(np.int64)),
        "box_track": torch.from_numpy(boxes["track_id"].astype(np.int64)),
    }
