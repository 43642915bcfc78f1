"""Runs of windows, for recurrent models."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from evdata.represent.checks import check_whole
from evdata.tasks.loading.batches import Item, Key, Share
from evdata.tasks.loading.steps import Steps, box_fields

_FILLER = -1


@dataclass(eq=False, kw_only=True)
class SequenceDataset(Steps):
    """Items hold `events` (length, channels, h, w), `recording`, and boxes with a `box_step`.

    For each step they also hold `t`, `is_labelled`, `reset` (clear the model's state first) and
    `is_padding` (a blank after the end of a run).
    """

    length: int = 10
    carry: bool = False
    """Whether each place in a `loader`'s batch continues in the next batch, with the state."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("length", self.length, 1, 100_000)
        runs = self.samples.runs
        self._clips = [
            run[n : n + self.length] for run in runs for n in range(0, len(run), self.length)
        ]
        self._run_edges = np.cumsum([0, *(-(-len(run) // self.length) for run in runs)])

    def __len__(self) -> int:
        return len(self._clips)

    def _item(self, key: Key, random: np.random.Generator) -> Item:
        is_filler = key.number == _FILLER
        samples = [self.samples[n] for n in self._clips[key.number][: 1 if is_filler else None]]
        # Every clip of a carried run must draw the same crop, so none can go by its own boxes.
        planes, boxes = self._render(samples, random, aim=not self.carry)
        real, steps = 0 if is_filler else len(samples), torch.arange(self.length)
        events = np.zeros((self.length, *planes[0].shape), planes[0].dtype)
        times, is_labelled = np.zeros(self.length, np.int64), np.zeros(self.length, bool)
        for n, sample in enumerate(samples[:real]):
            events[n], times[n], is_labelled[n] = planes[n], sample.t, sample.is_labelled
        counts = [0] if is_filler else list(map(len, boxes))
        return {
            "events": torch.from_numpy(events),
            "t": torch.from_numpy(times),
            "recording": "" if is_filler else samples[0].recording,
            "is_labelled": torch.from_numpy(is_labelled),
            "reset": (steps == 0) & (is_filler or key.origin == key.number),
            "is_padding": steps >= real,
            **box_fields(np.concatenate(boxes)[: sum(counts)]),
            "box_step": torch.repeat_interleave(torch.tensor(counts)),
        }

    def _keys(self, share: Share, epoch: int) -> NDArray[np.int64]:
        """With `carry`, the runs are laid end to end and cut into one lane for each place."""
        if not self.carry:
            return super()._keys(share, epoch)
        edges, lanes = self._run_edges, share.ranks * share.batch_size
        order = self._ordered(len(edges) - 1, share, epoch)
        clips = np.concatenate([np.arange(edges[run], edges[run + 1]) for run in order])
        keys = np.full((-(-len(clips) // lanes), lanes, 2), (_FILLER, 0))
        for lane, numbers in enumerate(np.array_split(clips, lanes)):
            places = np.arange(len(numbers))
            began = np.maximum.accumulate(np.where(np.isin(numbers, edges), places, 0))
            keys[places, lane] = np.stack([numbers, numbers[began]], -1)
        return keys[:, share.rank :: share.ranks].reshape(-1, 2)
