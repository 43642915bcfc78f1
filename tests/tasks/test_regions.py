import numpy as np
import pytest

from evdata.tasks.drone.regions import CELL, active_cells, active_regions, cut_out


def noise(random, size, share):
    return (random.random((2, size[1], size[0])) < share / 2).astype(np.uint8)


def covered(regions, size):
    times = np.zeros((size[1] + 32, size[0] + 32), int)
    for x, y, w, h in regions:
        times[y : y + h, x : x + w] += 1
    return times


@pytest.mark.parametrize("seed", range(40))
def test_regions_hold_every_object_with_its_margin_once(seed):
    random = np.random.default_rng(seed)
    size, stride = random.integers(5, 900, 2), random.choice([16, 32])
    frame = noise(random, size, random.choice([0, 0.003])).astype(random.choice(["u1", "f4"]))
    places = random.integers(0, size - 3, (random.integers(1, 9), 2))
    for x, y in places:
        frame[random.integers(2), y : y + 3, x : x + 3] = -1 if frame.dtype == "f4" else 1
    regions = active_regions(frame, 24, stride)
    times = covered(regions, size)
    assert times.max() == 1
    assert not (np.array(regions) % stride).any()
    for x, y in places:
        assert times[: size[1], : size[0]][max(y - 24, 0) : y + 27, max(x - 24, 0) : x + 27].all()
    assert (
        sum(cut_out(frame, each).sum() for each in regions)
        == (frame * times[: size[1], : size[0]]).sum()
    )


@pytest.mark.parametrize("share", [0, 0.003, 0.025])
def test_noise_and_hot_pixels_are_skipped(share):
    random = np.random.default_rng(0)
    frame = noise(random, (1280, 720), share)
    frame[:, random.integers(0, 720, 30), random.integers(0, 1280, 30)] = 200
    assert covered(active_regions(frame, 32, 16), (1280, 720)).mean() < 0.03


def test_a_faint_wide_object_is_found():
    random = np.random.default_rng(0)
    frame = noise(random, (640, 480), 0.003)
    frame[:, 200:280, 300:380] |= noise(random, (80, 80), 0.025)
    assert active_cells(frame)[200 // CELL : 280 // CELL, 300 // CELL : 380 // CELL].mean() > 0.8


def test_a_faint_speck_is_found_above_trees_that_fill_most_of_the_frame():
    random = np.random.default_rng(0)
    frame = noise(random, (640, 512), 0.003)
    frame[:, 192:] |= noise(random, (640, 320), 0.1)
    frame[0, 50:52, 300:303] = 1
    assert active_cells(frame)[50 // CELL, 300 // CELL]


def test_nothing_is_skipped_where_the_whole_scene_moves():
    frame = noise(np.random.default_rng(0), (346, 260), 0.1)
    assert active_regions(frame, 32, 16) == [(0, 0, 352, 272)]
