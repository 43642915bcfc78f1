"""Batches of a few windows each, rolled, flipped and made noisy."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from evdata.tasks.avoid.images import ASPECT
from evdata.tasks.avoid.tracks import Tracks
from evdata.tasks.training import Batch

CLIP_STEPS = 2
"""The windows that a gradient goes back through."""

_GROUPS = 16
_CLIPS_IN_A_LANE = 4, 24
_MAX_ROLL_DEGREES, _ROLLED_SHARE = 20, 0.3
_MAX_NOISE_SHARE, _NOISY_SHARE = 0.15, 0.4
_NOISE_PICTURES = 16


def batches(tracks: Tracks, size: int, random: np.random.Generator) -> Iterator[Batch]:
    """Each place in a batch is a lane, which goes on where it was when its `group` last came.

    So the network's memory grows as old as in flight, at the cost of short clips. Groups take
    turns because neighbouring windows are too alike to learn from one after the other.
    """
    noise = random.random((_NOISE_PICTURES, *tracks.architecture.mask_size[::-1]), np.float32)
    groups = [[_lane(tracks, noise, random) for _ in range(size)] for _ in range(_GROUPS)]
    for turn in count():
        clips, is_new = zip(*map(next, groups[turn % _GROUPS]), strict=True)
        yield as_batch(np.stack(clips, 1), turn % _GROUPS, is_new)


def as_batch(steps: NDArray[Any], group: int, is_new: tuple[bool, ...]) -> Batch:
    """`steps` is (steps, lanes)."""
    fields = {name: torch.from_numpy(steps[name].copy()) for name in steps.dtype.names or ()}
    return fields | {"group": torch.tensor(group), "is_new": torch.tensor(is_new)}


def _lane(
    tracks: Tracks, noise: NDArray[np.float32], random: np.random.Generator
) -> Iterator[tuple[NDArray[Any], bool]]:
    while True:
        length = CLIP_STEPS * int(random.integers(*_CLIPS_IN_A_LANE))
        # Any step is as likely as any other, those at a track's ends too.
        chosen = int(random.integers(tracks.edges[-1]))
        track = int(np.searchsorted(tracks.edges, chosen, "right"))
        start = chosen - int(random.integers(length))
        first, stop = max(start, tracks.edges[track - 1]), min(start + length, tracks.edges[track])
        is_flipped, is_rolled, is_noisy = random.random(3) < (0.5, _ROLLED_SHARE, _NOISY_SHARE)
        roll = is_rolled * random.uniform(-_MAX_ROLL_DEGREES, _MAX_ROLL_DEGREES)
        noise_share = is_noisy * random.uniform(0, _MAX_NOISE_SHARE)
        for begin in range(first, stop, CLIP_STEPS):
            clip = tracks.steps[np.minimum(np.arange(begin, begin + CLIP_STEPS), stop - 1)]
            for step in clip:
                move(step, roll, is_flipped)
                if noise_share:
                    _speckle(step["mask"], noise[random.integers(len(noise))], noise_share)
            yield clip, begin == first


def move(step: Any, roll_degrees: float, is_flipped: bool) -> None:
    """In place. The corners that a roll brings in have no events and no known depth."""
    for name, outside in (("mask", 0), ("depth", np.nan)):
        image = cv2.flip(step[name], 1) if is_flipped else step[name]
        step[name] = _rolled(image, roll_degrees, outside) if roll_degrees else image
    if is_flipped:
        step["steer"], step["drift"] = -step["steer"], -step["drift"]


def _rolled(image: NDArray[Any], degrees: float, outside: float) -> NDArray[Any]:
    size = np.array(image.shape[::-1])
    pixels = np.diag(size / [ASPECT, 1])  # a network's pixels need not be square
    turn = pixels @ cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2] @ np.linalg.inv(pixels)
    matrix = np.c_[turn, (np.eye(2) - turn) @ (size - 1) / 2]
    return cv2.warpAffine(image, matrix, size, flags=cv2.INTER_NEAREST, borderValue=outside)


def _speckle(mask: NDArray[np.uint8], uniform: NDArray[np.float32], share: float) -> None:
    """A noise event sets only one of the sensor's pixels under one of the network's."""
    cv2.add(mask, (uniform < share) * np.uint8(64), mask)
