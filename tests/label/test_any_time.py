import pytest

from evdata import make_boxes
from evdata.core.boxes import Origin
from evdata.core.labels import Labels

LABELS = Labels.of(
    "rgb",
    ["drone"],
    make_boxes(
        t=[0, 0, 100, 200, 900], x=[0, 50, 10, 30, 70], y=0, w=5, h=5, track_id=[1, 2, 1, 1, 1]
    ),
    [0, 100, 200, 900],
)


@pytest.mark.parametrize(
    ("t", "x"),
    [(0, [0, 50]), (30, [3, 50]), (70, [7]), (175, [25]), (230, [30]), (500, []), (-20, [0, 50])],
)
def test_tracks_are_read_between_instants_but_not_across_unlabelled_time(t, x):
    boxes = LABELS.interpolated(t)
    assert boxes["x"].tolist() == pytest.approx(x)
    assert (boxes["t"] == t).all()


def test_only_a_box_between_instants_is_marked_interpolated():
    origins = [LABELS.interpolated(t)["origin"].item() for t in (100, 150)]
    assert origins == [Origin.WRITTEN, Origin.INTERPOLATED]
