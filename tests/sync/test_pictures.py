import cv2
import numpy as np
import pytest

import evdata
from evdata import EvdataError, Events, stages
from evdata.formats.prophesee_raw import write_raw
from evdata.represent.brightness import log_brightness
from evdata.simulate.sensor import simulate_events
from evdata.simulate.stages import SensorOptions
from tests.support import raw_file, real, video_file


def wandering(t):
    return np.sin([1.9 * t, 2.7 * t + 1]) * 0.6 + np.sin([5.3 * t + 2, 0.77 * t]) * 0.4


def film(tmp_path, dataset, path_of, seconds, offset_s=0.137, drift_ppm=0, step_s=0.004):
    """A blob, seen by a 64x48 event camera and by a 96x80 video camera with a wider view."""

    def picture(t, size, pixels_per_unit):
        x, y = np.subtract(size, 1) / 2 + path_of(t) * pixels_per_unit
        across, down = (
            np.exp(-(((np.arange(n) - c) / (0.25 * pixels_per_unit)) ** 2))
            for n, c in zip(size, (x, y), strict=True)
        )
        return 200 - 170 * np.outer(down, across)

    light = (
        (round(t * 1e6), log_brightness(picture(t, (64, 48), 17)))
        for t in np.arange(0, seconds, step_s)
    )
    write_raw(
        tmp_path / "a.raw", simulate_events(light, (64, 48), SensorOptions(latency_us=0)), (64, 48)
    )
    instants = offset_s + np.arange(int((seconds - 0.3) * 25)) / 25 * (1 + drift_ppm / 1e6)
    video_file(tmp_path / "a.mp4", [picture(t, (96, 80), 21).astype(np.uint8) for t in instants])
    stages.ingest(dataset, "take", [tmp_path / "a.raw", tmp_path / "a.mp4"])
    return instants * 1e6


def test_a_calibrated_rig_syncs_within_its_stated_uncertainty(flights):
    stages.sync(flights)
    for recording in evdata.open(flights).values():
        clock, truth = recording.clock("rgb"), recording.record.true_clocks["rgb"]
        assert abs(clock.offset_us - truth.offset_us) < 3 * clock.uncertainty_us < 6000
        assert clock.drift_ppm == 0
    version = evdata.open(flights).version
    assert (stages.sync(flights).status, evdata.open(flights).version) == ("unchanged", version)


def test_offset_and_drift_are_found_with_no_calibration(tmp_path, dataset):
    truth = film(tmp_path, dataset, wandering, seconds=240, drift_ppm=50, step_s=0.01)
    stages.sync(dataset)
    recording = evdata.open(dataset)["take"]
    assert recording.clock("rgb").drift_ppm == pytest.approx(50, abs=10)
    assert np.abs(recording["rgb"].times - truth).max() < 3000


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


@pytest.mark.parametrize(
    ("path_of", "message"),
    [
        (lambda t: np.zeros(2), "nothing moves"),
        (lambda t: np.sin([2 * np.pi * t, 4 * np.pi * t]), "ambiguous"),
        (lambda t: np.array([t / 2 - 1, 0]), r"ambiguous|too steady"),
    ],
    ids=["static", "periodic", "steady"],
)
def test_scenes_that_cannot_tell_are_refused_but_take_a_given_offset(
    tmp_path, dataset, path_of, message
):
    film(tmp_path, dataset, path_of, seconds=4)
    with pytest.raises(EvdataError, match=message):
        stages.sync(dataset)
    assert not evdata.open(dataset)["take"].clock("rgb").is_synced
    stages.sync(dataset, offset_us=137_000)
    stages.sync(dataset)
    assert evdata.open(dataset)["take"]["rgb"].times[0] == 137_000


def test_a_short_wave_in_a_long_still_recording_is_enough(tmp_path, dataset):
    film(tmp_path, dataset, lambda t: wandering(2 * np.clip(t, 30, 31.5)), seconds=60, step_s=0.008)
    stages.sync(dataset)
    assert abs(evdata.open(dataset)["take"].clock("rgb").offset_us - 137_000) < 3000


def test_unrelated_streams_are_refused(pair):
    with pytest.raises(EvdataError, match="match at no offset"):
        stages.sync(pair)


def test_a_shared_clock_is_only_checked(dataset):
    stages.ingest(dataset, "take", real("paired/cradle_davis346.aedat4"))
    before = evdata.open(dataset)["take"]["rgb"].times
    stages.sync(dataset)
    recording = evdata.open(dataset)["take"]
    assert np.array_equal(recording["rgb"].times, before)
    assert abs(recording.record.syncs["rgb"].offset_us) < 4000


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
    assert abs(evdata.open(dataset)["apart"]["rgb"].times[0] - first_frame) < 4000
