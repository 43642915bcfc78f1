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


def _omni(x, y, z, xi):
    return np.array([x, y]) / (z + xi * np.sqrt(x * x + y * y + z * z))


def _double_sphere(x, y, z, xi, alpha):
    shifted = xi * np.sqrt(x * x + y * y + z * z) + z
    return np.array([x, y]) / (alpha * np.sqrt(x * x + y * y + shifted**2) + (1 - alpha) * shifted)


def _extended(x, y, z, alpha, beta):
    return np.array([x, y]) / (alpha * np.sqrt(beta * (x * x + y * y) + z * z) + (1 - alpha) * z)


def _fov(x, y, z, w):
    radius = np.hypot(x, y) / z
    return np.array([x, y]) / z * np.arctan(2 * radius * np.tan(w / 2)) / (w * radius)


@pytest.mark.parametrize(
    ("model", "formula", "values", "coefficients"),
    [
        ("omni", _omni, (1.7,), (-0.1, 0.2, 0.001, -0.002)),
        ("omni", _omni, (0.8,), (0, 0, 0, 0)),
        ("ds", _double_sphere, (-0.2, 0.59), ()),
        ("eucm", _extended, (0.63, 1.05), ()),
        ("fov", _fov, (0.92,), (0.92,)),
    ],
)
def test_wide_lenses_follow_their_papers(model, formula, values, coefficients):
    """As collected by Usenko, Demmel and Cremers, "The Double Sphere Camera Model", 2018."""
    fields = {"model": model, "coefficients": coefficients, "projection": values * (model != "fov")}
    lens = Camera(**camera("radtan").model_dump() | fields)
    points = np.random.default_rng(0).normal(size=(400, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    points = points[points[:, 2] > (0.1 if model == "fov" else -0.2)]
    ideal = np.c_[formula(*points.T, *values).T, np.ones(len(points))]
    radtan = np.array(coefficients if model == "omni" else [0] * 4, float)
    expected = cv2.projectPoints(ideal, np.zeros(3), np.zeros(3), lens.matrix, radtan)[0][:, 0]
    np.testing.assert_allclose(lens.project(points), expected, atol=1e-6)
    np.testing.assert_allclose(lens.unproject(expected), points, atol=1e-6)
    np.testing.assert_allclose(lens.project([0, 0, 1]), lens.centre)
    assert np.isnan(lens.project([0, 0, -1])).all()
