import cv2
import numpy as np
import pytest

import evdata
from evdata import EvdataError, stages
from evdata.core.camera import Camera
from evdata.core.rig import Rig
from evdata.represent.reprojection import Reprojection
from tests.calibrate.test_rigs import camchain, pose
from tests.label.takes import add_depth


def rig(target_from_depth, target):
    depth = Camera(model="radtan", size=(160, 120), focal=(120, 120), centre=(80, 60))
    poses = {"depth": np.eye(4).tolist(), "events": target_from_depth.tolist()}
    return Rig(cameras={"depth": depth, "events": target}, camera_from_rig=poses)


@pytest.mark.parametrize("seed", range(6))
def test_a_slanted_wall_is_where_geometry_puts_it_in_any_lens(seed):
    random = np.random.default_rng(seed)
    zoom = random.choice([0.6, 1, 3])
    target = Camera(
        model=("radtan", "equidistant")[seed % 2],
        size=(int(120 * zoom), int(90 * zoom)),
        focal=(160 * zoom,) * 2,
        centre=(60 * zoom, 45 * zoom),
        coefficients=(-0.2, 0.05, 0, 0),
    )
    motion = pose(random.normal(0, (0.02, 0.02, 0.1)), random.normal(0, 0.04, 3))
    normal = np.array([*random.uniform(-0.5, 0.5, 2), 1])
    y, x = np.indices((120, 160))
    metres = 2 / (np.dstack([(x - 80) / 120, (y - 60) / 120, np.ones(x.shape)]) @ normal)
    drawn = Reprojection(rig(motion, target), "depth", "events")(np.uint16(metres * 1e4), 1e-4)

    pixels = np.moveaxis(np.indices(drawn.shape)[::-1], 0, -1).reshape(-1, 1, 2).astype(float)
    undistort = cv2.fisheye.undistortPoints if seed % 2 else cv2.undistortPoints
    rays = cv2.convertPointsToHomogeneous(undistort(pixels, target.matrix, target.distortion))
    turned = motion[:3, :3] @ normal
    truth = (2 + turned @ motion[:3, 3]) / (rays.reshape(-1, 3) @ turned)
    np.testing.assert_allclose(drawn.ravel() * 1e-4, truth, rtol=0.01)


def test_near_things_hide_far_ones_and_holes_and_shadows_stay_unknown():
    lens = Camera(model="radtan", size=(160, 120), focal=(120, 120), centre=(80, 60))
    units = np.full((120, 160), 6000, np.uint16)
    units[:, 50:70], units[30:33, 100:103] = 1000, 0
    drawn = Reprojection(rig(pose(translation=(0.1, 0, 0)), lens), "depth", "events")(units, 0.001)
    expected = np.full((120, 160), 6000)
    expected[:, :2] = expected[:, 52:62] = expected[30:33, 102:105] = 0
    expected[:, 62:82] = 1000
    np.testing.assert_array_equal(drawn, expected)


def test_depth_is_stored_on_the_event_cameras_pixels_and_goes_stale(pair, tmp_path):
    with pytest.raises(EvdataError, match="has no depth"):
        stages.label_depth(pair)
    add_depth(pair, [np.full((120, 160), 8000, np.uint16)] * 25, scale=0.00025)
    with pytest.raises(EvdataError, match="evdata sync"):
        stages.label_depth(pair)
    stages.sync(pair, offset_us=5_210_000)
    with pytest.raises(EvdataError, match="evdata calibrate"):
        stages.label_depth(pair)
    stages.rig_import(pair, camchain(tmp_path / "c.yaml"), ["cam0=rgb"])
    with pytest.raises(EvdataError, match="no calibration of depth"):
        stages.label_depth(pair)

    for shift, behind in ((10, 0.0), (20, 0.5)):
        motion = pose(translation=(shift / 1000 * (2 + behind), 0, behind))
        stages.rig_import(pair, camchain(tmp_path / "c.yaml", motion), ["cam0=rgb", "cam1=events"])
        assert stages.label_depth(pair).status == "done"
        recording = evdata.open(pair)["take"]
        depth = recording["events.depth"]
        assert recording.share_pixels("events.depth", "events")
        assert depth.times.tolist() == recording["depth"].times[:20].tolist()
        assert np.isnan(depth[3][:, :shift]).all()
        assert depth[3][20:100, 40:] == pytest.approx(2 + behind)
    assert stages.label_depth(pair).status == "unchanged"
    stages.sync(pair, offset_us=5_200_000)
    assert evdata.open(pair)["take"].changed_inputs("streams/events.depth") == ["clocks/rgb"]
    with pytest.raises(EvdataError, match="is sensor data"):
        stages.label_depth(pair, name="depth")
