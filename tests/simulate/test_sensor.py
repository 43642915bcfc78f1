import numpy as np
import pytest

from evdata import Events
from evdata.core.errors import FormatError
from evdata.represent import Histogram
from evdata.simulate.sensor import Sensor, simulate_events
from evdata.simulate.stages import SensorOptions

IDEAL = {
    "threshold": 0.25,
    "mismatch": 0,
    "refractory_us": 0,
    "latency_us": 0,
    "noise_hz": 0,
    "hot_pixels": 0,
}


def respond(levels, size=(1, 1), step_us=10_000, **options):
    frames = (
        (n * step_us, np.full(size[::-1], level, np.float32)) for n, level in enumerate(levels)
    )
    return Events.concatenate(
        list(simulate_events(frames, size, SensorOptions(**IDEAL | options))), size
    )


def test_an_ideal_pixel_fires_at_each_crossing():
    events = respond([0, 1.1, 0.1], step_us=11_000)
    np.testing.assert_allclose(events.t, [2500, 5000, 7500, 10_000, 14_850, 17_600, 20_350], atol=1)
    assert events.p.tolist() == [1, 1, 1, 1, 0, 0, 0]


@pytest.mark.parametrize("frames", [2, 23])
def test_the_refractory_period_adds_to_each_interval_at_any_frame_rate(frames):
    events = respond(
        np.linspace(0, 2.2, frames), step_us=22_000 // (frames - 1), refractory_us=1300
    )
    np.testing.assert_allclose(events.t, 2500 + 3800 * np.arange(6), atol=1)


def test_latency_delays_events_and_keeps_them_in_order():
    events = respond([0, 0.26, 0.26], (50, 50), latency_us=1000)
    assert np.mean(events.t) == pytest.approx(9615 + 1000, abs=20)
    assert (np.diff(events.t) >= 0).all()


def test_mismatch_spreads_the_thresholds():
    counts = Histogram()(respond([0, 20], (60, 60), mismatch=0.1))[1]
    assert np.std(20 / counts) / 0.25 == pytest.approx(0.1, rel=0.1)


def test_a_still_scene_gives_noise_and_hot_pixels_at_their_rates():
    counts = Histogram()(respond([0] * 51, (100, 100), noise_hz=2, hot_pixels=3)).sum(axis=0)
    assert (counts > 100).sum() == 3
    assert int(counts[counts < 100].sum()) == pytest.approx(10_000, rel=0.05)


@pytest.mark.parametrize("refractory_us", [0, 100, 2500])
def test_some_pixels_in_parts_of_a_step_give_the_events_of_whole_images(refractory_us):
    random = np.random.default_rng(0)
    options = SensorOptions(**IDEAL | {"refractory_us": refractory_us, "mismatch": 0.1})
    image = random.normal(size=(40, 60)).astype(np.float32)
    whole, sparse = Sensor(0, image, options), Sensor(0, image, options)
    for t in range(0, 60_000, 1024):
        pixels = np.sort(random.choice(image.size, 300, replace=False))
        course = image.flat[pixels] + random.normal(0, 0.5, (4, 300)).astype(np.float32)
        expected = []
        for part, image.flat[pixels] in enumerate(course, 1):
            expected.append(whole.advance(t + 256 * part, image))
        events = sparse.advance_pixels(t + 1024, [(pixels, course)])
        assert len(events) > 10
        assert events == Events.concatenate(expected, whole.size)


def test_a_flash_loses_no_event_however_many_there_are():
    assert (Histogram()(respond([0, 20.1], (64, 64)))[1] == 80).all()


def test_pixels_off_the_sensor_are_refused():
    sensor = Sensor(0, np.zeros((4, 6), np.float32), SensorOptions())
    with pytest.raises(FormatError, match="pixels of the sensor"):
        sensor.advance_pixels(10, [(np.array([24]), np.zeros((1, 1)))])
    with pytest.raises(FormatError, match="does not fit"):
        sensor.advance(10, np.zeros((6, 6), np.float32))
