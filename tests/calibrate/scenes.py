"""Boards drawn by OpenCV and photographed through plain pinholes, with none of evdata's code."""

import cv2
import numpy as np
import yaml

from evdata import stages
from tests.calibrate.test_rigs import pose

SIZE = 480, 360
MATRIX = np.array([[420.0, 0, 243.3], [0, 421.0, 176.8], [0, 0, 1]])
CELL_PX, CELL_M = 100, 0.04
TARGETS = {
    "checkerboard": {
        "targetRows": 4,
        "targetCols": 6,
        "rowSpacingMeters": CELL_M,
        "colSpacingMeters": CELL_M,
    },
    "circlegrid": {
        "targetRows": 5,
        "targetCols": 6,
        "spacingMeters": CELL_M,
        "asymmetricGrid": False,
    },
    "asymmetric": {
        "targetRows": 7,
        "targetCols": 4,
        "spacingMeters": 0.7 * CELL_M,
        "asymmetricGrid": True,
    },
    "aprilgrid": {"tagRows": 3, "tagCols": 4, "tagSize": CELL_M, "tagSpacing": 0.3},
    "charuco": {
        "squaresX": 6,
        "squaresY": 5,
        "squareLength": CELL_M,
        "markerLength": 0.7 * CELL_M,
        "dictionary": "DICT_4X4_50",
    },
    "wand": {},
}


def target_file(folder, kind, **changes):
    entries = {"target_type": kind.replace("asymmetric", "circlegrid")} | TARGETS[kind] | changes
    (path := folder / f"{kind}.yaml").write_text(yaml.safe_dump(entries))
    return path


def drawing(kind):
    if kind == "checkerboard":
        sheet = np.kron(np.indices((5, 7)).sum(axis=0) % 2, np.full((CELL_PX, CELL_PX), 255))
    elif kind == "charuco":
        markers = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
        sheet = cv2.aruco.CharucoBoard((6, 5), 1, 0.7, markers).generateImage((600, 500))
    elif kind == "aprilgrid":
        sheet = np.full((420, 550), 255)
        tags = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_APRILTAG_36h11)
        for row, col in np.ndindex(4, 5):
            sheet[130 * row :, 130 * col :][:30, :30] = 0
        for row, col in np.ndindex(3, 4):
            tag = tags.generateImageMarker(4 * row + col, 100, None, 2)[::-1, ::-1]
            sheet[30 + 130 * (2 - row) :, 30 + 130 * col :][:100, :100] = tag
    else:
        rows, cols = np.indices((5, 6) if kind == "circlegrid" else (7, 4))
        centres = np.c_[cols.ravel(), rows.ravel()] * CELL_PX
        if kind == "asymmetric":
            centres = np.c_[(2 * cols + rows % 2).ravel(), rows.ravel()] * 70
        sheet = np.full(centres.max(axis=0)[::-1] + 61, 255, np.uint8)
        for x, y in centres.tolist():
            cv2.circle(sheet, (x + 30, y + 30), 28, 0, cv2.FILLED, cv2.LINE_AA)
    return np.pad(sheet, 60, constant_values=255).astype(np.uint8)


def photo(sheet, camera_from_board, seed=0):
    """The board's frame is at its centre, with x right, y up and z toward the viewer."""
    to_metres = np.diag([1, -1, CELL_PX / CELL_M]) * CELL_M / CELL_PX
    to_metres[:2, 2] = -to_metres[:2, :2] @ (np.array(sheet.shape[::-1]) - 1) / 2
    enlarge = np.array([[3, 0, 1], [0, 3, 1], [0, 0, 1]])
    homography = enlarge @ MATRIX @ camera_from_board[:3, [0, 1, 3]] @ to_metres
    large = cv2.warpPerspective(sheet, homography, (3 * SIZE[0], 3 * SIZE[1]), borderValue=110)
    image = cv2.GaussianBlur(cv2.resize(large, SIZE, interpolation=cv2.INTER_AREA), (0, 0), 0.6)
    return (30 + 0.75 * image + np.random.default_rng(seed).normal(0, 2, image.shape)).astype("u1")


def views(count, seed=0, distance=0.5):
    random = np.random.default_rng(seed)
    facing = np.diag([1.0, -1, -1, 1])
    turns, shifts = random.uniform(-1, 1, (2, count, 3))
    return [
        pose(turn * [0.55, 0.55, 0], shift * [0.08, 0.04, 0.04] + [0, 0, distance])
        @ pose((0, 0, 3 * turn[2]))
        @ facing
        for turn, shift in zip(turns, shifts, strict=True)
    ]


def ingest_photos(dataset, name="take", **cameras):
    for camera, images in cameras.items():
        (folder := dataset.parent / name / camera).mkdir(parents=True)
        for number, image in enumerate(images):
            cv2.imwrite(str(folder / f"{camera}{number:02}.png"), image)
    stages.ingest(
        dataset, name, [f"{camera}={dataset.parent / name / camera}" for camera in cameras]
    )


def pose_error(found, truth):
    """In degrees and millimetres."""
    gap = found @ np.linalg.inv(truth)
    return np.degrees(np.linalg.norm(cv2.Rodrigues(gap[:3, :3])[0])), 1000 * np.linalg.norm(
        gap[:3, 3]
    )
