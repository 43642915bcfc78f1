import json

import cv2
import numpy as np
import pytest

import evdata
from evdata import EvdataError, stages
from evdata.core.camera import Camera
from evdata.core.rig import Rig
from evdata.store.change import Change
from tests.calibrate.scenes import (
    MATRIX,
    SIZE,
    drawing,
    ingest_photos,
    photo,
    pose_error,
    target_file,
    views,
)
from tests.calibrate.test_rigs import pose
from tests.support import command

RIGHT_FROM_LEFT = pose((0.01, 0.08, 0.03), (-0.05, 0.002, 0.004))


def stereo(dataset, kind, count=8, right_from_left=RIGHT_FROM_LEFT):
    sheet, poses = drawing(kind), views(count)
    ingest_photos(
        dataset,
        left=[photo(sheet, each, n) for n, each in enumerate(poses)],
        right=[photo(sheet, right_from_left @ each, n) for n, each in enumerate(poses)],
    )
    return target_file(dataset.parent, kind)


@pytest.mark.parametrize(
    "kind", ["aprilgrid", "checkerboard", "circlegrid", "asymmetric", "charuco"]
)
def test_each_board_gives_the_true_rig(dataset, kind):
    result = stages.calibrate(dataset, "take", target=stereo(dataset, kind))
    take = evdata.open(dataset)["take"]
    for name in ("left", "right"):
        np.testing.assert_allclose(take.rig[name].matrix, MATRIX, atol=1.5)
        facts = result["cameras"][name]
        assert facts["rms_px"] < facts["held_out_px"] < 0.15
        assert facts["views"] >= 6 and 0 < facts["sigma"]["fx"] < 1.5
    degrees, millimetres = pose_error(take.rig.transform("left", "right"), RIGHT_FROM_LEFT)
    assert degrees < 0.25 and millimetres < 1
    assert take.is_calibration_take and not take.clock("right").is_synced


def test_a_camera_that_is_upside_down_sees_a_symmetric_board_reversed(dataset):
    truth = pose((0, 0, np.pi)) @ RIGHT_FROM_LEFT
    stages.calibrate(dataset, "take", target=stereo(dataset, "checkerboard", 8, truth))
    assert pose_error(evdata.open(dataset)["take"].rig.transform("left", "right"), truth)[0] < 0.25


def test_reruns_skip_keep_lenses_and_export(dataset, tmp_path):
    target = stereo(dataset, "checkerboard")
    done = command("calibrate", dataset, "take", "--target", target, "--json")
    assert "add views at the image's" in json.loads(done.stdout)["cameras"]["left"]["advice"][0]
    first = evdata.open(dataset).rig("default")
    again = stages.calibrate(dataset, "take", target=target, plot=tmp_path / "fit.png")
    assert again.status == "unchanged" and cv2.imread(str(tmp_path / "fit.png")).std() > 10

    bumped = pose((0, 0.03, 0)) @ RIGHT_FROM_LEFT
    sheet, poses = drawing("checkerboard"), views(2, seed=4)
    ingest_photos(
        dataset,
        "bumped",
        left=[photo(sheet, p) for p in poses],
        right=[photo(sheet, bumped @ p) for p in poses],
    )
    stages.calibrate(dataset, "bumped", target=target, keep_intrinsics=True)
    second = evdata.open(dataset)["take"].rig
    assert second.cameras == first.cameras and second.revision == 2
    assert pose_error(second.transform("left", "right"), bumped)[0] < 0.25
    assert stages.calibrate(dataset, "take", target=target)["revision"] == 3


def test_a_factory_depth_pose_joins_the_chain(dataset):
    target, depth_from_right = stereo(dataset, "checkerboard"), pose((0, 0.01, 0), (0.015, 0, 0))
    lens = Camera(model="radtan", size=SIZE, focal=(400, 400), centre=(240, 180))
    poses = {"right": np.eye(4).tolist(), "depth": depth_from_right.tolist()}
    factory = Rig(cameras={"right": lens, "depth": lens}, camera_from_rig=poses)
    evdata.open(dataset).commit(Change({"take": {"own_rigs/right": factory}}), "factory")
    stages.calibrate(dataset, "take", target=target)
    rig = evdata.open(dataset)["take"].rig
    assert pose_error(rig.transform("left", "depth"), depth_from_right @ RIGHT_FROM_LEFT)[1] < 1
    assert rig["depth"] == lens != rig["right"]


def test_ten_identical_poses_are_refused(dataset, tmp_path):
    ingest_photos(dataset, rgb=[photo(drawing("checkerboard"), views(1)[0], n) for n in range(10)])
    with pytest.raises(EvdataError, match=r"too few different poses.*tilted"):
        stages.calibrate(dataset, "take", target=target_file(tmp_path, "checkerboard"))
    assert evdata.open(dataset).rig("default") is None


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        ("checkerboard", {"targetRows": 5, "targetCols": 7}, "try targetCols: 6 and targetRows: 4"),
        ("checkerboard", {"rowSpacingMeters": 40, "colSpacingMeters": 40}, "must be metres"),
        ("aprilgrid", {"tagRows": 4, "tagCols": 3}, "check tagCols, tagRows"),
        ("checkerboard", {"targetRows": 3}, "try targetCols: 6 and targetRows: 4"),
        ("aprilgrid", {"tagSpacing": 0.25}, "about 0.30 of their size apart"),
        ("aprilgrid", {"tagSpacing": 0.012}, "tagSpacing is '0.012'"),
        ("aprilgrid", {"target_type": "april"}, "did you mean 'aprilgrid'"),
        ("charuco", {"legacyy": True}, "did you mean 'legacy'"),
    ],
)
def test_a_wrong_target_file_is_explained(dataset, tmp_path, kind, changes, message):
    ingest_photos(dataset, rgb=[photo(drawing(kind), each) for each in views(2)])
    with pytest.raises(EvdataError, match=message):
        stages.calibrate(dataset, "take", target=target_file(tmp_path, kind, **changes))


@pytest.mark.parametrize(
    ("rows", "message"),
    [(slice(1, None), "pair by order"), (slice(None, None, -1), "disagree on where")],
)
def test_photos_that_do_not_pair_are_refused(dataset, tmp_path, rows, message):
    images = [photo(drawing("aprilgrid"), each) for each in views(6)]
    ingest_photos(dataset, left=images, right=images[rows])
    with pytest.raises(EvdataError, match=message):
        stages.calibrate(dataset, "take", target=target_file(tmp_path, "aprilgrid"))
