"""Rigid transforms as (..., 4, 4) arrays."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from evdata.core.camera import Camera, Floats


def pose_of(rotation: Floats, translation: Floats) -> Floats:
    pose = np.zeros((*rotation.shape[:-2], 4, 4))
    pose[..., :3, :3], pose[..., :3, 3], pose[..., 3, 3] = rotation, translation, 1
    return pose


def inverse(pose: Floats) -> Floats:
    return np.asarray(np.linalg.inv(pose), float)


def moved(poses: Floats, points: Floats) -> Floats:
    """(..., n, 3) points under (..., 4, 4) poses."""
    return points @ poses[..., :3, :3].swapaxes(-1, -2) + poses[..., None, :3, 3]


def nudged(poses: Floats, steps: Floats) -> Floats:
    """Turned by the rotation vectors `steps[..., :3]`, and shifted by `steps[..., 3:]`."""
    turn = Rotation.from_rotvec(steps[..., :3]).as_matrix()
    return pose_of(turn @ poses[..., :3, :3], poses[..., :3, 3] + steps[..., 3:])


def best_fit(source: Floats, target: Floats) -> Floats:
    """The transforms that take (..., n, 3) points closest to others."""
    origin, goal = source.mean(axis=-2, keepdims=True), target.mean(axis=-2, keepdims=True)
    u, _, vt = np.linalg.svd((target - goal).swapaxes(-1, -2) @ (source - origin))
    u[..., 2] *= np.sign(np.linalg.det(u @ vt))[..., None]
    rotation = u @ vt
    return pose_of(rotation, (goal - origin @ rotation.swapaxes(-1, -2))[..., 0, :])


def locate(camera: Camera, points: Floats, pixels: Floats) -> Floats:
    """camera_from_target for each of (views, n, 2) pixels; NaN where they do not fix it."""
    poses = np.full((len(pixels), 4, 4), np.nan)
    for pose, rays in zip(poses, camera.unproject(pixels), strict=True):
        if (seen := np.isfinite(rays[:, 0])).sum() < 4:
            continue
        # Face the target first, because a fisheye can see it from the side of its image plane.
        facing = Rotation.align_vectors([0, 0, 1], rays[seen].mean(axis=0))[0].as_matrix()
        ahead = rays[seen] @ facing.T
        try:
            is_solved, turn, shift = cv2.solvePnP(
                points[seen], ahead[:, :2] / ahead[:, 2:], np.eye(3), None, flags=cv2.SOLVEPNP_SQPNP
            )
        except cv2.error:
            continue
        if is_solved:
            pose[:] = pose_of(facing.T @ cv2.Rodrigues(turn)[0], facing.T @ shift.ravel())
    return poses
