import cv2
import numpy as np
import pytest

from evdata.core.camera import Camera

LENSES = {"radtan": (-0.28, 0.07, 0.001, -0.002), "equidistant": (0.03, -0.01, 0.004, -0.001)}


def camera(model, coefficients=None):
    return Camera(
        model=model,
        size=(640, 480),
        focal=(450, 455),
        centre=(321, 238),
        coefficients=coefficients or LENSES[model],
    )


@pytest.mark.parametrize("model", LENSES)
def test_projection_agrees_with_opencv(model):
    lens, points = camera(model), np.random.default_rng(0).uniform([-1, -1, 2], [1, 1, 5], (200, 3))
    project = cv2.projectPoints if model == "radtan" else cv2.fisheye.projectPoints
    expected = project(points[None], np.zeros(3), np.zeros(3), lens.matrix, lens.distortion)[0]
    np.testing.assert_allclose(lens.project(points), expected.reshape(-1, 2), atol=1e-6)


@pytest.mark.parametrize("model", LENSES)
def test_unprojection_inverts_it_into_the_corners(model):
    pixels = np.array([[0, 0], [639, 479], [321, 238], [100.5, 400.25]])
    np.testing.assert_allclose(
        camera(model).project(camera(model).unproject(pixels)), pixels, atol=1e-4
    )


def test_points_behind_or_past_the_fold_do_not_land_in_the_image():
    lens = camera("radtan", (-0.3, 0, 0, 0))
    assert np.isnan(lens.project([[0, 0, -1], [1.8, 0, 1]])).all()
