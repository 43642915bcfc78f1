"""First lenses and poses from a wand: epipolar geometry for one pair, then camera by camera."""

from collections.abc import Sequence
from itertools import combinations

import cv2
import numpy as np

from evdata.calibrate.fit.poses import best_fit, locate, moved, pose_of
from evdata.calibrate.track import Sightings
from evdata.core.camera import Camera, Floats
from evdata.core.errors import RefusedError
from evdata.formats.calibration.boards import Wand

MIN_SHARED_VIEWS = 20

_TOLERANCE_PX = 4.0


def place_by_wand(
    wand: Wand, guesses: dict[str, list[Camera]], sightings: Sequence[Sightings], count: int
) -> tuple[list[Camera], list[Floats], Floats]:
    """The best of each camera's guessed lenses, each camera_from_rig, and each rig_from_wand."""
    pixels = np.full((len(guesses), count, 3, 2), np.nan)
    for own, seen in zip(pixels, sightings, strict=True):
        own[seen.views] = seen.pixels
    names, lenses = list(guesses), list(guesses.values())
    has_view = np.isfinite(pixels).all(axis=(2, 3))
    a, b = max(
        combinations(range(len(names)), 2), key=lambda p: has_view[list(p)].all(axis=0).sum()
    )
    both = _enough(names[b], has_view[a] & has_view[b])
    trials = [
        _pair(wand, (one, two), pixels[[a, b]][:, both]) for one in lenses[a] for two in lenses[b]
    ]
    _, pair, pose = min(trials, key=lambda trial: trial[0])
    placed = {a: (pair[0], np.eye(4)), b: (pair[1], pose)}
    while True:
        markers = triangulate(list(placed.values()), pixels[list(placed)])
        if not (waiting := [n for n in range(len(names)) if n not in placed]):
            break
        shared = has_view & np.isfinite(markers).all(axis=(1, 2))
        n = max(waiting, key=lambda each: shared[each].sum())
        rows = _enough(names[n], shared[n])
        fits = [
            _resect(lens, markers[rows].reshape(-1, 3), pixels[n, rows].reshape(-1, 2))
            for lens in lenses[n]
        ]
        placed[n] = min(fits, key=lambda fit: fit[0])[1:]
    views, known = np.full((count, 4, 4), np.nan), np.isfinite(markers).all(axis=(1, 2))
    views[known] = placed[0][1] @ best_fit(wand.points, markers[known])
    poses = [placed[n][1] @ np.linalg.inv(placed[0][1]) for n in range(len(names))]
    return [placed[n][0] for n in range(len(names))], poses, views


def triangulate(cameras: Sequence[tuple[Camera, Floats]], pixels: Floats) -> Floats:
    """The points nearest to the rays through (cameras, ..., 2) pixels; NaN with fewer than two."""
    rays = np.array(
        [c.unproject(p) @ pose[:3, :3] for (c, pose), p in zip(cameras, pixels, strict=True)]
    )
    origins = np.array([np.linalg.inv(pose)[:3, 3] for _, pose in cameras])
    across = np.nan_to_num(np.eye(3) - rays[..., None] * rays[..., None, :])
    goal = np.einsum("c...ij,cj->...i", across, origins)
    points = np.linalg.solve(across.sum(axis=0) + 1e-12 * np.eye(3), goal[..., None])[..., 0]
    return np.where(np.isfinite(rays[..., :1]).sum(axis=0) >= 2, points, np.nan)


def _enough(name: str, shared: np.typing.NDArray[np.bool_]) -> np.typing.NDArray[np.bool_]:
    if shared.sum() < MIN_SHARED_VIEWS:
        raise RefusedError(
            f"{name} sees the wand together with the other cameras {shared.sum()} times, and "
            f"{MIN_SHARED_VIEWS} are needed; check that they share a clock, and wave it where "
            "their views overlap"
        )
    return shared


def _pair(
    wand: Wand, pair: tuple[Camera, Camera], pixels: Floats
) -> tuple[float, tuple[Camera, Camera], Floats]:
    """How much the wand's length varies with these lenses, and second_from_first."""
    rays = np.array(
        [camera.unproject(own.reshape(-1, 2)) for camera, own in zip(pair, pixels, strict=True)]
    )
    first, second = (rays[..., :2] / rays[..., 2:])[:, np.isfinite(rays).all(axis=(0, 2))]
    tolerance = _TOLERANCE_PX / pair[0].focal[0]
    essential = cv2.findEssentialMat(first, second, np.eye(3), cv2.RANSAC, 0.999, tolerance, 200)[0]
    if essential is None:
        return np.inf, pair, np.eye(4)
    _, rotation, direction, _ = cv2.recoverPose(essential[:3], first, second)
    poses = np.eye(4), pose_of(rotation, direction.ravel())
    markers = triangulate(list(zip(pair, poses, strict=True)), pixels)
    lengths = np.nan_to_num(np.linalg.norm(markers[:, 2] - markers[:, 0], axis=-1))
    scale = wand.span / max(float(np.median(lengths)), 1e-9)
    variation = float(np.median(np.abs(lengths * scale / wand.span - 1)))
    return variation, pair, pose_of(rotation, scale * direction.ravel())


def _resect(camera: Camera, markers: Floats, pixels: Floats) -> tuple[float, Camera, Floats]:
    rows = np.ones(len(markers), bool)
    for _ in range(3):
        (pose,) = locate(camera, markers[rows], pixels[None, rows])
        errors = np.fmin(
            np.linalg.norm(camera.project(moved(pose, markers)) - pixels, axis=-1), 1e6
        )
        rows = errors <= 3 * np.median(errors)
    return float(np.median(errors)), camera, pose
