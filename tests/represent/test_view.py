import cv2
import numpy as np
import pytest

from evdata import EvdataError, Events, make_boxes
from evdata.core.boxes import corners
from evdata.core.camera import Camera
from evdata.represent import Histogram, View
from tests.support import random_events

SIZE = (160, 120)
BARREL = Camera(
    model="radtan", size=SIZE, focal=(150, 148), centre=(81, 58), coefficients=(-0.3, 0.1, 0.002, 0)
)


def filled(x, y, w, h):
    rows, columns = np.mgrid[y : y + h, x : x + w].reshape(2, -1)
    return Events(np.arange(w * h), columns, rows, np.ones(w * h), SIZE)


@pytest.mark.parametrize("view", [View(scale=0.25), View(size=[40, 30])])
def test_scaling_down_sums_blocks_of_pixels(view):
    events = random_events(0, 9000, SIZE)
    blocks = Histogram()(events).reshape(2, 30, 4, 40, 4)
    assert np.array_equal(Histogram(view=view)(events), blocks.sum((2, 4)))


def test_a_crop_beyond_the_sensor_is_padded():
    events = random_events(0, 9000, SIZE)
    view = View(crop=(-3, 100, 170, 32), swap_polarity=True)
    expected = np.pad(Histogram()(events)[::-1, 100:], [(0, 0), (0, 12), (3, 7)])
    assert np.array_equal(Histogram(view=view)(events), expected)


def test_undistortion_agrees_with_opencv():
    events = filled(0, 0, *SIZE)
    ideal = cv2.undistortPoints(
        np.stack([events.x, events.y], -1)[:, None].astype(float),
        BARREL.matrix,
        BARREL.distortion,
        P=BARREL.matrix,
        criteria=(cv2.TERM_CRITERIA_COUNT, 100, 0),
    )[:, 0].round()
    inside = ((ideal >= 0) & (ideal < SIZE)).all(1)
    assert 0.5 < inside.mean() < 0.95
    expected = Events(events.t[inside], *ideal[inside].T, events.p[inside], SIZE)
    assert View(undistort=BARREL)(events) == expected


@pytest.mark.parametrize(
    "view",
    [
        View(undistort=BARREL),
        View(crop=(30, 5, 100, 100), size=(50, 25)),
        View(crop=(4, 2, 40, 40), after=View(undistort=BARREL, scale=0.5)),
    ],
)
def test_a_box_stays_around_its_events(view):
    boxes = make_boxes(t=0, x=[15, 200], y=12, w=[120, 5], h=30, track_id=[7, 8])
    moved, seen = view.boxes(boxes, SIZE), view(filled(15, 12, 120, 30))
    assert seen.size == view.size_for(SIZE)
    assert moved["track_id"].tolist() == [7]
    hull = [seen.x.min(), seen.y.min(), seen.x.max() + 1, seen.y.max() + 1]
    np.testing.assert_allclose(corners(moved)[0], hull, atol=0.8)
    assert not len(view.boxes(boxes[:0], SIZE))


def test_a_camera_of_another_size_is_refused():
    with pytest.raises(EvdataError, match="calibrated at 160x120, and the events are 320x240"):
        Histogram(view=View(undistort=BARREL))(random_events(0))
