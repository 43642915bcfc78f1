import time

import numpy as np
import pytest

import evdata
from evdata import Events
from evdata.tasks.ball.see.detect import detect_events
from evdata.tasks.ball.see.detector import Detector
from evdata.tasks.ball.see.hough import find_circles, sector
from evdata.tasks.ball.see.live import LiveDetector
from tests.support import random_events, real
from tests.tasks.ball.see.scenes import SIZE, Flight, as_events, distractors

FLIGHT = Flight(8, 4)


@pytest.fixture(scope="module")
def events():
    return as_events(FLIGHT.rows(), distractors(FLIGHT.duration_us))


def packets(events, count):
    return [events[start : start + count] for start in range(0, len(events), count)]


@pytest.mark.parametrize(
    ("radius", "speed", "light", "sensor"),
    [
        (4, 0.8, 0.8, {}),
        (20, 4, 0.08, {}),
        (20, 25, 0.9, {}),
        (10, 5, 0.7, {"jitter_us": 100, "noise_hz": 20}),
        (10, 3, 0.5, {"kept": 0.2}),
    ],
)
def test_it_follows_a_ball_of_any_size_and_speed_past_distractors(radius, speed, light, sensor):
    flight = Flight(radius, speed, light)
    found = detect_events(as_events(flight.rows(), distractors(flight.duration_us), **sensor))
    errors = flight.errors(found)
    assert len(found) / flight.duration_us * 1e6 > 8300
    assert errors.mean() < 0.5 and errors.max() < radius / 2
    assert found["radius"].mean() == pytest.approx(radius, abs=0.3)
    assert np.median(found["vx"]) == pytest.approx(1000 * speed, rel=0.02)


def test_without_a_ball_it_finds_none():
    assert not len(detect_events(as_events(distractors(200_000))))
    assert not len(detect_events(random_events(0, 200_000)))
    assert not len(detect_events(Events.allocate(0, SIZE)))


def test_detections_rest_on_new_past_events_however_those_are_cut(events):
    whole = detect_events(events)
    assert np.array_equal(detect_events(packets(events, 37)), whole)
    earlier = detect_events(events[events.t < 50_000])
    assert len(earlier) > 500 and np.array_equal(earlier, whole[: len(earlier)])
    assert np.diff(events.t.searchsorted(whole["t"])).min() > 0


@pytest.mark.parametrize("start", [-(2**16), 2**50])
def test_the_clock_may_start_anywhere(events, start):
    whole, moved = detect_events(events), events[:]
    moved.t = events.t + start
    assert np.array_equal(detect_events(moved)[["x", "y"]], whole[["x", "y"]])


def test_it_is_silent_while_the_ball_is_hidden_and_then_recovers(events):
    found = detect_events(events[(events.x < 150) | (events.x > 195) | (events.y < 100)])
    assert not ((found["x"] > 160) & (found["x"] < 186)).any()
    assert found["x"][found["x"] > 186].min() < 225 and FLIGHT.errors(found).max() < 2


def test_stc_serves_as_well_as_trail(events):
    found = Detector(SIZE, bursts="stc")(events)
    assert len(found) > 1200 and FLIGHT.errors(found).mean() < 0.4


def test_two_threads_follow_a_live_camera(events):
    def camera():
        for packet in packets(events, 1000):
            time.sleep(0.002)
            yield "left", packet

    steps = list(LiveDetector({"left": SIZE}).run(camera()))
    found = np.concatenate([rows for _, _, rows in steps])
    assert sum(len(packet) for _, packet, _ in steps) == len(events)
    assert len(found) > 500 and FLIGHT.errors(found).mean() < 0.3


def test_a_failing_camera_fails_the_live_detector(events):
    def camera():
        yield "left", events[:100]
        raise OSError("unplugged")

    with pytest.raises(OSError, match="unplugged"):
        list(LiveDetector({"left": SIZE}).run(camera()))


def test_hough_finds_a_circle_among_lines_anywhere_in_its_box():
    random, line = np.random.default_rng(0), np.arange(200)
    for _ in range(30):
        radius = random.uniform(4, 22)
        x, y = random.uniform((30, 30), (170, 70))
        angles = np.linspace(0, 2 * np.pi, 200)
        ring = np.c_[x + radius * np.cos(angles), y + radius * np.sin(angles)].round()
        pixels = np.r_[np.c_[line, 0 * line + 99], np.c_[0 * line, line], ring]
        points = np.c_[pixels, np.full(len(pixels), 500)].T.astype(np.int32, "C")
        best = find_circles(points, (0, 0, 200, 100), 1000, (3.0, 26.0))[0]
        assert best[:3] == pytest.approx((x, y, radius), abs=0.4)
        assert not len(find_circles(points, (0, 0, 200, 100), 100, (3.0, 26.0)))


def test_sectors_are_sixteenths_of_the_angle():
    for angle in np.random.default_rng(0).uniform(0, 2 * np.pi, 200):
        assert sector(np.cos(angle), np.sin(angle)) == angle // (np.pi / 8)


def test_it_follows_the_swinging_ball_of_a_real_cradle():
    events = evdata.read_events(real("paired/cradle_davis346.aedat4"))
    found = detect_events(events)
    ms = (found["t"] - events.t[0]) / 1000
    # Read from pictures of the events: in from the left, out to the right, and back.
    for when, x, y in ((120, 61, 157), (170, 294, 152), (445, 268, 154), (490, 40, 154)):
        near = found[np.argmin(abs(ms - when))]
        assert abs(ms - when).min() < 1 and np.hypot(near["x"] - x, near["y"] - y) < 5
    assert not ((found["x"] > 95) & (found["x"] < 225)).any()
    assert np.median(found["radius"]) == pytest.approx(20, abs=1)


@pytest.mark.parametrize("size", [(1, 1), (7, 300), (64, 48)])
def test_a_flood_of_events_with_long_pauses_is_no_ball(size):
    events = random_events(1, 60_000, size, 30_000)
    events.t[30_000:] += 10**10
    assert len(detect_events(events)) < 20


def test_a_slow_ball_is_picked_up_within_a_few_radii():
    flight = Flight(12, 0.4, length=120)
    found = detect_events(as_events(flight.rows()))
    assert found["x"][0] < 40 + 6 * 12 and flight.errors(found).mean() < 0.3
