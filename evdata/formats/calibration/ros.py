"""ROS camera_info YAML, as the calibrator saves it or a topic is echoed: one camera a file."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

from evdata.core.camera import Camera, Floats
from evdata.core.errors import FormatError
from evdata.core.rig import Rig
from evdata.formats.calibration.entries import (
    Entry,
    distortion_model,
    numbers,
    pinhole,
    pose_in_pair,
    reading,
    transform,
)

_KEYS_OF_MESSAGE = {
    "k": "camera_matrix",
    "d": "distortion_coefficients",
    "r": "rectification_matrix",
    "p": "projection_matrix",
    "width": "image_width",
    "height": "image_height",
}


def is_camera_info(document: Entry) -> bool:
    names_model = {"distortion_model", "camera_model", "projection_matrix"} & document.keys()
    return bool(names_model and {"camera_matrix", "k"} & document.keys())


def parse_camera_info(document: Entry, path: Path) -> Rig:
    """One camera, named cam0. It has a pose if it is one of a stereo pair or has extrinsics."""
    entry = {_KEYS_OF_MESSAGE.get(key, key): value for key, value in document.items()}
    with reading(path):
        camera = pinhole(
            numbers(entry, "camera_matrix", 3, 3),
            distortion_model(entry.get("distortion_model") or entry.get("camera_model", "radtan")),
            numbers(entry, "distortion_coefficients"),
            (entry["image_width"], entry["image_height"]),
        )
        frame, pose = _pose(entry)
    poses = {"cam0": pose.tolist()} if frame else {}
    return Rig(cameras={"cam0": camera}, camera_from_rig=poses, frame=frame)


def _pose(entry: Entry) -> tuple[str, Floats]:
    if "extrinsics" in entry:
        return "extrinsics", transform(entry, "extrinsics")
    if not {"rectification_matrix", "projection_matrix"} <= entry.keys():
        return "", np.eye(4)
    rotation = numbers(entry, "rectification_matrix", 3, 3)
    projection = numbers(entry, "projection_matrix", 3, 4)
    if not rotation.any() or (np.allclose(rotation, np.eye(3)) and not projection[:, 3].any()):
        return "", np.eye(4)
    return "rectified", pose_in_pair(rotation, projection)


def camera_infos(rig: Rig) -> dict[str, str]:
    """The text of each camera's file. ROS ignores the `extrinsics`, which are camera_from_rig."""
    texts, rectified = {}, _rectified(rig)
    for name, camera in rig.cameras.items():
        model, coefficients = ros_distortion(name, camera)
        rotation, projection = rectified.get(name, (np.eye(3), np.c_[camera.matrix, np.zeros(3)]))
        entry = {
            "image_width": camera.size[0],
            "image_height": camera.size[1],
            "camera_name": name,
            "camera_matrix": _matrix(camera.matrix),
            "distortion_model": model,
            "distortion_coefficients": _matrix([coefficients]),
            "rectification_matrix": _matrix(rotation),
            "projection_matrix": _matrix(projection),
        }
        if name in rig.camera_from_rig:
            entry["extrinsics"] = _matrix(rig.camera_from_rig[name][:3])
        texts[name] = yaml.safe_dump(entry, default_flow_style=None, sort_keys=False)
    return texts


def require_pinhole(name: str, camera: Camera) -> None:
    if camera.model not in ("radtan", "equidistant"):
        raise FormatError(
            f"{name} is a {camera.model} camera, which this format cannot hold; use --format kalibr"
        )


def ros_distortion(name: str, camera: Camera) -> tuple[str, tuple[float, ...]]:
    """The model's name and its coefficients, as a camera info holds them."""
    require_pinhole(name, camera)
    k = camera.coefficients
    if camera.model == "equidistant":
        return "equidistant", k
    return ("rational_polynomial", k) if len(k) > 5 else ("plumb_bob", (*k, 0.0)[:5])


def _rectified(rig: Rig) -> dict[str, tuple[Floats, Floats]]:
    """R and P, if the rig is a stereo pair of like cameras."""
    kinds = {(camera.model, camera.size) for camera in rig.cameras.values()}
    if len(rig.cameras) != 2 or len(rig.camera_from_rig) != 2 or len(kinds) > 1:
        return {}
    (first, a), (second, b) = rig.cameras.items()
    step = rig.transform(first, second)
    if a.model != "radtan" or not step[:3, 3].any():
        return {}
    lenses = a.matrix, a.distortion, b.matrix, b.distortion
    r1, r2, p1, p2, *_ = cv2.stereoRectify(
        *lenses, a.size, step[:3, :3].copy(), step[:3, 3:].copy()
    )
    return {first: (r1, p1), second: (r2, p2)}


def _matrix(values: Any) -> Entry:
    rows, cols = np.shape(values)
    return {"rows": rows, "cols": cols, "data": np.ravel(values).tolist()}
