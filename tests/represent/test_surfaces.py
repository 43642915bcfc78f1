import pickle
from itertools import pairwise

import numpy as np
import pytest

from evdata import EvdataError, Events
from evdata.represent import Eros, LeakyIntensity, Tos, View
from tests.support import random_events


def event_by_event(events, radius, fade):
    surface = np.zeros(events.size[::-1])
    for x, y in zip(events.x.tolist(), events.y.tolist(), strict=True):
        around = np.s_[max(y - radius, 0) : y + radius + 1, max(x - radius, 0) : x + radius + 1]
        surface[around] = fade(surface[around])
        surface[y, x] = 255
    return surface


@pytest.mark.parametrize("size", [(97, 61), (64, 8), (1, 1)])
@pytest.mark.parametrize(
    ("radius", "decay"), [(10, None), (1, None), (4, 0.5), (5, 0.999), (7, None), (20, None)]
)
def test_eros_is_the_papers_algorithm_rounded(size, radius, decay):
    events, factor = random_events(radius, 3000, size), decay or 0.3 ** (1 / radius)
    expected = event_by_event(events, radius, lambda values: values * factor)
    surface = Eros(size, radius, decay).update(events).surface()
    assert surface.dtype == np.uint8
    assert np.abs(surface - expected).max() <= 0.5 + 1e-9


@pytest.mark.parametrize(("radius", "threshold", "lowest"), [(3, None, 241), (7, 254, 1)])
def test_tos_counts_down_to_its_threshold(radius, threshold, lowest):
    events = random_events(0, 4000, (45, 37))
    expected = event_by_event(events, radius, lambda v: np.where(v - 1 < lowest, 0, v - 1))
    assert np.array_equal(Tos(events.size, radius, threshold)(events), expected)


def test_a_pixel_beside_a_busy_one_stays_dark():
    eros = Eros((8, 8)).update(Events([0], [3], [3], [1], (8, 8)))
    for count in (255, 1, 65_280, 1):
        eros.update(Events(*np.ones((4, count), int), (8, 8)))
        assert eros.surface()[3, 3] == 0


@pytest.mark.parametrize("tau_us", [500, 30_000, 10**7])
def test_intensity_is_a_sum_of_decaying_steps(tau_us):
    events = random_events(0, 5000, (12, 9), start=1_700_000_000_000_000)
    steps = 0.3 * (2.0 * events.p - 1) * np.exp((events.t - events.t[-1]) / tau_us)
    expected = np.zeros((9, 12))
    np.add.at(expected, (events.y, events.x), steps)
    surface = LeakyIntensity(events.size, tau_us, contrast=0.3)(events)
    np.testing.assert_allclose(surface, expected, atol=1e-5)


@pytest.mark.parametrize(
    "kind", [Eros, Tos, lambda size, view: LeakyIntensity(size, 2000, view=view)]
)
@pytest.mark.parametrize("view", [None, View(crop=(5, 5, 30, 20), scale=0.5)])
def test_a_surface_is_the_same_however_the_stream_is_cut(kind, view):
    events = random_events(1, 4000, (50, 40))
    surface = kind(events.size, view=view)
    assert not surface.surface().any()
    edges = [0, *np.sort(np.random.default_rng(0).integers(0, 4000, 40)), 4000, 4000]
    for start, stop in pairwise(edges):
        surface = pickle.loads(pickle.dumps(surface.update(events[start:stop])))
    assert surface.surface().shape == ((10, 15) if view else (40, 50))
    assert np.array_equal(surface.surface(), surface(events))


def test_events_of_another_sensor_are_refused():
    with pytest.raises(EvdataError, match="are 320x240, and the surface is for 240x320"):
        Eros((240, 320)).update(random_events(0))


def test_some_pixels_of_a_surface_are_those_of_the_whole():
    events = random_events(0, 3000, (97, 61))
    eros = Eros(events.size, radius=5).update(events)
    y, x = np.indices((61, 97))
    assert np.array_equal(eros.at(x, y), eros.surface())
    with pytest.raises(EvdataError, match="off the 97x61 surface"):
        eros.at([97], [0])
