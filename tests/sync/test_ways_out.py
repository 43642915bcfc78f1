"""What a user can do about a refusal."""

import numpy as np
import pytest

from benchmarks.sync import add_stream
from evdata import EvdataError, stages
from evdata.core.samples import IMU, Frame
from evdata.formats.source import StreamInfo
from tests.support import command
from tests.sync import scenes
from tests.sync.scenes import OFFSET_US, error_us, periodic, record, still, take, wandering


def add_frames(dataset, name, path_of, seconds, host_offset_us=None):
    truth = scenes.frame_times(seconds)
    frames = map(Frame, (truth - OFFSET_US).tolist(), scenes.frames_of(path_of, truth))
    add_stream(dataset, name, StreamInfo("frames", (96, 80), host_offset_us=host_offset_us), frames)
    return truth


def add_imu(dataset):
    rows = np.zeros(100, IMU)
    rows["t"] = 1000 * np.arange(100)
    add_stream(dataset, "imu", StreamInfo("imu"), [rows])


def test_a_span_picks_the_wave_out_of_a_periodic_scene(dataset):
    def path_of(t):
        return wandering(3 * t) if 8 < t < 9.5 else periodic(t)

    truth = scenes.film(dataset, path_of, seconds=12)
    with pytest.raises(EvdataError, match=r"ambiguous.*--span"):
        stages.sync(dataset, span="0-4")
    stages.sync(dataset, span="7.9-9.3")
    assert error_us(dataset, truth) < 2000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"span": "3"}, "START-END"),
        ({"span": "5-2"}, "earlier first"),
        ({"span": "0-inf"}, "earlier first"),
        ({"span": "50-60"}, "too short"),
        ({"span": "0-1", "offset_us": 0}, "only one"),
        ({"stream": "rbg"}, "did you mean 'rgb'"),
        ({"wired_to": "event"}, "did you mean 'events'"),
        ({"wired_to": "rgb"}, "not synced itself"),
        ({"stream": "events", "offset_us": 5}, "another device"),
    ],
)
def test_mistakes_are_named(pair, options, message):
    with pytest.raises(EvdataError, match=message):
        stages.sync(pair, **options)


@pytest.mark.parametrize(
    ("path_of", "host_error_us", "is_found"),
    [(wandering, 1_500_000, True), (periodic, 60_000, True), (periodic, 500_000, False)],
    ids=["a wrong hint is overruled", "a near one breaks a tie", "one between two does not"],
)
def test_host_stamps_are_a_hint(dataset, path_of, host_error_us, is_found):
    events = scenes.events_of(path_of, 4)
    add_stream(dataset, "events", StreamInfo("events", events.size, host_offset_us=0), [events])
    truth = add_frames(dataset, "rgb", path_of, 4, OFFSET_US + host_error_us)
    assert take(dataset).clock("rgb").method == "host"
    if is_found:
        stages.sync(dataset)
        assert error_us(dataset, truth) < 2000
    else:
        with pytest.raises(EvdataError, match="ambiguous"):
            stages.sync(dataset)


def test_a_wired_device_follows_its_partner(dataset):
    scenes.film(dataset, wandering, seconds=3)
    add_imu(dataset)
    assert "cannot sync imu: it has no camera" in stages.sync(dataset).summary
    assert not take(dataset).clock("imu").is_synced
    with pytest.raises(EvdataError, match="choose from rgb, imu"):
        stages.sync(dataset, offset_us=0)

    assert command("sync", dataset, "--wired-to", "rgb").returncode == 0
    assert take(dataset)["imu"].times[0] == take(dataset)["rgb"].times[0] != 0
    stages.sync(dataset, stream="rgb", offset_us=5)
    assert take(dataset)["imu"].times[0] == 5
    stages.sync(dataset, stream="imu", wired_to="events")
    assert take(dataset)["imu"].times[0] == 0


def test_one_refusal_does_not_cost_another_camera_its_clock(dataset):
    record(dataset, scenes.events_of(wandering, 3))
    add_frames(dataset, "capped", still, 3)
    truth = add_frames(dataset, "rgb", wandering, 3)
    assert "cannot sync capped" in stages.sync(dataset).summary
    assert error_us(dataset, truth) < 2000
    assert not take(dataset).clock("capped").is_synced
