import numpy as np
import pytest

from evdata import EvdataError
from evdata.represent import Histogram, Preview
from tests.support import random_events


@pytest.mark.parametrize("size", [(346, 260), (3, 2)])
def test_counts_saturate_and_are_indexed_by_polarity(size):
    events = random_events(1, 20_000, size)
    expected = np.zeros((2, size[1], size[0]), int)
    np.add.at(expected, (events.p, events.y, events.x), 1)
    counts = Histogram()(events)
    assert counts.dtype == np.uint8
    assert np.array_equal(counts, expected.clip(0, 255))


def test_events_edited_off_their_sensor_are_refused():
    events = random_events(0)
    events.y += 1000
    with pytest.raises(EvdataError, match="no longer fit"):
        Histogram()(events)


def test_the_preview_marks_exactly_the_pixels_with_events():
    events = random_events(2, 500)
    picture = Preview()(events)
    assert np.array_equal((picture != Preview()(events[:0])).any(-1), Histogram()(events).any(0))
