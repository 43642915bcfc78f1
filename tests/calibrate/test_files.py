import re

import cv2
import numpy as np
import pytest
import yaml

import evdata
from evdata import EvdataError, stages
from evdata.formats.calibration import read_calibration
from evdata.formats.calibration.target_file import read_target
from tests.calibrate.test_rigs import camchain, pose
from tests.support import real

STEPS = pose((0.02, 0.1, -0.03), (-0.1, 0.01, 0)), pose((0.3, 0, 1), (0, 0.2, 0.05))
MATRIX = np.array([[150.0, 0, 80], [0, 151, 60], [0, 0, 1]])
NAMES = ["cam0=a", "cam1=b", "cam2=c"]


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("kalibr", "k.yaml"),
        ("dsec", "d.yaml"),
        ("ros", "folder"),
        *(("opencv", f"o.{end}") for end in ("yml", "xml", "json")),
    ],
)
def test_every_format_brings_a_rig_back(dataset, tmp_path, kind, name):
    fisheye = {"distortion_model": "equidistant", "distortion_coeffs": [0.1, 1e-5, 0, 0]}
    stages.rig_import(dataset, camchain(tmp_path / "c.yaml", *STEPS, **fisheye), NAMES)
    assert [stages.rig_export(dataset, tmp_path / name, format=kind).status for _ in range(2)] == [
        "done",
        "unchanged",
    ]
    stages.rig_import(dataset, tmp_path / name, [] if kind == "ros" else NAMES, rig="back")
    rig, back = (evdata.open(dataset).rig(each) for each in ("default", "back"))
    point = [0.2, 0.1, 1]
    for camera in "abc":
        np.testing.assert_allclose(back[camera].project(point), rig[camera].project(point))
        np.testing.assert_allclose(
            back.transform("b", camera), rig.transform("b", camera), atol=1e-12
        )
    with pytest.raises(EvdataError, match="--overwrite"):
        stages.rig_export(dataset, tmp_path / "c.yaml")


@pytest.mark.parametrize(
    ("lens", "distortion", "first", "coefficients"),
    [
        ("omni", "radtan", [1.2], [0.1, 0, 0, 0]),
        ("ds", "none", [-0.2, 0.6], []),
        ("eucm", "none", [0.6, 1.1], []),
        ("pinhole", "fov", [], [0.9]),
    ],
)
def test_wide_lenses_survive_kalibr_files_only(
    dataset, tmp_path, lens, distortion, first, coefficients
):
    entry = {
        "camera_model": lens,
        "distortion_model": distortion,
        "intrinsics": [*first, 100, 101, 80, 60],
        "distortion_coeffs": coefficients,
    }
    stages.rig_import(dataset, camchain(tmp_path / "c.yaml", STEPS[0], **entry), NAMES[:2])
    assert evdata.open(dataset).rig("default")["b"].focal == (100, 101)
    stages.rig_export(dataset, tmp_path / "out.yaml")
    assert yaml.safe_load((tmp_path / "out.yaml").read_text())["cam1"].items() >= entry.items()
    with pytest.raises(EvdataError, match="use --format kalibr"):
        stages.rig_export(dataset, tmp_path / "ros", format="ros")


def test_a_ros_stereo_pair_is_placed_by_its_rectification_a_file_at_a_time(dataset, tmp_path):
    stages.rig_import(dataset, camchain(tmp_path / "c.yaml", STEPS[0]), NAMES[:2])
    stages.rig_export(dataset, tmp_path / "ros", format="ros")
    for name in "ab":
        path = tmp_path / "ros" / f"{name}.yaml"
        path.write_text(path.read_text().partition("extrinsics")[0])
        stages.rig_import(dataset, path, [f"cam0={name}"], rig="back")
    np.testing.assert_allclose(
        evdata.open(dataset).rig("back").transform("a", "b"), STEPS[0], atol=1e-9
    )


def test_an_echoed_camera_info_has_no_pose(tmp_path):
    message = {
        "height": 120,
        "width": 160,
        "distortion_model": "plumb_bob",
        "d": [0.1, 0, 0, 0, 0.2],
        "k": MATRIX.ravel().tolist(),
        "r": np.eye(3).ravel().tolist(),
        "p": np.c_[MATRIX, [0, 0, 0]].ravel().tolist(),
    }
    (tmp_path / "info.yaml").write_text(yaml.safe_dump(message))
    rig = read_calibration(tmp_path / "info.yaml")
    assert rig["cam0"].coefficients == (0.1, 0, 0, 0, 0.2) and not rig.camera_from_rig


def test_opencv_s_stereo_sample_in_millimetres_and_without_a_size(pair, tmp_path):
    files = {
        "intrinsics.yml": {
            "M1": MATRIX,
            "D1": np.zeros((1, 14)),
            "M2": MATRIX,
            "D2": np.zeros((1, 5)),
        },
        "extrinsics.yml": {
            "R": STEPS[0][:3, :3].copy(),
            "T": 1000 * STEPS[0][:3, 3:],
            "R1": np.eye(3),
            "R2": np.eye(3),
        },
    }
    (folder := tmp_path / "stereo").mkdir()
    for name, entries in files.items():
        storage = cv2.FileStorage(str(folder / name), cv2.FILE_STORAGE_WRITE)
        for key, value in entries.items():
            storage.write(key, value)
        storage.release()
    cameras = ["cam0=events", "cam1=rgb"]
    with pytest.raises(EvdataError, match="--unit mm"):
        stages.rig_import(pair, folder, cameras)
    stages.rig_import(pair, folder, cameras, unit="mm")
    take = evdata.open(pair)["take"]
    assert take.is_calibrated("events", "rgb")
    np.testing.assert_allclose(take.rig.transform("events", "rgb"), STEPS[0])


def test_a_short_baseline_in_millimetres_is_noticed(tmp_path):
    with pytest.raises(EvdataError, match="must be metres"):
        read_calibration(camchain(tmp_path / "c.yaml", pose(translation=(15, 0, 0))))


def test_dsec_s_rectified_cameras_have_its_disparity_baseline():
    step = read_calibration(real("calibration/files/dsec_cam_to_cam.yaml")).transform(
        "camRect3", "camRect0"
    )
    np.testing.assert_allclose(step, pose(translation=(1 / 1.6687860862434196, 0, 0)), atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "paper", "page_mm"),
    [
        ("aprilgrid", "a4", (210, 297)),
        ("checkerboard", "a3", (420, 297)),
        ("circlegrid", "a4", (297, 210)),
        ("charuco", "letter", (279.4, 215.9)),
    ],
)
def test_a_target_fits_its_paper(tmp_path, kind, paper, page_mm):
    stages.target(kind, tmp_path, paper=paper)
    box = re.search(rb"/MediaBox \[([^\]]*)", (tmp_path / f"{kind}.pdf").read_bytes())[1].split()
    np.testing.assert_allclose(np.array(box[2:], float) / 72 * 25.4, page_mm, atol=0.01)
    extent = 1000 * np.ptp(read_target(tmp_path / f"{kind}.yaml").ink.bounds, axis=0)
    assert 0.8 < (extent / page_mm).max() < 0.95
    with pytest.raises(EvdataError, match="--overwrite"):
        stages.target(kind, tmp_path, width_mm=100)
