"""Training crops at the sensor's own resolution, rendered from the store as they are needed."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch

from evdata.core.boxes import area, centres, clip, corners, sides
from evdata.core.camera import Floats
from evdata.tasks.drone.frames import Counts, histogram_at, is_visible
from evdata.tasks.samples import Sample, Samples
from evdata.tasks.training import Batch

_SHARE_ON_AN_OBJECT = 0.8
_MAX_ZOOM, _MAX_WINDOW_STRETCH = 1.3, 1.4
_MIN_SHARE_IN_CROP = 0.35
_CROP_RANGE = (128, 640)

Crop = tuple[Counts, Floats]
"""Counts, and a row of class, centre and size for each box, in shares of the crop."""


class Crops(torch.utils.data.Dataset[Crop]):
    """Crop `i` depends only on `i` and the seed, so any number of workers gives the same run."""

    def __init__(self, samples: Samples, count: int, side: int, window_us: int, seed: int) -> None:
        self._samples, self._side, self._window_us, self._seed = samples, side, window_us, seed
        random, passes = np.random.default_rng(seed), -(-count // len(samples))
        self._order = np.concatenate([random.permutation(len(samples)) for _ in range(passes)])[
            :count
        ]

    def __len__(self) -> int:
        return len(self._order)

    def __getitem__(self, index: int) -> Crop:
        random = np.random.default_rng([self._seed, index])
        sample: Sample = self._samples[int(self._order[index])]
        # A longer or shorter window is what a faster or slower object would give.
        window = round(self._window_us * _MAX_WINDOW_STRETCH ** random.uniform(-1, 1))
        counts = histogram_at(sample.events, sample.t, window)
        boxes = sample.boxes[is_visible(counts, corners(sample.boxes))]

        scale = _MAX_ZOOM ** random.uniform(-1, 1) * np.array([random.choice([-1, 1]), 1])
        shift = self._side / 2 - scale * self._centre(corners(boxes), sample.events.size, random)
        # Boxes put pixel edges on integers, and OpenCV pixel centres.
        matrix = np.c_[np.diag(scale), shift + (scale - 1) / 2]
        size = self._side, self._side
        crop = np.stack(
            [cv2.warpAffine(plane, matrix, size, flags=cv2.INTER_NEAREST) for plane in counts]
        )

        moved = np.sort(corners(boxes).reshape(-1, 2, 2) * scale + shift, axis=1).reshape(-1, 4)
        seen = clip(moved, size)
        targets = np.c_[boxes["class_id"], centres(seen) / self._side, sides(seen) / self._side]
        # Swapping polarities turns a dark object on a bright ground into its opposite.
        return crop[:: random.choice([-1, 1])].copy(), targets[
            area(seen) > _MIN_SHARE_IN_CROP * area(moved)
        ]

    def _centre(self, edges: Floats, size: tuple[int, int], random: np.random.Generator) -> Floats:
        if len(edges) and random.random() < _SHARE_ON_AN_OBJECT:
            return random.choice(centres(edges)) + random.uniform(-0.35, 0.35, 2) * self._side
        return random.uniform(0, size)


def crop_side(samples: Samples) -> int:
    large = np.percentile(sides(corners(samples.boxes)).max(axis=1), 90)
    side = min(round(2 * large / 32), min(samples[0].events.size) // 32)
    return int(np.clip(32 * side, *_CROP_RANGE))


def collate(crops: Sequence[Crop]) -> Batch:
    """In the layout of ultralytics' detection loss."""
    counts, targets = zip(*crops, strict=True)
    rows = torch.from_numpy(np.concatenate(targets)).float()
    return {
        "counts": torch.from_numpy(np.stack(counts)),
        "batch_idx": torch.from_numpy(np.repeat(np.arange(len(crops)), [len(t) for t in targets])),
        "cls": rows[:, :1],
        "bboxes": rows[:, 1:],
    }
