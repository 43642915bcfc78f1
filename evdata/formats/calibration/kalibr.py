"""Kalibr's camchain YAML."""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import yaml

from evdata.core.camera import Camera, Floats
from evdata.core.errors import FormatError
from evdata.core.lenses import LENSES
from evdata.core.rig import Rig
from evdata.formats.calibration.entries import (
    Entry,
    distortion_model,
    lower_keys,
    numbers,
    reading,
    transform,
)

_POSE_KEYS = {"t_cn_cnm1", "t_cam_imu", "t_imu_cam"}


def camera_names(document: Entry) -> list[str]:
    names = (key for key in document if re.fullmatch(r"cam\d{1,3}", key))
    return sorted(names, key=lambda name: int(name[3:]))


def parse_camchain(document: Entry, path: Path) -> Rig:
    """The rig, with its cameras named cam0, cam1 and so on."""
    names = camera_names(document)
    cameras, poses = {}, {names[0]: np.eye(4)}
    for previous, name in pairwise(["", *names]):
        with reading(f"{path}: {name}"):
            entry = lower_keys(document[name])
            cameras[name] = parse_camera(entry)
            if previous in poses and _POSE_KEYS & entry.keys():
                poses[name] = _step(entry, lower_keys(document[previous])) @ poses[previous]
            elif "t_cn_cnm1" in entry and previous:
                raise FormatError(f"{path}: {previous} has no T_cn_cnm1")
    placed = {name: pose.tolist() for name, pose in poses.items()} if len(poses) > 1 else {}
    return Rig(cameras=cameras, camera_from_rig=placed)


def parse_camera(entry: Entry, intrinsics_key: str = "intrinsics") -> Camera:
    lens, distortion = (str(entry[key]).lower() for key in ("camera_model", "distortion_model"))
    model = distortion_model(distortion) if lens == "pinhole" else lens
    allowed = {
        "pinhole": (distortion,),
        "omni": ("radtan", "none"),
        "ds": ("none",),
        "eucm": ("none",),
    }
    if distortion not in allowed.get(lens, ()):
        raise ValueError(
            f"it is {lens} with {distortion}; evdata reads pinhole, omni with radtan, ds and eucm"
        )
    (kind,) = (each for name, each in LENSES.items() if name == model)
    *projection, fx, fy, cx, cy = numbers(entry, intrinsics_key, len(kind.projection) + 4)
    none = np.zeros(kind.coefficient_counts[0])
    coefficients = none if distortion == "none" else numbers(entry, "distortion_coeffs")
    return Camera.model_validate(
        {
            "model": model,
            "size": entry["resolution"],
            "focal": (fx, fy),
            "centre": (cx, cy),
            "coefficients": coefficients.tolist(),
            "projection": projection,
        }
    )


def write_camchain(path: Path, rig: Rig) -> None:
    """The rig's cameras, in order, become cam0, cam1 and so on."""
    chain = {}
    for number, (previous, name) in enumerate(pairwise(["", *rig.cameras])):
        chain[f"cam{number}"] = camera_entry(name, rig[name])
        if previous and rig.camera_from_rig:
            chain[f"cam{number}"]["T_cn_cnm1"] = rig.transform(previous, name).tolist()
    path.write_text(yaml.safe_dump(chain, default_flow_style=None, sort_keys=False))


def camera_entry(name: str, camera: Camera, intrinsics_key: str = "intrinsics") -> Entry:
    if any(camera.coefficients[4:]):
        raise FormatError(
            f"{name} has {len(camera.coefficients)} distortion coefficients, and this format holds "
            "4; use --format ros or --format opencv"
        )
    distortion = {"omni": "radtan", "ds": "none", "eucm": "none"}
    return {
        "camera_model": camera.model if camera.projection else "pinhole",
        intrinsics_key: [*camera.projection, *camera.focal, *camera.centre],
        "distortion_model": distortion.get(camera.model, camera.model),
        "distortion_coeffs": list(camera.coefficients[:4]),
        "resolution": list(camera.size),
        "rostopic": f"/{name}",
    }


def _step(entry: Entry, previous: Entry) -> Floats:
    if "t_cn_cnm1" in entry:
        return transform(entry, "T_cn_cnm1")
    return _from_imu(entry) @ np.linalg.inv(_from_imu(previous))


def _from_imu(entry: Entry) -> Floats:
    if "t_imu_cam" in entry:
        return np.linalg.inv(transform(entry, "T_imu_cam")).astype(float)
    return transform(entry, "T_cam_imu")
