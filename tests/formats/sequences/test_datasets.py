import json
import shutil
import zipfile

import h5py
import numpy as np
import OpenEXR
import pytest
import yaml

from evdata import EvdataError
from evdata.formats.registry import fingerprints
from tests.formats.sequences import layouts
from tests.formats.sequences.layouts import all_events, ingested, notes, picture, save, text
from tests.support import random_events, raw_header, real

OFFSET = 49_599_300_523
QUARTER_TURN = [0, 0, np.sqrt(0.5), np.sqrt(0.5)]


def boxes_file(path, rows, time="t", score="class_confidence", dtype="f4"):
    """Rows of t, x, y, w, h, class and track."""
    fields = [(time, "u8"), *((side, dtype) for side in "xywh"), ("class_id", "u1")]
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(
        path, np.array([(*row, 1) for row in rows], [*fields, ("track_id", "u4"), (score, dtype)])
    )


DSEC_FOLDERS = {
    "merged": {
        "events": "events/{}/events.h5",
        "images": "images/{}/rectified",
        "disparity": "disparity/{}",
        "image times": "images/timestamps.txt",
        "disparity times": "disparity/timestamps.txt",
        "calibration": "calibration/cam_to_cam.yaml",
    },
    "one archive each": {
        "events": "thun_00_a_events_{}/events.h5",
        "images": "thun_00_a_images_rectified_{}",
        "disparity": "thun_00_a_disparity_{}",
        "image times": "thun_00_a_image_timestamps.txt",
        "disparity times": "thun_00_a_disparity_timestamps.txt",
        "calibration": "thun_00_a_calibration/cam_to_cam.yaml",
    },
}


def dsec(folder, names=DSEC_FOLDERS["merged"]):
    events = [random_events(n, 3000, (64, 48), start=OFFSET + 9) for n in range(2)]
    times = [OFFSET + 50_000 * n for n in range(3)]
    for n, side in enumerate(("left", "right")):
        layouts.dsec_events(folder / names["events"].format(side), events[n], OFFSET + n)
        for i in range(3):
            save(folder / names["images"].format(side) / f"{i:06}.png", picture(10 * n + i))
    for view, shape in (("event", (48, 64)), ("image", (24, 32))):
        disparity = np.full(shape, 5 * 256, np.uint16)
        disparity[0] = 0
        for i in (0, 2):
            save(folder / names["disparity"].format(view) / f"{i:06}.png", disparity)
    text(folder / names["image times"], times)
    text(folder / names["disparity times"], times[::2])
    layouts.dsec_calibration(folder / names["calibration"], (64, 48), (32, 24))
    tracks = folder / "object_detections/left/tracks.npy"
    boxes_file(tracks, [(times[1], 40, 30, 20, 10, 2, 7)], dtype="f8")
    return events, times


@pytest.mark.parametrize("names", DSEC_FOLDERS)
def test_a_dsec_sequence(tmp_path, dataset, names):
    events, times = dsec(tmp_path / "thun", DSEC_FOLDERS[names])
    take = ingested(dataset, tmp_path / "thun")
    assert [all_events(take[name]) for name in ("events", "right.events")] == events
    assert list(take["rgb"].times) == times
    assert np.array_equal(take["right.rgb"][2], picture(12))
    assert take.clocks_between(*take) == []

    assert list(take["depth"].times) == times[::2]
    assert np.isnan(take["depth"][1][0]).all()
    assert (take["depth"][1][1:] == 50 * 0.6 / 5).all()
    assert (take["rgb.depth"][1][1:] == 50 * 0.5 / 5).all()

    assert take.rig["events"].distortion[0] == -0.1
    assert not take.rig["rgb"].distortion.any()
    assert take.rig.transform("events", "right.rgb")[0, 3] == pytest.approx(-0.55)
    assert take.share_pixels("rgb", "rgb.depth")
    assert not take.share_pixels("events", "depth")

    labels = take.labels["events"]
    assert list(labels.times) == times
    assert labels.boxes[["t", "x", "w", "track_id"]].tolist() == [(times[1], 40, 20, 7)]
    assert labels.classes[labels.boxes["class_id"][0]] == "car"


def test_dsec_depth_agrees_with_a_real_calibrations_own_matrix(tmp_path, dataset):
    dsec(tmp_path / "thun")
    calibration = real("calibration/files/dsec_cam_to_cam.yaml")
    shutil.copyfile(calibration, tmp_path / "thun/calibration/cam_to_cam.yaml")
    take = ingested(dataset, tmp_path / "thun")
    matrices = yaml.safe_load(calibration.read_text())["disparity_to_depth"]
    for stream, pair in (("depth", "cams_03"), ("rgb.depth", "cams_12")):
        _, _, z, w = np.array(matrices[pair]) @ [9, 9, 5, 1]
        assert take[stream][0][9, 9] == pytest.approx(z / w, abs=0.002)


def test_dsec_detections_remapped_images_share_the_events_pixels(tmp_path, dataset):
    dsec(tmp_path / "thun")
    shutil.rmtree(tmp_path / "thun/images/left")
    for i in range(3):
        save(tmp_path / f"thun/images/left/distorted/{i:06}.png", picture(i, (64, 48)))
    assert ingested(dataset, tmp_path / "thun").share_pixels("events", "rgb")


@pytest.mark.parametrize("lost", ["calibration/cam_to_cam.yaml", "images/timestamps.txt"])
def test_dsec_names_the_file_that_it_lacks(tmp_path, dataset, lost):
    dsec(tmp_path / "thun")
    (tmp_path / "thun" / lost).unlink()
    with pytest.raises(EvdataError, match=f"no {lost}"):
        ingested(dataset, tmp_path / "thun")


def test_mvsec_with_its_ground_truth_and_zipped_calibration(tmp_path, dataset):
    start = 1_504_645_177_000_001
    events = [random_events(n, 3000, (346, 260), start=start) for n in range(2)]
    times = [start, start + 31_000, start + 31_000, start + 62_001]
    path = layouts.mvsec(tmp_path, events, np.array(times) / 1e6)
    davis = layouts.kalibr_camera((346, 260), 226, "equidistant")
    placed = {"T_cn_cnm1": layouts.moved(-0.1).tolist()}
    frames = layouts.kalibr_camera((32, 24), 30) | {"rostopic": "/cam0/image_raw"}
    camchain = {"cam0": davis, "cam1": davis | placed, "cam2": frames | placed}
    with zipfile.ZipFile(tmp_path / "indoor_flying_calib.zip", "w") as archive:
        archive.writestr("camchain-imucam-indoor_flying.yaml", yaml.safe_dump(camchain))

    take = ingested(dataset, path)
    assert [all_events(take[name]) for name in ("events", "right.events")] == events
    assert list(take["rgb"].times) == sorted(set(times))
    assert np.array_equal(take["right.rgb"][2], picture(13, (346, 260), 1))
    assert take["right.imu"][0].tolist()[1][2] == 9.75
    assert take["right.imu"][0]["angular_velocity"].tolist() == [0.25, 0, 1]
    assert np.isnan(take["depth"][0][:10]).all()
    assert (take["depth"][0][10:] == 2.5).all()
    assert take.share_pixels("events", "depth")
    assert not take.share_pixels("events", "right.rgb")
    assert take["poses"][3]["position"].tolist() == [3, 0, 1]
    np.testing.assert_allclose(take["poses"][3]["orientation"], QUARTER_TURN)
    assert take.rig["depth"].model == "equidistant"
    assert take.rig.transform("rgb", "visensor_left.rgb")[0, 3] == pytest.approx(-0.2)
    assert "LiDAR scans" in notes(take)

    with_truth = fingerprints(path)
    (tmp_path / "indoor_flying2_gt.hdf5").unlink()
    assert fingerprints(path) != with_truth


def test_m3ed_with_its_ground_truth(tmp_path, dataset):
    events = [random_events(n, 3000, (64, 48)) for n in range(2)]
    take = ingested(dataset, layouts.m3ed(tmp_path, events, [0, 40_000]))
    assert [all_events(take[name]) for name in ("events", "right.events")] == events
    assert list(take["rgb"].times) == list(take["depth"].times) == [0, 40_000]
    assert np.array_equal(take["rgb"][1], picture(1))
    assert np.array_equal(take["ovc_left.rgb"][1], picture(1, channels=1))
    assert (list(take["imu"].times), list(take["ouster.imu"].times)) == ([0, 5000], [10, 20])
    assert take["imu"][1]["angular_velocity"].tolist() == [0.25, 0, 0]
    assert np.isnan(take["depth"][1][0]).all()
    assert (take["depth"][1][1:] == 200).all()
    np.testing.assert_allclose(take["poses"][1]["position"], [2, 1, 0], atol=1e-12)
    np.testing.assert_allclose(take["poses"][1]["orientation"], QUARTER_TURN, atol=1e-12)
    assert take.rig.transform("right.events", "events")[0, 3] == pytest.approx(0.12)
    assert take.is_calibrated("events", "rgb", "depth")


def dat_file(path, events):
    """As the automotive dataset toolbox's dat_events_tools.py writes it."""
    width, height = events.size
    header = (
        f"% Data file containing Event2D events.\n% Version 2\n% Height {height}\n% Width {width}\n"
    )
    t, x, y, p = (column.astype("<u4") for column in events.columns)
    path.write_bytes(
        header.encode() + b"\0\x08" + np.stack([t, x | y << 14 | p << 28], -1).tobytes()
    )
    return path


@pytest.mark.parametrize(
    ("size", "label_map", "name"),
    [
        ((304, 240), None, "car"),
        ((1280, 720), None, "pedestrian"),
        ((1280, 720), {"0": "gate"}, "gate"),
        ((640, 480), None, "0"),
    ],
)
def test_class_0_of_gen1_and_of_1mpx(tmp_path, dataset, size, label_map, name):
    events = random_events(0, 1000, size, start=6_437_104)
    old_names = ("ts", "confidence") if name == "car" else ()
    boxes_file(tmp_path / "drive_bbox.npy", [(6_438_104, 5, 6, 30, 40, 0, 3)], *old_names)
    if label_map:
        (tmp_path / "label_map_dictionary.json").write_text(json.dumps(label_map))
    take = ingested(dataset, dat_file(tmp_path / "drive_td.dat", events))
    assert all_events(take["events"]) == events
    assert take.labels["events"].classes[0] == name
    assert take.labels["events"].boxes[["t", "y", "h"]].tolist() == [(6_438_104, 6, 40)]


def fred(folder):
    """One event, at TIME_HIGH 1000 and TIME_LOW 5. Boxes are on the second and third frames."""
    (folder / "Event").mkdir(parents=True)
    words = np.array([0x8000 | 1000, 0x6005, 0x0003, 0x2804], "<u2")
    (folder / "Event/events.raw").write_bytes(raw_header("3.0", (32, 24)) + words.tobytes())
    for n, clock in enumerate(["19_14_59.950001", "19_14_59.98", "19_15_00.01"]):
        save(folder / f"PADDED_RGB/Video_7_{clock}.png", picture(n))
        save(folder / f"Event/Frames/Video_7_frame_{33333 * (n + 1)}.png", picture(n))
    lines = ["0.066666: 1.0, 2.0, 11.0, 8.0, 1, DJI Mini 2", "0.099999: 2.0, 2.0, 12.0, 8.0, 1, x"]
    text(folder / "coordinates.txt", lines)
    return folder


@pytest.mark.parametrize("stated", [None, 4_000_000])
def test_fred_is_moved_from_metavisions_zero_to_the_sensors(tmp_path, dataset, stated):
    folder, start = fred(tmp_path / "7"), stated or 999 * 4096
    if stated:
        text(folder / "Event/events.raw.tmp_index", [f"% ts_shift_us {stated}", "% end"])
    take = ingested(dataset, folder)
    assert all_events(take["events"]).t.tolist() == [1000 * 4096 + 5]
    assert list(take["rgb"].times - start) == [33_333, 66_666, 99_999]
    assert np.array_equal(take["rgb"][2], picture(2))
    for stream in ("events", "rgb"):
        assert list(take.labels[stream].boxes["t"]) == list(take["rgb"].times[1:])
        assert take.labels[stream].boxes["w"].tolist() == [10, 10]


def test_fred_frames_that_are_off_the_grid_are_unsynced_and_unlabelled(tmp_path, dataset):
    next((fred(tmp_path / "7") / "PADDED_RGB").iterdir()).unlink()
    take = ingested(dataset, tmp_path / "7")
    assert not take.clock("rgb").is_synced
    assert list(take.labels) == ["events"]


def rpg(folder):
    events = random_events(0, 2000, (32, 24))
    text(
        folder / "events.txt",
        (f"{t / 1e6:.9f} {x} {y} {p}" for t, x, y, p in zip(*events.columns, strict=True)),
    )
    text(folder / "calib.txt", ["199.1 198.8 16.2 11.7 -0.37 0.15 -0.0003 -0.0008 0.0"])
    text(folder / "imu.txt", ["0.001 0 0 9.75 0.5 0 0"])
    text(folder / "groundtruth.txt", ["0.002 1 2 3 0 0 0.6 0.8"])
    return events


def rpg_frames(folder):
    text(folder / "images.txt", ["0.0190005 images/frame_0.png"])
    save(folder / "images/frame_0.png", picture(0, channels=1))
    metres = np.full((24, 32), 1.25, "f4")
    metres[0] = 1e10  # Blender's sky
    text(folder / "depthmaps.txt", ["0.02 frame_0.exr"])
    OpenEXR.File({}, {"R": metres * 0, "Z": metres}).write(str(folder / "frame_0.exr"))


def test_an_rpg_folder_with_every_file(tmp_path, dataset):
    events = rpg(tmp_path / "planes")
    rpg_frames(tmp_path / "planes")
    take = ingested(dataset, tmp_path / "planes")
    assert all_events(take["events"]) == events
    assert list(take["rgb"].times) == [19_001]
    assert np.isnan(take["depth"][0][0]).all()
    np.testing.assert_allclose(take["depth"][0][1:], 1.25)
    assert take["imu"][0]["angular_velocity"].tolist() == [0.5, 0, 0]
    assert take["poses"][0]["orientation"] == pytest.approx([0, 0, 0.6, 0.8])
    assert take.rig["events"].centre == pytest.approx((16.2, 11.7))
    assert take.is_calibrated("events", "rgb", "depth")


def test_uzh_fpvs_headers_and_a_lens_with_no_frames(tmp_path, dataset):
    rpg(tmp_path / "fpv")
    names = "# id timestamp ang_vel_x ang_vel_y ang_vel_z lin_acc_x lin_acc_y lin_acc_z"
    text(tmp_path / "fpv/imu.txt", [names, "7 0.001 0.5 0 0 0 0 9.75"])
    text(
        tmp_path / "fpv/groundtruth.txt",
        ["#timestamp[us] px py pz qw qx qy qz", "2e3 1 2 3 .8 0 0 .6"],
    )
    take = ingested(dataset, tmp_path / "fpv")
    assert (list(take["imu"].times), list(take["poses"].times)) == ([1000], [2000])
    assert take["imu"][0]["acceleration"].tolist() == [0, 0, 9.75]
    np.testing.assert_allclose(take["poses"][0]["orientation"], [0, 0, 0.6, 0.8])
    assert take.rig["events"].size == take["events"].size == (32, 24)


@pytest.mark.parametrize("is_real", [False, True])
@pytest.mark.parametrize("kind", ["folder", "hdf5"])
def test_evfly_keeps_nothing_that_was_made_up(tmp_path, dataset, kind, is_real):
    start = 1_708_990_001 if kind == "folder" else 0
    if kind == "folder":
        path = layouts.evfly_folder(tmp_path / "run", start + np.array([0, 0.033, 0.067]), is_real)
    else:
        path = layouts.evfly_hdf5(tmp_path / "forest.h5", {"run": is_real})
    take = ingested(dataset, path)
    assert list(take["depth"].times - start * 10**6) == [0, 33_000, 67_000]
    np.testing.assert_allclose(take["depth"][2][0], [2 if is_real else 6, np.nan, np.nan], 1e-6)
    assert set(take) == ({"depth"} if is_real else {"rgb", "depth", "poses", "commands"})
    if not is_real:
        assert np.array_equal(take["rgb"][1], picture(1, channels=1))
        assert list(take["commands"].times) == list(take["rgb"].times)
        assert take["commands"][0]["velocity"].tolist() == [4, -1.5, 0]
        np.testing.assert_allclose(take["poses"][0]["orientation"], [0, 0, 0.6, 0.8], 1e-6)


def test_evfly_trajectories_are_kept_apart_or_chosen(tmp_path):
    path = layouts.evfly_hdf5(tmp_path / "forest.h5", {"a": True, "b": True})
    both = ingested(tmp_path / "both", path)
    assert list(both) == ["a.depth", "b.depth"]
    assert not both.clock("b.depth").is_synced
    one = ingested(tmp_path / "one", path, topics="b", depth_scale=0.1)
    assert one["depth"][0][0, 0] == pytest.approx(1.7)
    with pytest.raises(EvdataError, match="no trajectory 'c'"):
        ingested(tmp_path / "none", path, topics="c")


def test_an_exported_evfly_file_states_its_range_and_leaves_white_frames_unwritten(
    tmp_path, dataset
):
    path = layouts.evfly_hdf5(tmp_path / "train.h5", {"run": False})
    with h5py.File(path, "a") as file:
        del file["run/ims"]
        layout = {"chunks": (1, 2, 3), "compression": "lzf", "fillvalue": 1}
        file.create_dataset("run/ims", (3, 2, 3), "f4", **layout)[2] = 0
        file["run"].attrs["far_m"], file["run/data"][:, 14] = 15.0, 0
    take = ingested(dataset, path)
    assert [frame[0, 0] for frame in take["rgb"]] == [255, 255, 0]
    assert take["depth"][0][0, 0] == pytest.approx(1)
    assert "commands" not in take


def test_an_rpg_folder_whose_events_break_off_is_partial(tmp_path, dataset):
    events = rpg(tmp_path / "cut")
    with (tmp_path / "cut/events.txt").open("a") as file:
        file.write("0.2 3")
    stream = ingested(dataset, tmp_path / "cut")["events"]
    assert all_events(stream) == events
    assert "line 2,001" in stream.record.source.cut_short
