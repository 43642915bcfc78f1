import numpy as np
import pytest

from evdata import EvdataError, Events


@pytest.mark.parametrize("p", [[1, 0], [1, -1], [True, False], [1.0, 0.0]])
def test_every_polarity_spelling_gives_one_result(p):
    events = Events([1, 2], [3, 4], [5, 6], p, (10, 10))
    assert events.p.tolist() == [1, 0]
    assert [column.dtype for column in events.columns] == [np.int64, np.uint16, np.uint16, np.uint8]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"p": [0, 3]}, "p holds 3"),
        ({"x": [0, 10]}, "x holds 10"),
        ({"y": [-1, 0]}, "y holds -1"),
        ({"x": [0, 65536]}, "x holds 65536"),
        ({"t": [0.001, 0.002]}, "whole microseconds"),
        ({"t": [1]}, "one length"),
    ],
)
def test_values_that_would_be_misread_are_refused(columns, message):
    with pytest.raises(EvdataError, match=message):
        Events(**{"t": [1, 2], "x": [0, 0], "y": [0, 0], "p": [0, 1]} | columns, size=(10, 10))


@pytest.mark.parametrize("span", [200, 60_000, 10**12])
def test_time_order_is_stable(span):
    t = 10**15 + np.random.default_rng(0).integers(0, span, 1000)
    events = Events(t, np.arange(1000), np.zeros(1000), np.zeros(1000), (1000, 1))
    assert events.in_time_order().x.tolist() == sorted(range(1000), key=t.__getitem__)


def test_events_convert_to_and_from_tonics_arrays():
    events = Events([5, 2**60], [0, 32_767], [3, 1], [1, 0], (32_768, 4))
    rows = events.to_tonic()
    assert rows.tolist() == [(0, 3, 5, 1), (32_767, 1, 2**60, 0)]
    theirs = rows.astype([("x", "i2"), ("y", "i2"), ("t", "i8"), ("p", bool)])
    assert Events.from_tonic(theirs, (32_768, 4, 2)) == events
    with pytest.raises(EvdataError, match="no field 'y'"):
        Events.from_tonic(rows[["x", "t", "p"]], events.size)
