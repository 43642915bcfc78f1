"""The bundle adjustment, on points projected by OpenCV."""

import cv2
import numpy as np
import pytest

from evdata.calibrate.fit.bundle import LENS, OFFSET
from evdata.calibrate.fit.joint import Witness, fit_jointly
from evdata.calibrate.fit.lens import first_lens
from evdata.calibrate.fit.offset import find_offset
from evdata.calibrate.track import Track
from evdata.formats.calibration.boards import Checkerboard
from tests.calibrate.scenes import MATRIX, SIZE, pose_error, views
from tests.calibrate.test_rigs import pose

BOARD = Checkerboard(target_rows=6, target_cols=8, row_spacing_meters=0.03, col_spacing_meters=0.03)
CENTRED = BOARD.points - BOARD.points.mean(axis=0)
BARREL = np.array([-0.2, 0.05, 0.001, -0.001])


def project(camera_from_board, points=CENTRED, fisheye=False):
    turn, shift = cv2.Rodrigues(camera_from_board[:3, :3])[0], camera_from_board[:3, 3].copy()
    if fisheye:
        return cv2.fisheye.projectPoints(
            points[None], turn, shift, MATRIX * [[0.4, 1, 1], [1, 0.4, 1], [1, 1, 1]], np.zeros(4)
        )[0][0]
    return cv2.projectPoints(points, turn, shift, MATRIX, BARREL)[0][:, 0]


def witness(pixels, times=None, seed=0):
    pixels = np.array(pixels) + np.random.default_rng(seed).normal(0, 0.05, np.shape(pixels))
    track = Track(
        1e6 * (np.arange(len(pixels)) if times is None else np.array(times)), pixels, SIZE
    )
    return Witness(track, [first_lens("camera", track, BOARD.points, "auto")])


def waving(seconds):
    state = np.sin(np.array([1.3, 1.7, 0.7, 2.1, 1.1, 0.9]) * seconds + np.arange(6))
    return pose(0.5 * state[:3], 0.08 * state[3:] + np.array([0, 0, 0.5])) @ np.diag(
        [1.0, -1, -1, 1]
    )


def test_a_chain_of_three_with_unequal_rotations_maps_a_known_point():
    """The first and the last camera never see the board together."""
    truth = np.eye(4), pose((0, 0.2, 1.5), (0, -0.1, 0)), pose((0.25, -0.1, 3), (0.05, 0.1, 0.02))
    poses, shares = views(24), (range(12), range(24), range(12, 24))
    cameras = {
        name: witness([project(camera @ poses[n]) for n in share], share)
        for name, camera, share in zip("abc", truth, shares, strict=True)
    }
    point = [0.1, 0.05, 0.5, 1]
    np.testing.assert_allclose(
        fit_jointly(BOARD, cameras).bundle.members[2].pose @ point, truth[2] @ point, atol=0.002
    )


def test_a_reversed_view_is_fixed_and_a_wrong_one_dropped():
    truth, poses = pose((0, 0.1, 0), (-0.06, 0, 0)), views(12)
    right = [project(truth @ each) for each in poses]
    right[3], right[7] = right[3][::-1], right[7] + 15
    fit = fit_jointly(BOARD, {"a": witness([*map(project, poses)]), "b": witness(right, seed=1)})
    seen = [set(member.sightings.views) for member in fit.bundle.members]
    assert seen[0] & seen[1] == set(range(12)) - {7}
    assert pose_error(fit.bundle.members[1].pose, truth)[1] < 0.5


def test_the_uncertainty_covers_the_truth_without_being_idle():
    scores = []
    for seed in range(12):
        fit = fit_jointly(BOARD, {"a": witness([*map(project, views(14, seed))], seed=seed)})
        errors = (fit.bundle.members[0].camera.matrix - MATRIX)[[0, 1, 0, 1], [0, 1, 2, 2]]
        scores.append(errors / fit.checks.sigmas[LENS][:4])
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.3


def test_a_fisheye_is_recognised():
    camera = witness([project(each, fisheye=True) for each in views(14, distance=0.15)]).lenses[0]
    assert camera.model == "equidistant" and camera.focal[0] == pytest.approx(168, abs=0.3)


def test_a_bent_board_does_not_bend_the_lens():
    bent = CENTRED + np.outer((CENTRED[:, 0] / 0.105) ** 2, [0, 0, 0.001])
    fit = fit_jointly(BOARD, {"a": witness([project(each, bent) for each in views(20)])})
    np.testing.assert_allclose(fit.bundle.bow, [0.001, 0, 0], atol=1e-4)
    np.testing.assert_allclose(fit.bundle.members[0].camera.matrix, MATRIX, atol=0.7)


def test_clocks_an_epoch_apart_and_a_rolling_shutter():
    truth, readout, offset = pose((0, 0.1, 0), (-0.06, 0, 0)), 0.015, 1.7e9 + 0.0123
    first_times, second_times = np.arange(0, 6, 1 / 40), np.arange(1, 7, 1 / 30)

    def rolled(seconds):
        before, now, after = (project(truth @ waving(seconds + by)) for by in (-0.01, 0, 0.01))
        return now + (after - before) / 0.02 * readout * (now[:, 1:] / SIZE[1] - 0.5)

    first = witness([project(waving(t)) for t in first_times], first_times + offset)
    second = witness([*map(rolled, second_times)], second_times, seed=1)
    rough = find_offset(BOARD, (second.track, second.lenses[0]), (first.track, first.lenses[0]))
    fit = fit_jointly(BOARD, {"a": first, "b": Witness(second.track.shifted(rough), second.lenses)})
    assert rough + fit.offsets_us[1] == pytest.approx(offset * 1e6, abs=400)
    assert fit.checks.sigmas[fit.bundle.columns[1]][OFFSET] < 400e-6
    assert fit.bundle.members[1].timing[2] == pytest.approx(readout, abs=0.002)
    assert pose_error(fit.bundle.members[1].pose, truth)[1] < 0.5


def test_periodic_motion_gives_no_offset():
    times = np.arange(0, 8, 1 / 20)
    pixels = [project(waving(2 * np.sin(np.pi * t))) for t in times]
    cameras = (witness(pixels, times, seed) for seed in range(2))
    assert find_offset(BOARD, *((each.track, each.lenses[0]) for each in cameras)) is None


def test_a_slow_camera_s_offset_is_fitted_from_the_other_s_motion():
    fast, slow = np.arange(0, 6, 1 / 40), np.arange(0.1, 6, 1 / 4)
    cameras = {
        "a": witness([project(waving(t)) for t in fast], fast),
        "b": witness(
            [project(pose(translation=(0.05, 0, 0)) @ waving(t)) for t in slow], slow - 0.02
        ),
    }
    fit = fit_jointly(BOARD, cameras)
    assert fit.offsets_us == pytest.approx([0, 20_000], abs=300)
    assert 0 == fit.sigmas(0)[OFFSET] < fit.sigmas(1)[OFFSET] < 300e-6
