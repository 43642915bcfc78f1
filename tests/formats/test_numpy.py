import numpy as np
import pytest

import evdata
from evdata import EvdataError
from tests.support import random_events

EPOCH = 1_700_000_000_000_000
EVENTS = random_events(0, 300_000, span_us=1_000_000, start=EPOCH)
T, X, Y, P = EVENTS.columns
SIGNS = P.astype(np.int8) * 2 - 1
LAYOUTS = {
    "x, y, p, t": {"data": np.c_[X, Y, P, T]},
    "rows": {"events": np.stack([T / 1e6, X, Y, SIGNS])},
    "Fortran": {"events": np.asfortranarray(np.c_[X, Y, T, P])},
    "xy": {"xy": np.c_[X, Y], "t": T * 1000, "p": P > 0},
    "long names": {
        "Timestamps": T,
        "X": X[:, None],
        "Y": Y.astype(">i4"),
        "polarity": SIGNS,
        "label": 3,
    },
    "fields": {"event_data": np.rec.fromarrays([X, Y, T, P > 0], names="x,y,t,p")},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_result_whatever_the_layout(tmp_path, layout):
    np.savez(tmp_path / "a.npz", **LAYOUTS[layout])
    assert evdata.read_events(tmp_path / "a.npz") == EVENTS


def test_a_stated_size_is_kept(tmp_path):
    np.savez(tmp_path / "a.npz", t=T, x=X, y=Y, p=P, width=640, height=480)
    assert evdata.read_events(tmp_path / "a.npz").size == (640, 480)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"image": np.zeros((9, 9))}, r"holds image \(9, 9\)"),
        ({"events": np.array([{}], object)}, "one table of four columns"),
        ({"t": T, "x": X[1:], "y": Y, "p": P}, "differ in length"),
        ({"t": T, "x": X, "y": Y, "p": X % 4}, "polarity runs from 0 to 3"),
        ({"t": T, "x": X / 2, "y": Y, "p": P}, "x has fractions"),
        ({"t": T * np.nan, "x": X, "y": Y, "p": P}, "NaN"),
    ],
)
def test_other_arrays_are_refused_by_name(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(EvdataError, match=message):
        evdata.read_events(tmp_path / "a.npz")
