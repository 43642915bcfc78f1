"""DSEC's cam_to_cam.yaml: a chain of cameras, each with a rectified twin."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import yaml

from evdata.core.rig import Rig
from evdata.formats.calibration.entries import (
    Entry,
    lower_keys,
    numbers,
    reading,
    rigid,
    transform,
)
from evdata.formats.calibration.kalibr import camera_entry, camera_names, parse_camera


def is_dsec(document: Entry) -> bool:
    lenses = document.get("intrinsics")
    return isinstance(lenses, dict) and bool(camera_names(lower_keys(lenses)))


def parse_dsec(document: Entry, path: Path) -> Rig:
    """The cameras cam0, cam1 and so on, then the rectified camRect0, camRect1 and so on."""
    lenses = lower_keys(document["intrinsics"])
    with reading(f"{path}: extrinsics"):
        extrinsics = lower_keys(document.get("extrinsics") or {})
    names = camera_names(lenses)
    cameras, poses = {}, {names[0]: np.eye(4)}
    for previous, name in pairwise(["", *names]):
        with reading(f"{path}: {name}"):
            entry = lower_keys(lenses[name])
            cameras[name] = parse_camera(entry, "camera_matrix")
            if previous:
                key = f"T_{name[3:]}{previous[3:]}"
                place = (extrinsics, key) if key.lower() in extrinsics else (entry, "T_cn_cnm1")
                poses[name] = transform(*place) @ poses[previous]
    for name in names:
        twin, key = f"camRect{name[3:]}", f"R_rect{name[3:]}"
        if twin.lower() in lenses:
            with reading(f"{path}: {twin}"):
                entry = {"distortion_model": "none"} | lower_keys(lenses[twin.lower()])
                cameras[twin] = parse_camera(entry, "camera_matrix")
                poses[twin] = rigid(numbers(extrinsics, key, 3, 3), np.zeros(3), key) @ poses[name]
    return Rig(cameras=cameras, camera_from_rig={name: poses[name].tolist() for name in cameras})


def write_dsec(path: Path, rig: Rig) -> None:
    """The rig's cameras, in order, become cam0, cam1 and so on. It has no rectified ones."""
    lenses, extrinsics = {}, {}
    for number, (previous, name) in enumerate(pairwise(["", *rig.cameras])):
        entry = camera_entry(name, rig[name], "camera_matrix") | {"is_rectified": False}
        if previous:
            entry["T_cn_cnm1"] = rig.transform(previous, name).tolist()
            extrinsics[f"T_{number}{number - 1}"] = rig.transform(previous, name).tolist()
        lenses[f"cam{number}"] = entry
    document = {"intrinsics": lenses, "extrinsics": extrinsics}
    path.write_text(yaml.safe_dump(document, default_flow_style=None, sort_keys=False))
