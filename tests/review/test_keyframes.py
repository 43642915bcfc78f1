from itertools import combinations

import numpy as np
import pytest

from evdata.core.boxes import corners
from evdata.formats.labels.regions import region_boxes
from evdata.review.agreement import share
from evdata.review.clips import Clip
from evdata.review.keyframes import answered, regions

EPOCH_US = 1_700_000_000_000_001


def clip_of(rows, frames, tolerance_px=None):
    times = [EPOCH_US + 33_367 * n for n in range(frames)]
    return Clip(
        **dict.fromkeys(("recording", "labels", "stream", "content", "edits"), "events"),
        size=(1280, 720),
        span=(times[0], times[-1] + 1),
        times=times,
        round=0,
        classes=("a", "b"),
        rows=rows,
        tolerance_px=tolerance_px,
        doubt=0,
        sampled=None,
    )


def as_set(boxes, times):
    fields = boxes[["x", "y", "w", "h", "class_id", "track_id"]].tolist()
    return sorted(zip(times, fields, strict=True))


@pytest.mark.parametrize("seed", range(10))
def test_untouched_boxes_return_exactly(seed):
    """With gaps, changes of class, boxes with no track or off the edge, and a track seen twice."""
    random = np.random.default_rng(seed)
    rows = [
        (frame, *box, int(random.random() < 0.1), track)
        for track in (-1, 0, 5, 5)
        for frame, box in enumerate(
            [1200 * seed / 9, 300, 90, 60] + random.normal(0, 2, (40, 4)).cumsum(0) / 2
        )
        if random.random() < 0.8
    ]
    clip = clip_of(rows, 40)
    back = answered(clip, regions(clip), "test").boxes
    times = np.array(clip.times)[clip.boxes["t"]]
    assert as_set(back, back["t"].tolist()) == as_set(clip.boxes, times.tolist())


@pytest.mark.parametrize("seed", range(10))
def test_keyframes_are_the_fewest_that_stay_in_tolerance(seed):
    x = 100 + np.random.default_rng(seed).normal(0, 2, 9).cumsum()
    clip = clip_of([(n, left, 5, 20, 20, 0, 1) for n, left in enumerate(x)], 9, 1.5)
    (region,) = regions(clip)
    shown = region_boxes([region], clip.size, 9).boxes
    assert np.abs(corners(shown) - corners(clip.boxes)).max() <= 1.5 + 1e-4
    choices = ([0, *inner, 8] for count in range(8) for inner in combinations(range(1, 8), count))
    fewest = next(k for k in choices if np.abs(np.interp(range(9), k, x[k]) - x).max() <= 1.5)
    assert len(region["value"]["sequence"]) == len(fewest)


@pytest.mark.parametrize("true", [0.6, 0.9])
def test_the_interval_holds_the_truth_though_whole_clips_are_right_or_wrong(true):
    random = np.random.default_rng(0)
    totals = random.integers(1, 120, (1000, 20))
    right = totals * (random.random(totals.shape) < true)
    found = map(share, right.tolist(), totals.tolist())
    assert np.mean([each["low"] <= true <= each["high"] for each in found]) > 0.93
