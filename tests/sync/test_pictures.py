import cv2
import numpy as np
import pytest

import evdata
from benchmarks.sync import add_stream, measure
from benchmarks.sync import film as film_rig
from benchmarks.sync_rigs import Rig
from evdata import EvdataError, Events, stages
from evdata.core.samples import Frame
from evdata.formats.source import StreamInfo
from evdata.represent.brightness import log_brightness
from evdata.simulate.sensor import simulate_events
from evdata.simulate.stages import SensorOptions
from tests.support import raw_file, real, video_file
from tests.sync import scenes
from tests.sync.scenes import OFFSET_US, error_us, film, periodic, record, still, take, wandering


def test_a_calibrated_rig_syncs_within_its_stated_uncertainty(flights):
    stages.sync(flights)
    for recording in evdata.open(flights).values():
        clock, truth = recording.clock("rgb"), recording.record.true_clocks["rgb"]
        assert abs(clock.offset_us - truth.offset_us) < 2 * clock.uncertainty_us < 6000
        assert clock.drift_ppm == 0
    version = evdata.open(flights).version
    assert (stages.sync(flights).status, evdata.open(flights).version) == ("unchanged", version)


def test_offset_and_drift_are_found_with_no_calibration(dataset):
    truth = film(dataset, wandering, seconds=120, drift_ppm=50, step_s=0.01)
    stages.sync(dataset)
    assert take(dataset).clock("rgb").drift_ppm == pytest.approx(
        50, abs=10
    )  # as 2 ppm in ten minutes
    assert error_us(dataset, truth) < 1500


@pytest.mark.parametrize("seed", [7, 21], ids=["two distances", "small object"])
def test_rolling_shutter_and_another_sensor_model(dataset, seed):
    rig = Rig(seed, seconds=3)
    assert rig.readout_s > 0.01
    film_rig(rig, dataset)
    result = measure(take(dataset), "rgb", rig.true_times)
    assert result.error_ms < min(1.5, 3 * result.uncertainty_ms)


def test_a_hand_held_rig_with_clocks_an_epoch_apart(tmp_path, dataset):
    texture = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 1, (400, 400)), (0, 0), 3)
    texture = (128 + 60 * texture / texture.std()).clip(10, 245)

    def view(t, size, zoom):
        shift = np.divide(size, 2) - zoom * (200 + 40 * wandering(t))
        return cv2.warpAffine(texture, np.c_[zoom * np.eye(2), shift], size)

    epoch, size = 1_700_000_000_000_000, (120, 90)
    light = ((epoch + t, log_brightness(view(t / 1e6, size, 1))) for t in range(0, 3_000_000, 4000))
    events = Events.concatenate(
        list(simulate_events(light, size, SensorOptions(latency_us=0))), size
    )
    np.savetxt(tmp_path / "a.txt", np.transpose(events.columns), "%d")
    video_file(
        tmp_path / "a.mp4", [view(0.4 + n / 25, (200, 160), 1.4).astype("u1") for n in range(75)]
    )
    stages.ingest(dataset, "take", [tmp_path / "a.txt", tmp_path / "a.mp4"])
    stages.sync(dataset)
    assert abs(evdata.open(dataset)["take"].clock("rgb").offset_us - epoch - 400_000) < 3000
    alignment = evdata.open(dataset)["take"].record.alignments["rgb"]
    assert alignment.onto == "events"
    assert np.allclose(alignment.warp([[100, 80], [170, 38]]), [[60, 45], [110, 15]], atol=0.5)


@pytest.mark.parametrize("flips", [(-1, -1), (-1, 1)], ids=["upside down", "mirrored"])
def test_a_camera_that_runs_the_other_way(dataset, flips):
    truth = scenes.frame_times(4)
    frames = scenes.frames_of(lambda t: wandering(t) * flips, truth)
    record(dataset, scenes.events_of(wandering, 4), frames)
    stages.sync(dataset)
    assert error_us(dataset, truth) < 2000
    place = np.array([0.5, -0.4])
    found = take(dataset).record.alignments["rgb"].warp([47.5, 39.5] + 21 * place * flips)
    assert np.allclose(found, [31.5, 23.5] + 17 * place, atol=0.3)


def test_depth_syncs_to_events(dataset):
    truth, random = scenes.frame_times(4), np.random.default_rng(0)
    record(dataset, scenes.events_of(wandering, 4))
    depths = np.where(np.array(scenes.frames_of(wandering, truth)) < 140, 900, 2500)
    depths = (depths * (random.random(depths.shape) > 0.03)).astype(np.uint16)
    frames = map(Frame, (truth - OFFSET_US).tolist(), depths)
    add_stream(dataset, "depth", StreamInfo("depth", (96, 80), depth_scale=0.001), frames)
    stages.sync(dataset)
    assert error_us(dataset, truth, "depth") < 3000


def test_events_sync_to_events(tmp_path, dataset):
    right = scenes.events_of(lambda t: wandering(t + 0.4), 3, scenes.FRAME_LENS, threshold=0.35)
    right.t += 9_000_000
    record(dataset, scenes.events_of(wandering, 4, threshold=0.15))
    stages.ingest(dataset, "take", f"right={raw_file(tmp_path / 'right.raw', right)}")
    stages.sync(dataset)
    assert take(dataset).clock("right").offset_us == pytest.approx(-8_600_000, abs=1500)


def test_frames_sync_to_frames_where_there_are_no_events(tmp_path, dataset):
    truth = scenes.frame_times(4)
    first = [scenes.picture(wandering(n / 25), scenes.EVENT_LENS).astype("u1") for n in range(100)]
    left = video_file(tmp_path / "left.mp4", first)
    right = video_file(tmp_path / "right.mp4", scenes.frames_of(wandering, truth))
    stages.ingest(dataset, "take", [f"left={left}", f"right={right}"])
    stages.sync(dataset)
    assert error_us(dataset, truth, "right") < 3000


@pytest.mark.parametrize(
    ("path_of", "message"),
    [
        (still, "static"),
        (periodic, "ambiguous"),
        (lambda t: np.array([t / 2 - 1, 0]), r"ambiguous|too steady"),
        (lambda t: np.sin([3 * t, 3 * t + np.pi / 2]), r"ambiguous|too steady"),
    ],
    ids=["static", "periodic", "steady", "circling"],
)
def test_scenes_that_cannot_tell_are_refused_but_take_a_given_offset(dataset, path_of, message):
    film(dataset, path_of, seconds=4)
    with pytest.raises(EvdataError, match=message):
        stages.sync(dataset)
    assert not take(dataset).clock("rgb").is_synced
    stages.sync(dataset, offset_us=OFFSET_US)
    stages.sync(dataset)
    assert take(dataset)["rgb"].times[0] == OFFSET_US


@pytest.mark.parametrize("lost", [slice(100, 101), slice(160, 165)], ids=["one", "five, late"])
def test_frames_lost_with_no_gap_in_their_times_are_refused(dataset, lost):
    frames = scenes.frames_of(wandering, scenes.frame_times(8))
    del frames[lost]
    record(dataset, scenes.events_of(wandering, 8), frames)
    with pytest.raises(EvdataError, match="frames were lost"):
        stages.sync(dataset)


def test_a_short_wave_in_a_long_still_recording_is_enough(dataset):
    truth = film(dataset, lambda t: wandering(2 * np.clip(t, 20, 21.5)), seconds=40, step_s=0.008)
    stages.sync(dataset)
    assert error_us(dataset, truth) < 2000


def test_unrelated_streams_are_refused(pair):
    with pytest.raises(EvdataError, match="match at no offset"):
        stages.sync(pair)


def test_a_shared_clock_is_only_checked(dataset):
    stages.ingest(dataset, "take", real("paired/cradle_davis346.aedat4"))
    before = evdata.open(dataset)["take"]["rgb"].times
    stages.sync(dataset)
    recording = evdata.open(dataset)["take"]
    assert np.array_equal(recording["rgb"].times, before)
    assert abs(recording.record.syncs["rgb"].offset_us) < 2750


def test_real_events_and_frames_on_separate_clocks(tmp_path, dataset):
    stages.ingest(dataset, "davis", real("paired/cradle_davis346.aedat4"))
    davis = evdata.open(dataset)["davis"]
    events = davis["events"].window(*davis["events"].span)
    first_frame = davis["rgb"].times[0] - events.t[0]
    events.t -= events.t[0]
    files = [
        raw_file(tmp_path / "a.raw", events),
        video_file(tmp_path / "a.mp4", list(davis["rgb"])),
    ]
    stages.ingest(dataset, "apart", files)
    stages.sync(dataset, "apart")
    assert abs(evdata.open(dataset)["apart"]["rgb"].times[0] - first_frame) < 2750


def test_parallax_that_passes_for_time_gives_no_confident_offset(dataset):
    # The fit is 27 ms off here, and neither its scatter nor its correlation shows that.
    stages.simulate_board(dataset, seconds=4, width=160, seed=5)
    with pytest.raises(EvdataError, match="too slow or too steady"):
        stages.sync(dataset)
