import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import evdata
from evdata import EvdataError, stages
from evdata.core.boxes import corners
from evdata.core.camera import Camera
from evdata.core.samples import IMU, make_rows
from evdata.represent import Histogram
from evdata.represent.steadying import Gyroscope, Mount, steadied
from evdata.simulate.scene import drone_rig
from evdata.simulate.shake import Shake
from evdata.tasks.drone.gyro_fit import fit_mount
from evdata.tasks.drone.live_shake import LiveSteadier
from evdata.tasks.drone.shake import Steadier, SteadySamples
from evdata.tasks.loading import WindowDataset
from evdata.tasks.samples import Samples
from tests.support import real

EPOCH_US = 1_700_000_000_000_000
FISHEYE = Camera(model="equidistant", size=(640, 480), focal=(260, 260), centre=(318, 243))


def stars_seen(camera, shake, seconds, start_us):
    """Events of fixed points during a window, with where each point lies in its middle."""
    random = np.random.default_rng(0)
    middle = shake.rig_from_world(seconds)[:3, :3]
    places = random.uniform(0.2, 0.8, (200, 2)) * camera.size
    after = np.linspace(-16_666, 16_666, len(places)).astype(int)
    poses = np.array([shake.rig_from_world(seconds + us / 1e6)[:3, :3] for us in after])
    seen = camera.project(np.einsum("nij,nj->ni", poses, camera.unproject(places) @ middle))
    t = start_us + round(seconds * 1e6)
    return (
        evdata.Events(t + after, *np.rint(seen).T, np.ones(len(t + after)), camera.size),
        t,
        places,
    )


def errors(events, places):
    return np.hypot(*(np.c_[events.x, events.y] - places).T)


@pytest.mark.parametrize("camera", [drone_rig()["events"], FISHEYE])
def test_fixed_points_go_to_where_they_are_seen_at_the_instant(camera):
    shake = Shake(4, seed=3)
    mount = Mount(
        camera=camera,
        camera_from_imu=shake.camera_from_imu.as_matrix().tolist(),
        delay_us=shake.delay_us,
        bias=shake.bias.tolist(),
    )
    gyroscope = Gyroscope(shake.imu_rows(EPOCH_US, 1))
    for seconds in (0.2, 0.5, 0.8):
        events, t, places = stars_seen(camera, shake, seconds, EPOCH_US)
        assert errors(events, places).max() > 6
        left = errors(steadied(events, t, gyroscope, mount), places)
        assert left.mean() < 0.6  # rounding to pixels twice gives 0.52
        assert left.max() < 1.5


def test_gaps_and_unreadable_samples_turn_nothing():
    t = np.r_[0:100_000:1000, 900_000:1_000_000:1000]
    rows = make_rows(IMU, t, 0, (0, 1, 0))
    rows["angular_velocity"][10] = np.nan
    angles = Gyroscope(rows).angles(0, [-5_000, 50_000, 200_000, 800_000, 950_000], (0, 0.5, 0))
    np.testing.assert_allclose(angles[:, 1], [0, 0.025, 0.0495, 0.0495, 0.0745], atol=1e-9)


@pytest.mark.parametrize(
    "is_known", [True, False], ids=["calibrated", "mirrored, no lens or clock"]
)
def test_the_mount_is_found_from_the_events(shaky, is_known):
    recording, shake = evdata.open(shaky)["flight-02"], Shake(1, seed=2)
    events, camera, rows = recording.events(), recording.rig["events"], recording["imu"].rows.copy()
    start_us = int(rows["t"][0]) - shake.delay_us
    rows["t"] += (offset_us := 0 if is_known else EPOCH_US)
    rows["angular_velocity"] *= (handedness := 1 if is_known else -1)
    gyroscope = Gyroscope(rows)
    mount = fit_mount(
        events, events.span, gyroscope, *(camera, 0) if is_known else (None, None)
    ).mount
    assert abs(mount.delay_us - offset_us - shake.delay_us) < 2500
    off = (
        Rotation.from_matrix(np.multiply(handedness, mount.camera_from_imu))
        * shake.camera_from_imu.inv()
    )
    assert np.degrees(off.magnitude()) < 12
    before, after = [], []
    for seconds in np.linspace(0.1, 0.9, 5):
        stars, t, places = stars_seen(camera, shake, seconds, start_us)
        before.append(errors(stars, places).mean())
        after.append(errors(steadied(stars, t, gyroscope, mount), places).mean())
    assert np.mean(after) < 0.75 < 1.3 < np.mean(before)


def test_a_gyroscope_that_moved_otherwise_or_not_at_all_is_refused(shaky):
    events = evdata.open(shaky)["flight-02"].events()
    for degrees, reason in ((3, "does not explain"), (0, "stands still")):
        gyroscope = Gyroscope(Shake(degrees, seed=9).imu_rows(events.span[0], 1))
        with pytest.raises(EvdataError, match=reason):
            fit_mount(events, events.span, gyroscope, drone_rig()["events"], likely_delay_us=0)


def test_training_frames_get_sharper_and_boxes_stay_on_the_drone(shaky):
    dataset = evdata.open(shaky)
    raw, steady = (kind(dataset, None, "truth.events") for kind in (Samples, SteadySamples))
    assert steady.notes[0].startswith("flight-02: steadied")
    lit, on_drone = np.zeros(2), np.zeros(2)
    for which, samples in enumerate((raw, steady)):
        for sample, item in zip(samples, WindowDataset(samples, Histogram()), strict=True):
            counts = item["events"].numpy().sum(axis=0)
            lit[which] += np.count_nonzero(counts)
            for left, top, right, bottom in np.rint(corners(sample.boxes)).astype(int):
                on_drone[which] += counts[top:bottom, left:right].sum()
    assert lit[1] < 0.85 * lit[0]
    assert on_drone[1] > on_drone[0]


def test_a_live_camera_is_steadied_once_a_fit_holds(shaky, monkeypatch):
    monkeypatch.setattr("evdata.tasks.drone.live_shake._MEMORY_US", 700_000)
    recording = evdata.open(shaky)["flight-02"]
    steadier, lit = LiveSteadier(recording.rig["events"]), []
    for window in recording.events().windows(33_333):
        (t0, t1), events = window.span, window.events()
        result = steadier(events, (t0 + t1) // 2, recording["imu"].window(t0, t1))
        lit.append([np.count_nonzero(Histogram()(each)) for each in (events, result)])
        if steadier._fitting:
            steadier._fitting.result()
    raw, steady = np.transpose(lit)
    assert (raw[:20] == steady[:20]).all()
    assert steady[24:].sum() < 0.9 * raw[24:].sum()
    assert steadier.note.startswith("steadied in")


def test_a_real_davis_that_rolls_is_steadied_and_one_at_rest_is_left_alone(dataset):
    stages.ingest(dataset, "rolls", [real("events/disk_davis240.aedat")])
    stages.ingest(dataset, "rests", [real("paired/cradle_davis346.aedat4")])
    rolls, rests = (Steadier(evdata.open(dataset)[name]) for name in ("rolls", "rests"))
    fit = rolls.stretches[0].fit
    assert fit.gain > 0.15
    assert abs(fit.mount.camera_from_imu[2][2]) > 0.95  # its IMU lies flat behind the sensor
    assert rests.note == "not steadied, since the camera stands still"
