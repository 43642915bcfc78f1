from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest
import tonic.functional as tonic

from evdata import EvdataError, Events
from evdata.represent.filters import (
    BackgroundActivity,
    Flicker,
    HotPixels,
    Refractory,
    Stc,
    Trail,
    filtered,
)
from tests.support import random_events

SIZE = (12, 9)
MASK = np.random.default_rng(0).random(SIZE[::-1]) < 0.3


def stream(scale):
    """Dense enough for ties at every threshold, and with silences of up to an hour."""
    events = random_events(0, 6000, SIZE, span_us=1500)
    silences = np.zeros(len(events), int)
    silences[[1000, 2000, 3000, 4000]] = 2**30 - 2**26 - 500, 2**30, 2**32, 2**26
    events.t = events.t * scale + silences.cumsum() - 10**9
    return events


def by_rule(events, keeps):
    """`keeps` sees an event, and for each pixel the time, polarity and fate of those before."""
    past, keep = defaultdict(list), []
    for t, x, y, p in zip(*(column.tolist() for column in events.columns), strict=True):
        keep.append(keeps(past, t, x, y, p))
        past[x, y].append((t, p, keep[-1]))
    return events[np.array(keep)]


def refractory(period, restart):
    def keeps(past, t, x, y, p):
        return all(t - then > period for then, _, kept in past[x, y] if kept or restart)

    return keeps


def supported(window, steps):
    def keeps(past, t, x, y, p):
        return any(t - then < window for u, v in steps for then, *_ in past[x + u, y + v][-1:])

    return keeps


def in_burst(threshold, wanted):
    def keeps(past, t, x, y, p):
        place = 1
        for then, polarity, _ in reversed(past[x, y]):
            if polarity != p or t - then > threshold:
                break
            place, t = place + 1, then
        return wanted(place)

    return keeps


def steady(shortest, longest):
    def keeps(past, t, x, y, p):
        pairs = pairwise([*past[x, y], (t, p)])
        turns = [b[0] for a, b in pairs if (a[1], b[1]) == (0, 1) and b[0] - a[0] <= longest]
        cycles = [b - a for a, b in pairwise(turns[-4:])]
        in_band = len(cycles) == 3 and all(shortest <= cycle <= longest for cycle in cycles)
        return not (in_band and t - turns[-1] <= longest)

    return keeps


NEAREST = [(0, 1), (0, -1), (1, 0), (-1, 0)]
DIAGONAL = [(1, 1), (1, -1), (-1, 1), (-1, -1)]


@pytest.mark.parametrize("scale", [1, 10_000])
@pytest.mark.parametrize(
    "make",
    [
        lambda k: (Refractory(20 * k), refractory(20 * k, restart=False)),
        lambda k: (Refractory(20 * k, restart=True), refractory(20 * k, restart=True)),
        lambda k: (BackgroundActivity(3 * k), supported(3 * k, NEAREST + DIAGONAL)),
        lambda k: (BackgroundActivity(3 * k, diagonals=False), supported(3 * k, NEAREST)),
        lambda k: (Trail(30 * k), in_burst(30 * k, lambda place: place == 1)),
        lambda k: (Stc(30 * k), in_burst(30 * k, lambda place: place == 2)),
        lambda k: (Stc(30 * k, cut_trail=False), in_burst(30 * k, lambda place: place > 1)),
        lambda k: (Flicker(1e4 / k, 5e4 / k), steady(20 * k, 100 * k)),
        lambda k: (HotPixels(MASK), lambda past, t, x, y, p: not MASK[y, x]),
    ],
)
def test_a_filter_follows_its_rule_however_the_stream_is_cut(make, scale):
    events, (chosen, rule) = stream(scale), make(scale)
    expected = by_rule(events, rule)
    assert 0.01 < len(expected) / len(events) < 0.99
    assert chosen(events) == expected
    edges = [0, 0, 1, *np.sort(np.random.default_rng(0).integers(1, 6000, 60)), 6000]
    pieces = filtered((events[a:b] for a, b in pairwise(edges)), chosen)
    assert Events.concatenate(list(pieces), SIZE) == expected


def test_tonic_agrees():
    # tonic takes every pixel to have fired at time 0.
    events = random_events(0, 4000, SIZE, span_us=1000, start=5000)
    rows = events.to_tonic()
    hot = tonic.identify_hot_pixel(rows, 40_000)
    assert 5 < len(hot) < 100
    for ours, theirs in [
        (Refractory(20, restart=True), tonic.refractory_period_numpy(rows, 20)),
        (BackgroundActivity(3, diagonals=False), tonic.denoise_numpy(rows, 3)),
        (HotPixels.find(events, rate_hz=40_000), tonic.drop_pixel_numpy(rows, hot)),
    ]:
        assert ours(events) == Events.from_tonic(theirs, SIZE)


def test_hot_pixels_stand_out_from_their_neighbours_and_a_busy_patch_does_not():
    noise = random_events(0, 20_000, (64, 48))
    hot, patch = [(0, 0), (20, 30), (21, 30)], [(x, y) for x in (40, 41) for y in (9, 10)]
    x, y = np.tile(np.array(hot + patch).T, 500)
    busy = Events(np.arange(len(x)), x, y, x % 2, noise.size)
    found = HotPixels.find([noise[:0], busy, noise])
    assert [(x, y) for y, x in np.argwhere(found.mask)] == hot
    assert not HotPixels.find(noise[:300]).mask.any()


@pytest.mark.parametrize(("hertz", "kept"), [(100, 0.04), (120, 0.04), (30, 1), (500, 1)])
def test_mains_flicker_goes_and_other_rates_stay(hertz, kept):
    phase = (np.arange(100)[:, None] + [0, 0.05, 0.1, 0.5, 0.55, 0.6]).ravel()
    t = np.rint(phase * 1e6 / hertz + np.random.default_rng(0).normal(0, 10, 600))
    events = Events(t, [0] * 600, [0] * 600, phase % 1 < 0.4, (1, 1))
    assert len(Flicker()(events)) == 600 * kept


def test_a_block_from_the_past_or_from_another_sensor_is_refused():
    events, run = random_events(0), Refractory().start((320, 240))
    run(events[100:])
    with pytest.raises(EvdataError, match="go back in time"):
        run(events[:100])
    with pytest.raises(EvdataError, match="started for 320x240"):
        run(random_events(0, size=SIZE))
    with pytest.raises(EvdataError, match=r"has shape \(9, 12\)"):
        HotPixels(MASK)(events)


def test_a_running_filter_says_which_events_it_keeps():
    events = random_events(0, 3000, SIZE)
    running = Stc().start(SIZE)
    keep = np.concatenate([running.keeps(b) for b in (events[:0], events[:900], events[900:])])
    assert 0 < keep.sum() < len(events)
    assert events[keep] == Stc()(events)
