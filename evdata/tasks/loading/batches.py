"""Which items a rank takes, and how they become a batch."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, count, islice
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray

from evdata.core.errors import FormatError
from evdata.represent.checks import check_whole
from evdata.tasks.loading.parcel import Parcel

Item = dict[str, Any]


class Key(NamedTuple):
    """All that an item depends on. It travels with each request, so workers hold no state."""

    number: int
    epoch: int
    origin: int
    """The item whose augmentation this one shares, and from which a model's state carries on."""


class Share(NamedTuple):
    batch_size: int
    shuffle: bool
    rank: int
    ranks: int

    @classmethod
    def of(cls, batch_size: int, shuffle: bool, rank: int | None, ranks: int | None) -> Self:
        if rank is None and ranks is None:
            group = torch.distributed
            is_joined = group.is_available() and group.is_initialized()
            rank, ranks = (group.get_rank(), group.get_world_size()) if is_joined else (0, 1)
        if rank is None or ranks is None:
            raise FormatError("only one of rank and ranks is set; give both or neither")
        check_whole("ranks", ranks, 1, 2**20)
        check_whole("rank", rank, 0, ranks - 1)
        return cls(batch_size, shuffle, rank, ranks)


class Order(torch.utils.data.Sampler[Key]):
    """One epoch on each pass, or `length` items from as many epochs as that takes."""

    def __init__(
        self, keys_of: Callable[[int], NDArray[np.int64]], length: int | None, skip: int = 0
    ) -> None:
        self._keys_of, self._epoch, self._skip = keys_of, 0, skip
        in_an_epoch = len(keys_of(0))
        self._length = in_an_epoch if length is None or not in_an_epoch else length

    def set_epoch(self, epoch: int) -> None:
        """Where the next pass starts, for resuming."""
        self._epoch = epoch

    def __len__(self) -> int:
        return self._length - self._skip

    def __iter__(self) -> Iterator[Key]:
        keys = chain.from_iterable(map(self._begin, count(self._epoch)))
        yield from islice(keys, self._skip, self._length)

    def _begin(self, epoch: int) -> Iterator[Key]:
        self._epoch = epoch + 1
        return (Key(int(number), epoch, int(origin)) for number, origin in self._keys_of(epoch))


def collate(items: Sequence[Item]) -> Item:
    """Stacks all but the boxes, which are joined. `box_sample` says whose each one is."""
    first = items[0]
    for item in items:
        if item["events"].shape != first["events"].shape:
            raise FormatError(
                f"{first['recording']} and {item['recording']} have sensors of different sizes; "
                "give the representation a View(size=...), or crop with Augment"
            )
    counts = torch.tensor([len(item["boxes"]) for item in items])
    batch = Parcel(box_sample=torch.repeat_interleave(counts))
    for key, example in first.items():
        values = [item[key] for item in items]
        if isinstance(example, torch.Tensor):
            batch[key] = (
                torch.cat(values) if key.startswith("box") else torch.from_numpy(np.stack(values))
            )
        else:
            batch[key] = torch.utils.data.default_collate(values)
    return batch
