"""Training crops at the sensor's own resolution, rendered from the store as they are needed.

Reading a window costs more than cutting it, so each window gives a crop to several batches in a
row. Crops that are not on an object go on activity that no box explains: the hard negatives.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import torch
from numpy.typing import NDArray

from evdata.core.boxes import centres, corners
from evdata.core.camera import Floats
from evdata.represent import Histogram
from evdata.represent.visibility import MIN_EVENTS, has_events
from evdata.tasks.drone.regions import CELL, active_cells
from evdata.tasks.loading.augment import Augment
from evdata.tasks.loading.batches import Item, Key
from evdata.tasks.loading.parcel import Parcel
from evdata.tasks.loading.steps import Steps

_MIN_SHARE_IN_CROP = 0.5


@dataclass(eq=False, kw_only=True)
class Crops(Steps):
    augment: Augment
    per_window: int = 1
    hard_negatives: bool = True

    def batches(self, size: int, steps: int, taken: int = 0, workers: int = 0) -> Iterator[Item]:
        """Each has `events`, and boxes as `box_edges`, `box_class`, `box_sample` and `box_counts`.

        A box does not count if it has too few events, or lies mostly outside its crop.
        """
        rounds, (skip, within) = -(-steps // self.per_window), divmod(taken, self.per_window)
        loader = self.loader(size, workers=workers, steps=rounds, skip=skip, collate_fn=_deal)
        return islice(chain.from_iterable(loader), within, within + steps - taken)

    def __len__(self) -> int:
        return len(self.samples)

    def _item(self, key: Key, random: np.random.Generator) -> Item:
        sample, chosen = self.samples[key.number], self.representation
        events = self._seen_by(self.augment.draw_sensor(random), sample, random)
        frame, edges = chosen.planes(chosen(events)), corners(sample.boxes)
        size = chosen.size_for(events.size)
        is_visible = has_events(
            frame if chosen == Histogram() else Histogram()(events), edges, MIN_EVENTS
        )
        edges *= np.divide(size, events.size)[[0, 1, 0, 1]]
        clutter = _clutter(frame, edges) if self.hard_negatives else np.empty((0, 2))
        places = self.augment.draw_placements(
            random, size, centres(edges[is_visible]), clutter, self.per_window
        )
        seen, share = places.edges(edges)
        return {
            "events": places.cut(frame),
            "edges": seen,
            "class": sample.boxes["class_id"],
            "counts": is_visible & (share > _MIN_SHARE_IN_CROP),
            "shows": share > 0,
        }


def _clutter(frame: NDArray[np.generic], edges: Floats) -> Floats:
    """Points of activity outside the boxes."""
    cells = active_cells(frame)
    for left, top, right, bottom in np.maximum(edges // CELL, 0).astype(int).tolist():
        cells[top : bottom + 1, left : right + 1] = 0
    rows, columns = np.divmod(np.flatnonzero(cells.view(bool)), cells.shape[1])
    return (np.column_stack([columns, rows]) + 0.5) * CELL


def _deal(items: Sequence[Item]) -> list[Item]:
    """The nth batch takes the nth crop of every window."""
    edges, counts, shows = (
        np.concatenate([item[key] for item in items], axis=1)
        for key in ("edges", "counts", "shows")
    )
    classes = np.concatenate([item["class"] for item in items], dtype=np.int64)
    samples = np.repeat(np.arange(len(items)), [len(item["class"]) for item in items])
    return [
        Parcel(
            events=torch.from_numpy(np.stack([item["events"][n] for item in items])),
            box_edges=torch.from_numpy(edges[n, shown].astype(np.float32)),
            box_class=torch.from_numpy(classes[shown]),
            box_sample=torch.from_numpy(samples[shown]),
            box_counts=torch.from_numpy(counts[n, shown]),
        )
        for n, shown in enumerate(shows)
    ]
