"""Each fast kernel against a plain statement of its definition, and against tonic."""

import numpy as np
import pytest
import tonic.functional as tonic
import torch

from evdata import EvdataError, Events
from evdata.represent import (
    Custom,
    EventMask,
    Histogram,
    Preview,
    StackedHistogram,
    TimeSurface,
    View,
    VoxelGrid,
)
from tests.support import random_events

ALL = [Histogram, EventMask, Preview, StackedHistogram, VoxelGrid, TimeSurface]
CASES = {
    "several blocks": {"count": 150_000, "size": (64, 48), "span_us": 50_000},
    "epoch times": {"count": 3000, "size": (33, 17), "start": 1_700_000_000_000_000},
    "longer than float32 counts": {"count": 3000, "size": (9, 5), "span_us": 10**9},
    "saturated": {"count": 20_000, "size": (3, 2), "span_us": 20},
    "one instant": {"count": 50, "size": (5, 5), "span_us": 1},
}


@pytest.fixture(params=CASES)
def events(request):
    return random_events(3, **CASES[request.param])


def summed(events, channels, channel, values=1):
    array = np.zeros((channels, *events.size[::-1]))
    np.add.at(array, (channel, events.y, events.x), values)
    return array


def signs(events):
    return 2.0 * events.p - 1


def test_the_histogram_is_indexed_by_polarity_and_saturates(events):
    counts = Histogram()(events)
    assert counts.dtype == np.uint8
    assert np.array_equal(counts, summed(events, 2, events.p).clip(0, 255))


def test_the_mask_is_set_where_polarities_do_not_cancel(events):
    assert np.array_equal(EventMask()(events), summed(events, 1, 0, signs(events))[0] != 0)


def test_the_mask_counts_past_what_a_histogram_holds():
    p = [1] * 556 + [0] * 300
    assert EventMask()(Events(range(856), [0] * 856, [0] * 856, p, (1, 1))).item() == 1


@pytest.mark.parametrize(("bins", "cutoff"), [(10, 10), (1, 255), (7, 3)])
def test_the_stacked_histogram_bins_as_torch_arithmetic_does(events, bins, cutoff):
    elapsed = torch.from_numpy(events.t - events.t[0])
    number = (elapsed / max(elapsed[-1], 1) * bins).long().clamp(max=bins - 1).numpy()
    expected = summed(events, 2 * bins, events.p * bins + number).clip(0, cutoff)
    assert np.array_equal(StackedHistogram(bins, cutoff)(events), expected)


@pytest.mark.parametrize("bins", [1, 2, 5, 40])
def test_the_voxel_grid_is_a_sum_of_triangles(events, bins):
    elapsed = events.t - events.t[0]
    place = elapsed / max(elapsed[-1], 1) * (bins - 1)
    weights = (signs(events) * np.maximum(1 - abs(place - n), 0) for n in range(bins))
    expected = np.concatenate([summed(events, 1, 0, each) for each in weights])
    np.testing.assert_allclose(VoxelGrid(bins)(events), expected, atol=2e-3)


def test_the_time_surface_decays_from_each_pixels_latest_event(events):
    latest = np.full((2, *events.size[::-1]), -np.inf)
    np.maximum.at(latest, (events.p, events.y, events.x), events.t - events.t[-1])
    np.testing.assert_allclose(TimeSurface(9000)(events), np.exp(latest / 9000), atol=1e-6)


def test_the_preview_marks_exactly_the_pixels_with_events():
    events = random_events(2, 500)
    picture = Preview()(events)
    assert np.array_equal((picture != Preview()(events[:0])).any(-1), Histogram()(events).any(0))
    darker, brighter = Preview()(Events([0, 0, 0, 0], [0, 0, 1, 1], [0] * 4, [0, 0, 1, 1], (2, 1)))[
        0
    ]
    assert darker[2] > 3 * int(darker[0])
    assert brighter.min() > 200


def test_tonic_agrees():
    events = random_events(0, 20_000, (40, 30))
    rows, sensor, span = events.to_tonic(), (40, 30, 2), int(np.ptp(events.t))
    whole = {"time_window": span + 1, "include_incomplete": True}
    assert np.array_equal(Histogram()(events), tonic.to_frame_numpy(rows, sensor, **whole)[0])
    surface = tonic.to_timesurface_numpy(rows, sensor, span + 1, 9000, include_incomplete=True)
    np.testing.assert_allclose(TimeSurface(9000)(events), surface[0] * np.exp(1 / 9000), atol=1e-6)
    # tonic leaves out the bin at the last event.
    grid = tonic.to_voxel_grid_numpy(rows, sensor, 4)[:, 0]
    np.testing.assert_allclose(VoxelGrid(5)(events)[:4], grid, atol=1e-5)


@pytest.mark.parametrize("kind", ALL)
def test_no_events_give_a_blank_of_the_right_shape(kind):
    events = random_events(0, 100, (20, 10))
    blank, full = kind()(events[:0]), kind()(events)
    assert (blank.shape, blank.dtype) == (full.shape, full.dtype)
    assert kind is Preview or not blank.any()


@pytest.mark.parametrize("kind", ALL)
def test_a_crop_on_the_way_equals_a_crop_afterwards(kind):
    events, cropped = random_events(0, 9000, (50, 40)), kind(view=View(crop=(7, 5, 9, 4)))
    expected = kind().planes(kind()(events))[:, 5:9, 7:16]
    assert np.array_equal(cropped.planes(cropped(events)), expected)


def test_any_function_can_be_given_a_view():
    events, view = random_events(0), View(scale=0.25)
    assert np.array_equal(Custom(Histogram(), view=view)(events), Histogram(view=view)(events))


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("column", ["x", "y", "p"])
@pytest.mark.parametrize("view", [None, View(scale=0.5)])
def test_events_edited_off_their_sensor_are_refused(kind, column, view):
    events = random_events(0, 100, (20, 10))
    getattr(events, column)[50] = 20
    with pytest.raises(EvdataError, match="no longer fit"):
        kind(view=view)(events)


def test_a_column_replaced_by_wider_integers_works_or_is_refused():
    events, cropped = random_events(0), Histogram(view=View(crop=(5, 5, 99, 99)))
    expected = cropped(events)
    events.x = events.x.astype(int)
    assert np.array_equal(cropped(events), expected)
    events.x -= 5
    with pytest.raises(EvdataError, match="no longer fit"):
        Histogram()(events)


@pytest.mark.parametrize("kind", [StackedHistogram, VoxelGrid, TimeSurface])
def test_events_out_of_order_are_refused(kind):
    events = random_events(0)
    events.t[2000] = 10**9
    with pytest.raises(EvdataError, match="go back in time"):
        kind()(events)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: VoxelGrid(0), "bins is 0"),
        (lambda: StackedHistogram(2.5), "bins is 2.5"),
        (lambda: StackedHistogram(cutoff=300), "cutoff is 300"),
        (lambda: TimeSurface(0.03), "tau_us is 0.03"),
        (lambda: View(crop=(0, 0, 0, 5)), "the crop's w is 0"),
        (lambda: View(scale=0.5, size=(4, 4)), "give one of them"),
    ],
)
def test_an_impossible_setting_is_named(make, message):
    with pytest.raises(EvdataError, match=message):
        make()
