import cv2
import numpy as np
import pytest

import evdata
from evdata import EvdataError, stages
from evdata.formats.calibration.printable import standard_board
from evdata.simulate.board_scene import BoardView, Waving, board_rig


def test_opencv_finds_the_corners_where_the_truth_puts_them():
    board, random = standard_board("checkerboard"), np.random.default_rng(0)
    camera, motion = board_rig(640, random)["events"], Waving(board, random)
    pose = motion.rig_from_board(0)
    pose[:2, 3] = -(pose[:3, :3] @ board.points.mean(axis=0))[:2]
    image = (255 * BoardView(board, camera, motion.distance).light(pose)).astype(np.uint8)
    found = cv2.findChessboardCornersSB(image, (9, 6), flags=cv2.CALIB_CB_ACCURACY)[1].reshape(
        -1, 2
    )
    turn = cv2.Rodrigues(pose[:3, :3])[0]
    truth = cv2.projectPoints(board.points, turn, pose[:3, 3], camera.matrix, camera.distortion)[0]
    assert np.linalg.norm(truth.reshape(-1, 1, 2) - found, axis=-1).min(axis=1).mean() < 0.1


def test_the_truth_is_kept_apart(dataset):
    stages.simulate_board(dataset, seconds=1, width=160)
    take = evdata.open(dataset)["board"]
    assert take.is_calibration_take and take.known_rig is None and len(take["rgb"]) == 30
    assert evdata.open(dataset).rig("truth")["events"].size == take["events"].size
    with pytest.raises(EvdataError, match="--truth"):
        stages.simulate_board(dataset, "other", seconds=1, width=160, seed=1)
