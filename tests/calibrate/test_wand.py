import numpy as np
import pytest

import evdata
from evdata import EvdataError, stages
from evdata.calibrate.find.markers import track_wand
from evdata.formats.calibration.boards import Wand
from evdata.formats.calibration.wand_tracks import read_wand_tracks
from tests.calibrate.scenes import MATRIX, SIZE, pose_error, target_file
from tests.calibrate.test_events import stream_of
from tests.calibrate.test_rigs import pose
from tests.calibrate.test_world import import_rig
from tests.support import raw_file

CAMERAS = [
    pose(translation=(0, 0, 2.5)) @ pose(turn)
    for turn in ((0, 0, 0), (0.3, 1.2, 0), (-0.5, -1, 0.2))
]


def markers(seconds, camera):
    state = np.sin(np.outer(seconds, [0.9, 1.3, 0.7, 1.1, 1.7]) + np.arange(5))
    along = np.c_[np.cos(3 * state[:, 3]), np.sin(3 * state[:, 3]), 0.6 * state[:, 4]]
    along /= np.linalg.norm(along, axis=1, keepdims=True)
    points = 0.5 * state[:, None, :3] + along[:, None] * np.array([[0], [0.13], [0.39]])
    inside = (points @ camera[:3, :3].T + camera[:3, 3]) @ MATRIX.T
    return inside[..., :2] / inside[..., 2:]


def test_tracks_alone_give_lenses_and_poses(dataset, tmp_path):
    seconds, tracks = np.arange(0, 30, 0.1), {}
    for n, camera in enumerate(CAMERAS):
        pixels = markers(seconds, camera).reshape(-1, 6) + np.random.default_rng(n).normal(
            0, 0.05, (300, 6)
        )
        pixels[40 * n : 40 * n + 30] = -1
        tracks[f"c{n}"] = tmp_path / f"{n}.csv"
        np.savetxt(tracks[f"c{n}"], np.c_[seconds * 1e9, pixels], "%.3f", ";")
    options = {"target": target_file(tmp_path, "wand"), "tracks": tracks}
    with pytest.raises(EvdataError, match="give --size"):
        stages.calibrate(dataset, "wand", **options)
    stages.calibrate(dataset, "wand", size="480x360", **options)
    rig = evdata.open(dataset)["wand"].rig
    np.testing.assert_allclose(rig["c1"].matrix, MATRIX, atol=4)
    degrees, millimetres = pose_error(
        rig.transform("c0", "c2"), CAMERAS[2] @ np.linalg.inv(CAMERAS[0])
    )
    assert degrees < 0.5 and millimetres < 25


@pytest.mark.parametrize("per_second", [1, 1e3, 1e6, 1e9])
def test_tracks_in_any_unit(tmp_path, per_second):
    rows = [f"{n / 10 * per_second},1,2,3,4,5,{-1 if n == 2 else 6}" for n in range(4)]
    (path := tmp_path / "t.csv").write_text("\n".join(["t,x1,y1,x2,y2,x3,y3", *rows]))
    times, pixels = read_wand_tracks(path)
    np.testing.assert_allclose(times, [0, 100_000, 300_000])
    assert pixels[0].tolist() == [[1, 2], [3, 4], [5, 6]]


def blinking(camera, seconds, start_us=0):
    """The markers at 500 Hz, a lamp at 100 Hz, and noise."""
    random, half_cycles = np.random.default_rng(0), np.arange(1000 * seconds)
    lights = np.c_[np.repeat(half_cycles, 3), markers(half_cycles / 1000, camera).reshape(-1, 2)]
    lights = np.r_[lights, np.c_[half_cycles[::5], np.full((len(half_cycles[::5]), 2), 50)]]
    spots = np.rint(lights[:, None, 1:]) + np.mgrid[-3:4, -3:4].reshape(2, -1).T
    is_lit = (np.linalg.norm(spots - lights[:, None, 1:], axis=-1) < 2.7) & (spots < SIZE).all(-1)
    is_lit &= (spots >= 0).all(-1)
    when = lights[np.nonzero(is_lit)[0], 0]
    rows = np.c_[1000 * when + random.integers(60, size=len(when)), spots[is_lit], when % 2]
    noise = random.integers(0, [seconds * 1_000_000, *SIZE, 2], (20_000 * seconds, 4))
    rows = np.r_[rows.astype(int), noise] + np.array([start_us, 0, 0, 0])
    return evdata.Events(*rows[np.argsort(rows[:, 0])].T, SIZE)


def test_markers_are_told_from_a_lamp_and_noise(dataset):
    track = track_wand(stream_of(dataset, blinking(CAMERAS[0], 1)), Wand())
    errors = np.linalg.norm(track.pixels - markers(track.times / 1e6, CAMERAS[0]), axis=-1)
    assert len(track) >= 36 and errors.max() < 0.6


def test_two_event_cameras_with_known_lenses(dataset, tmp_path):
    files = [
        f"{name}={raw_file(tmp_path / f'{name}.raw', blinking(camera, 6, start_us))}"
        for name, camera, start_us in (("left", CAMERAS[0], 0), ("right", CAMERAS[1], 2000))
    ]
    stages.ingest(dataset, "take", files)
    import_rig(dataset)
    with pytest.raises(EvdataError, match="run `evdata sync`"):
        stages.calibrate(dataset, "take", target=target_file(tmp_path, "wand"))
    stages.sync(dataset, stream="right", offset_us=0)
    result = stages.calibrate(dataset, "take", target=target_file(tmp_path, "wand"))
    found = evdata.open(dataset)["take"].rig.transform("left", "right")
    degrees, millimetres = pose_error(found, CAMERAS[1] @ np.linalg.inv(CAMERAS[0]))
    assert degrees < 0.2 and millimetres < 10
    assert result["cameras"]["right"]["time_offset_us"] == pytest.approx(-2000, abs=300)
