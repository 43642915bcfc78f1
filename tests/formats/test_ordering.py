import numpy as np
import pytest

from evdata import EvdataError, Events
from evdata.formats.ordering import EventOrder
from evdata.formats.source import StreamInfo
from tests.support import random_events


def ordered(events, block):
    order = EventOrder("test", events.size, StreamInfo("events", events.size))
    pieces = (
        events[np.arange(i, min(i + block, len(events)))] for i in range(0, len(events), block)
    )
    return Events.concatenate(
        [b for piece in pieces for b in order.push(piece)] + order.finish(), events.size
    )


@pytest.mark.parametrize("block", [1, 7, 500, 5000])
@pytest.mark.parametrize("lateness", [5, 90_000])
def test_late_events_take_their_place_however_the_stream_is_cut(block, lateness):
    events = random_events(block, 3000, span_us=1_000_000)
    events.t += np.random.default_rng(0).integers(0, lateness, len(events))
    assert ordered(events, block) == events[np.argsort(events.t, kind="stable")]


@pytest.mark.parametrize("block", [100, 5000])
def test_a_clock_reset_is_refused_instead_of_interleaved(block):
    events = random_events(0, 1000, span_us=1_000_000)
    with pytest.raises(EvdataError, match="time runs back"):
        ordered(Events.concatenate([events, events], events.size), block)
