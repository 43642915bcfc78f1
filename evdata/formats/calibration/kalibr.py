"""Kalibr's camchain YAML."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from pydantic import ValidationError

from evdata.core.camera import Camera, Floats
from evdata.core.errors import FormatError
from evdata.core.rig import Rig
from evdata.core.stage import explain
from evdata.formats.yaml_file import read_yaml

MAX_BASELINE_M = 20.0

_MODELS = {
    "radtan": "radtan",
    "none": "radtan",
    "equidistant": "equidistant",
    "equi": "equidistant",
}
_ROTATION_TOLERANCE = 1e-2


def read_camchain(path: Path) -> Rig:
    """The rig, with its cameras named cam0, cam1 and so on."""
    entries = {str(key).lower(): entry for key, entry in read_yaml(path).items()}
    names = sorted(
        (key for key in entries if re.fullmatch(r"cam\d+", key)), key=lambda k: int(k[3:])
    )
    if not names:
        raise FormatError(f"{path} is not a Kalibr camchain: it has no cam0")
    cameras: dict[str, Camera] = {}
    poses = {names[0]: np.eye(4)}
    for previous, name in pairwise(["", *names]):
        try:
            cameras[name] = _camera(entries[name])
            if previous:
                poses[name] = _from_previous(entries[name], entries[previous]) @ poses[previous]
        except KeyError as error:
            raise FormatError(f"{path}: {name} has no {error.args[0]}") from None
        except ValidationError as error:
            raise FormatError(f"{path}: {name}: {explain(error, Camera)}") from None
        except (TypeError, ValueError) as error:
            raise FormatError(f"{path}: {name}: {error}") from None
    return Rig(cameras=cameras, camera_from_rig={name: poses[name].tolist() for name in names})


def write_camchain(path: Path, rig: Rig) -> None:
    """The rig's cameras, in order, become cam0, cam1 and so on."""
    chain = {}
    for number, (previous, name) in enumerate(pairwise(["", *rig.cameras])):
        camera = rig[name]
        chain[f"cam{number}"] = {
            "camera_model": "pinhole",
            "intrinsics": [*camera.focal, *camera.centre],
            "distortion_model": camera.model,
            "distortion_coeffs": list(camera.coefficients),
            "resolution": list(camera.size),
            **({"T_cn_cnm1": rig.transform(previous, name).tolist()} if previous else {}),
        }
    path.write_text(yaml.safe_dump(chain, default_flow_style=None, sort_keys=False))


def _camera(entry: Any) -> Camera:
    if not isinstance(entry, dict):
        raise ValueError("expected keys such as intrinsics and resolution")
    lens, distortion = (str(entry[key]).lower() for key in ("camera_model", "distortion_model"))
    if lens != "pinhole" or distortion not in _MODELS:
        raise ValueError(
            f"it is {lens} with {distortion}; evdata reads pinhole with radtan or equidistant"
        )
    fx, fy, cx, cy = _numbers(entry, "intrinsics", (4,))
    coefficients = (
        np.zeros(4) if distortion == "none" else _numbers(entry, "distortion_coeffs", (4,))
    )
    return Camera.model_validate(
        {
            "model": _MODELS[distortion],
            "size": entry["resolution"],
            "focal": (fx, fy),
            "centre": (cx, cy),
            "coefficients": coefficients.tolist(),
        }
    )


def _from_previous(entry: dict[str, Any], previous: dict[str, Any]) -> Floats:
    if "T_cn_cnm1" not in entry and {"T_cam_imu", "T_imu_cam"} & entry.keys():
        transform = _from_imu(entry) @ np.linalg.inv(_from_imu(previous))
    else:
        transform = _transform(entry, "T_cn_cnm1")
    if (baseline := np.linalg.norm(transform[:3, 3])) > MAX_BASELINE_M:
        raise ValueError(f"it is {baseline:.0f} m from the camera before; lengths must be metres")
    return transform


def _from_imu(entry: dict[str, Any]) -> Floats:
    if "T_imu_cam" in entry:
        return np.linalg.inv(_transform(entry, "T_imu_cam")).astype(float)
    return _transform(entry, "T_cam_imu")


def _transform(entry: dict[str, Any], key: str) -> Floats:
    transform = _numbers(entry, key, (4, 4))
    rotation = transform[:3, :3]
    is_rotation = np.allclose(rotation @ rotation.T, np.eye(3), atol=_ROTATION_TOLERANCE)
    if not (
        is_rotation and np.linalg.det(rotation) > 0 and np.allclose(transform[3], [0, 0, 0, 1])
    ):
        raise ValueError(f"{key} is not a rotation with a translation")
    return transform


def _numbers(entry: dict[str, Any], key: str, shape: tuple[int, ...]) -> Floats:
    values = np.array(entry[key], float)
    if values.shape != shape or not np.isfinite(values).all():
        raise ValueError(f"{key} must be {' by '.join(map(str, shape))} numbers")
    return values
