import numpy as np
import pytest

from evdata import EvdataError, Events
from evdata.formats.checking import EventCheck
from evdata.formats.ordering import EventCollector, EventOrder
from evdata.formats.source import StreamInfo
from tests.support import random_events


def streamed(check, pieces, size):
    order = EventOrder(check)
    return Events.concatenate([b for p in pieces for b in order.push(p)] + order.finish(), size)


def collected(check, pieces, size):
    collector = EventCollector(check, room=10)
    for piece in pieces:
        collector.push(piece)
    return Events(*collector.finish().columns, size)


@pytest.fixture(params=[streamed, collected])
def ordered(request):
    def order(events, block):
        rows = np.array_split(np.arange(len(events)), -(-len(events) // block))
        check = EventCheck("test", StreamInfo("events", events.size))
        return request.param(check, (events[each] for each in rows), events.size)

    return order


@pytest.mark.parametrize("block", [1, 7, 500, 5000])
@pytest.mark.parametrize("lateness", [5, 90_000])
def test_late_events_take_their_place_however_the_stream_is_cut(ordered, block, lateness):
    events = random_events(block, 3000, span_us=1_000_000)
    events.t += np.random.default_rng(0).integers(0, lateness, len(events))
    assert ordered(events, block) == events[np.argsort(events.t, kind="stable")]


@pytest.mark.parametrize("block", [100, 5000])
def test_a_clock_reset_is_refused_instead_of_interleaved(ordered, block):
    events = random_events(0, 1000, span_us=1_000_000)
    with pytest.raises(EvdataError, match="time runs back"):
        ordered(Events.concatenate([events, events], events.size), block)
