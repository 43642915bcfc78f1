import cv2
import numpy as np
import pytest
import yaml

import evdata
from evdata import EvdataError, stages
from tests.support import real


def pose(rotation=(0, 0, 0), translation=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = cv2.Rodrigues(np.array(rotation, float))[0], translation
    return matrix


def camchain(path, *later_poses, size=(160, 120), **changes):
    lens = {
        "camera_model": "pinhole",
        "intrinsics": [1000, 1000, size[0] / 2 - 0.5, size[1] / 2 - 0.5],
        "distortion_model": "radtan",
        "distortion_coeffs": [0, 0, 0, 0],
        "resolution": list(size),
    }
    later = {
        f"cam{n}": lens | {"T_cn_cnm1": each.tolist()} | changes
        for n, each in enumerate(later_poses, 1)
    }
    path.write_text("%YAML:1.0\n" + yaml.safe_dump({"cam0": lens} | later))
    return path


def test_a_chain_of_three_maps_a_known_point(tmp_path, dataset):
    quarter_turns = pose((0, 0, np.pi / 2), (0.1, 0, 0)), pose((np.pi / 2, 0, 0), (0, 0, 0.2))
    stages.rig_import(
        dataset, camchain(tmp_path / "c.yaml", *quarter_turns), ["cam0=a", "cam1=b", "cam2=c"]
    )
    rig = evdata.open(dataset).rig("default")
    np.testing.assert_allclose(rig.transform("a", "c") @ [1, 0, 0, 1], [0.1, 0, 1.2, 1], atol=1e-12)
    np.testing.assert_allclose(
        rig.transform("c", "b") @ [0.1, 0, 1.2, 1], [0.1, 1, 0, 1], atol=1e-12
    )


@pytest.mark.parametrize(
    ("name", "baseline"), [("kalibr_radtan", 0.110), ("kalibr_equidistant", 0.101)]
)
def test_real_stereo_chains_that_go_through_the_imu(dataset, name, baseline):
    stages.rig_import(
        dataset, real(f"calibration/files/{name}.yaml"), {"cam0": "left", "cam1": "right"}
    )
    rig = evdata.open(dataset).rig("default")
    assert rig["left"].model == name.removeprefix("kalibr_")
    assert rig.transform("left", "right")[0, 3] == pytest.approx(-baseline, abs=0.001)


@pytest.mark.parametrize(
    ("changes", "cameras", "message"),
    [
        ({"T_cn_cnm1": pose(translation=(60, 0, 0)).tolist()}, None, "must be metres"),
        ({"T_cn_cnm1": pose(translation=(0.1, 0, 0)).T.tolist()}, None, "not a rotation"),
        ({"camera_model": "ds"}, None, "evdata reads pinhole"),
        ({"intrinsics": [1, 2]}, None, "intrinsics must be 4 numbers"),
        ({"resolution": [640, 480]}, None, "calibrated at 640x480, but rgb is 160x120"),
        ({}, [], "add cam0=STREAM cam1=STREAM"),
        ({}, ["cam0=event"], "did you mean 'events'"),
    ],
)
def test_mistakes_are_named(pair, tmp_path, changes, cameras, message):
    cameras = ["cam0=events", "cam1=rgb"] if cameras is None else cameras
    with pytest.raises(EvdataError, match=message):
        stages.rig_import(pair, camchain(tmp_path / "c.yaml", pose(), **changes), cameras)
    assert evdata.open(pair).version == 1


def test_rigs_are_named_and_versioned(pair, tmp_path):
    cameras = ["cam0=events", "cam1=rgb"]
    file = camchain(tmp_path / "c.yaml", pose())
    assert [stages.rig_import(pair, file, cameras).status for _ in range(2)] == [
        "done",
        "unchanged",
    ]
    assert stages.rig_import(pair, camchain(file, pose((0, 0.01, 0))), cameras)["revision"] == 2
    assert evdata.open(f"{pair}@2")["take"].rig.revision == 1
    stages.rig_assign(pair, "take", rig="tuesday")
    with pytest.raises(EvdataError, match="'tuesday' of take has no calibration"):
        _ = evdata.open(pair)["take"].rig
