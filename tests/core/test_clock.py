from fractions import Fraction

import numpy as np
import pytest

from evdata.core.clock import Clock

EPOCH = 1_700_000_000_000_000


def test_epoch_times_stay_exact():
    clock = Clock(method="zncc", offset_us=EPOCH, drift_ppm=50, anchor_us=1000)
    for t in (1000, 1001, 600_001_000):
        assert clock.to_recording(t) == EPOCH + t + round(Fraction(50, 10**6) * (t - 1000))


@pytest.mark.parametrize("drift", [0, 180.5, -180.5])
def test_a_window_edge_selects_exactly_the_times_that_map_past_it(drift):
    clock = Clock(method="zncc", offset_us=-137_000, drift_ppm=drift, anchor_us=EPOCH)
    own = EPOCH + np.arange(20_000)
    mapped = clock.to_recording(own)
    for edge in range(mapped[5], mapped[-5]):
        assert clock.first_device_time(edge) == own[np.searchsorted(mapped, edge)]


def test_another_anchor_gives_the_same_map():
    clock = Clock(method="zncc", offset_us=-137_000, drift_ppm=50, anchor_us=EPOCH)
    moved, own = clock.anchored(EPOCH + 60_000_000), EPOCH + np.arange(0, 10**9, 10**7)
    assert moved.offset_us == -134_000
    assert np.array_equal(moved.to_recording(own), clock.to_recording(own))
