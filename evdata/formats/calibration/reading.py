"""Recognises a calibration by its content."""

from functools import reduce
from itertools import combinations
from pathlib import Path

import numpy as np

from evdata.core.errors import FormatError
from evdata.core.rig import Rig
from evdata.formats.calibration import dsec, kalibr, opencv, ros
from evdata.formats.calibration.entries import Entry, lower_keys
from evdata.formats.files import existing
from evdata.formats.yaml_file import MAX_BYTES, read_yaml

MAX_BASELINE_M = 20.0
MAX_PARALLEL_BASELINE_M = 5.0
MAX_FILES = 64

_PARALLEL = np.cos(np.radians(5))
_SUFFIXES = (".yaml", ".yml", ".xml", ".json")


def read_calibration(path: Path, metres_per_unit: float | None = None) -> Rig:
    """A Kalibr, DSEC, ROS or OpenCV file, whose cameras are named cam0, cam1 and so on.

    A folder holds one file for each camera, which is named after it. Unless the unit is given,
    lengths are metres, and those that look like millimetres are refused.
    """
    rig = _read_folder(path) if existing(path).is_dir() else _parse(_load(path), path)
    poses = {name: np.array(pose) for name, pose in rig.camera_from_rig.items()}
    if metres_per_unit is None:
        _check_metres(poses, path)
        return rig
    for pose in poses.values():
        pose[:3, 3] *= metres_per_unit
    return rig.model_copy(update={"camera_from_rig": {n: p.tolist() for n, p in poses.items()}})


def _load(path: Path) -> Entry:
    if path.is_file() and path.stat().st_size <= MAX_BYTES:
        text = path.read_text("utf-8-sig", "replace")
        if opencv.is_file_storage(text):
            return lower_keys(opencv.load_file_storage(text, path))
    return lower_keys(read_yaml(path))


def _parse(document: Entry, path: Path) -> Rig:
    if kalibr.camera_names(document):
        return kalibr.parse_camchain(document, path)
    if dsec.is_dsec(document):
        return dsec.parse_dsec(document, path)
    if ros.is_camera_info(document):
        return ros.parse_camera_info(document, path)
    if opencv.matrix_keys(document):
        return opencv.parse_opencv(document, path)
    raise FormatError(
        f"{path} is not a Kalibr camchain, or a DSEC, ROS camera_info or OpenCV calibration: it "
        "has no cam0 and no camera matrix"
    )


def _read_folder(folder: Path) -> Rig:
    files = [f for f in sorted(folder.glob("[!.]*")) if f.suffix.lower() in _SUFFIXES]
    if not 0 < len(files) <= MAX_FILES:
        raise FormatError(f"{folder} has {len(files)} calibration files; give 1 to {MAX_FILES}")
    documents = {file: _load(file) for file in files}
    # OpenCV's stereo sample splits one calibration into intrinsics.yml and extrinsics.yml.
    halves = [bool(opencv.matrix_keys(document)) for document in documents.values()]
    if sorted(halves) == [False, True]:
        return _parse(reduce(dict.__or__, documents.values()), folder)
    rigs = {file: _parse(document, file) for file, document in documents.items()}
    if several := [file for file, rig in rigs.items() if len(rig.cameras) > 1]:
        raise FormatError(f"{several[0]} has several cameras; give that file, not its folder")
    frames = [rig.frame for rig in rigs.values()]
    if sorted(frames) == ["", "rectified"]:
        # The first camera of a pair that needs no rectifying looks like a camera on its own.
        origin = {"frame": "rectified", "camera_from_rig": {"cam0": np.eye(4).tolist()}}
        rigs = {f: rig if rig.frame else rig.model_copy(update=origin) for f, rig in rigs.items()}
    return reduce(Rig.joined, (rig.renamed({"cam0": file.stem}) for file, rig in rigs.items()))


def _check_metres(poses: dict[str, np.typing.NDArray[np.float64]], path: Path) -> None:
    for (_, first), (name, second) in combinations({"": np.eye(4), **poses}.items(), 2):
        step = second @ np.linalg.inv(first)
        limit = MAX_PARALLEL_BASELINE_M if step[2, 2] > _PARALLEL else MAX_BASELINE_M
        if (baseline := np.linalg.norm(step[:3, 3])) > limit:
            raise FormatError(
                f"{path}: {name} is {baseline:.0f} m from another camera; lengths must be metres, "
                "or give their unit with `evdata rig import --unit mm`"
            )
