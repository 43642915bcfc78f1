"""OpenCV's FileStorage (YAML, XML or JSON), with the keys that its samples and tutorials use."""

import re
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from evdata.core.errors import FormatError
from evdata.core.rig import Rig
from evdata.formats.calibration.entries import (
    UNSTATED_SIZE,
    Entry,
    distortion_model,
    numbers,
    pinhole,
    reading,
    rigid,
)
from evdata.formats.calibration.ros import require_pinhole

MAX_BRACKETS = 2000

_SUFFIX = r"_?(\d{1,2}|left|right|l|r|)"
_MATRIX = re.compile(rf"(?:camera_?matrix|intrinsic_?matrix|mtx|k|m){_SUFFIX}")
_DISTORTION = r"(?:dist(?:ortion)?_?(?:coeff(?:icient)?s)?|d)_?"


def is_file_storage(text: str) -> bool:
    return "opencv-matrix" in text or "<opencv_storage" in text


def load_file_storage(text: str, path: Path) -> Entry:
    # OpenCV's parser recurses without a limit.
    if sum(map(text.count, ("[", "{", "<", "- "))) > MAX_BRACKETS:
        raise FormatError(f"{path} has more than {MAX_BRACKETS} values; is it a calibration?")
    text = text.strip()
    if not text.startswith(("<", "{")):
        text = "%YAML:1.0\n" + re.sub(r"(?m)^%YAML.*", "", text)
    try:
        storage = cv2.FileStorage(f"{text}\n", cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        return _value(storage.root())
    except (cv2.error, SystemError, RecursionError):
        raise FormatError(f"{path} is not a file that OpenCV can read; save it again") from None


def _value(node: Any) -> Any:
    if node.isMap():
        return {key: _value(node.getNode(key)) for key in node.keys()}  # noqa: SIM118
    if node.isSeq():
        return [_value(node.at(index)) for index in range(node.size())]
    return node.string() if node.isString() else node.real()


def matrix_keys(document: Entry) -> dict[str, str]:
    """By the suffix that tells the cameras apart, in their order."""
    found = {match[1]: key for key in document if (match := _MATRIX.fullmatch(key))}
    return {suffix: found[suffix] for suffix in sorted(found, key=lambda s: s.zfill(2))}


def parse_opencv(document: Entry, path: Path) -> Rig:
    """Cameras named cam0, cam1 and so on. R and T take points from the first to the second."""
    cameras, poses = {}, dict[str, list[list[float]]]()
    with reading(path):
        for number, (suffix, key) in enumerate(matrix_keys(document).items()):
            own = {
                k.removesuffix(suffix).rstrip("_"): v
                for k, v in document.items()
                if k.endswith(suffix)
            }
            entry = document | own
            distortion = next(
                (k for k in document if re.fullmatch(_DISTORTION + suffix, k)),
                f"distortion_coefficients{suffix}",
            )
            fisheye = "fisheye" if float(entry.get("fisheye_model", 0)) else "radtan"
            cameras[f"cam{number}"] = pinhole(
                numbers(document, key, 3, 3),
                distortion_model(entry.get("distortion_model", fisheye)),
                numbers(document, distortion),
                _size(entry),
            )
            # R1 and R2 are rectifications; only with a T of the same number is one a pose.
            step = document if number == 1 and "t" not in own else own
            if number and "t" in step:
                poses |= {"cam0": np.eye(4).tolist(), f"cam{number}": _pose(step)}
    return Rig(cameras=cameras, camera_from_rig=poses)


def _size(entry: Entry) -> Any:
    for key in ("image_size", "imagesize", "cameraresolution", "resolution", "size"):
        if key in entry:
            return numbers(entry, key, 2).tolist()
    return (
        (entry["image_width"], entry["image_height"]) if "image_width" in entry else UNSTATED_SIZE
    )


def _pose(entry: Entry) -> list[list[float]]:
    values = numbers(entry, "R")
    rotation = cv2.Rodrigues(values)[0] if values.size == 3 else numbers(entry, "R", 3, 3)
    return rigid(rotation, numbers(entry, "T", 3), "R").tolist()


def write_opencv(path: Path, rig: Rig) -> None:
    """One camera as in OpenCV's calibration sample; more as M1, D1, M2, D2, R, T, M3, D3, R3..."""
    kind = {".xml": ".xml", ".json": ".json"}.get(path.suffix.lower(), ".yml")
    storage = cv2.FileStorage(kind, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    first, alone = next(iter(rig.cameras)), len(rig.cameras) == 1
    for number, (name, camera) in enumerate(rig.cameras.items(), 1):
        require_pinhole(name, camera)
        suffix = "" if alone else str(number)
        storage.write(f"image_width{suffix}", camera.size[0])
        storage.write(f"image_height{suffix}", camera.size[1])
        storage.write(f"fisheye_model{suffix}", int(camera.model == "equidistant"))
        storage.write("camera_matrix" if alone else f"M{number}", camera.matrix)
        storage.write("distortion_coefficients" if alone else f"D{number}", camera.distortion[None])
        if number > 1 and name in rig.camera_from_rig:
            step, suffix = rig.transform(first, name), suffix if number > 2 else ""
            storage.write(f"R{suffix}", step[:3, :3].copy())
            storage.write(f"T{suffix}", step[:3, 3:].copy())
    path.write_text(storage.releaseAndGetString())
