"""What stands still: the hall, the table, and the cameras above one end of it.

The world's origin is the middle of the table's top, with x along the table and z up.
"""

from typing import NamedTuple

import cv2
import numpy as np

from evdata.core.ball import NET_HEIGHT_M, REGULATION
from evdata.core.camera import Camera, Floats
from evdata.core.rig import Rig
from evdata.simulate.ball.shapes import Plane

SIZE = 1280, 720
HALF_LENGTH, HALF_WIDTH = REGULATION.table_length_m / 2, REGULATION.table_width_m / 2
FLOOR = -0.76

_PLACES = {"left": (-1.7, 1.9, 1.45), "right": (-1.5, -1.95, 1.3)}
_AIM = -0.15, 0, 0.1
_FRAME_CAMERA_OFFSET = 0.12, 0, 0
_WALLS_M, _LINE_M, _NET_OVERHANG_M = 5.0, 0.02, 0.1525
_RAY_STEP_PX = 8


class Still(NamedTuple):
    """What a camera sees of the empty hall."""

    light: Plane
    """As a share of white."""
    depth: Plane


def table_rig(focal_px: float) -> Rig:
    """Two event cameras 3.9 m apart, and a frame camera beside each."""
    cameras, poses = {}, {}
    for side, (name, place) in enumerate(_PLACES.items()):
        lens = Camera(
            model="radtan",
            size=SIZE,
            focal=(focal_px, focal_px),
            centre=(636.4 + 7 * side, 362.1 - 5 * side),
            coefficients=(-0.12, 0.05, 0.0003, -0.0002),
        )
        cameras[name], poses[name] = lens, _looking_from(np.array(place))
        beside = _looking_from(np.add(place, _FRAME_CAMERA_OFFSET))
        cameras[f"{name}.rgb"], poses[f"{name}.rgb"] = lens, beside
    world, table = np.eye(4).tolist(), (2 * HALF_LENGTH, 2 * HALF_WIDTH)
    return Rig(cameras=cameras, camera_from_rig=poses, world_from_rig=world, table_m=table)


def _looking_from(place: Floats) -> list[list[float]]:
    ahead = _AIM - place
    right = np.cross(ahead, (0, 0, 1))
    axes = np.array([right, np.cross(ahead, right), ahead])
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    # Rounded, so that every machine makes the very same rig.
    return np.block([[axes, -axes @ place[:, None]], [0, 0, 0, 1]]).round(12).tolist()


class Hall:
    """A dim hall for a bright ball, or a bright one for a dark ball."""

    def __init__(self, random: np.random.Generator, is_bright: bool) -> None:
        low, high = (0.35, 0.7) if is_bright else (0.05, 0.25)
        self._table, self._floor, self._wall = random.uniform(low, high, 3)
        self._pattern = random.uniform(0.7, 1.3, (64, 64)).astype(np.float32)

    def seen_by(self, rig: Rig, stream: str) -> Still:
        pose = rig.world_from(stream).astype(np.float32)
        origin, rays = pose[:3, 3], cv2.split(cv2.transform(_rays(rig[stream]), pose[:3, :3]))

        def meet(axis: int, level: float | Plane) -> tuple[Plane, ...]:
            """The distance to a plane, and the point on it."""
            with np.errstate(divide="ignore"):
                distance = (level - origin[axis]) / rays[axis]
            distance = np.where(distance > 0, np.minimum(distance, 1e3), 1e3)
            return distance, *(origin[n] + distance * rays[n] for n in range(3))

        depth, x, y, _ = meet(2, FLOOR)
        light = self._floor * self._patterned(6 * x, y)
        for axis in (0, 1):
            distance, x, y, z = meet(axis, np.copysign(_WALLS_M, rays[axis]))
            wall = self._wall * self._patterned(2 * (x + y), 2 * z)
            light, depth = np.where(distance < depth, wall, light), np.minimum(distance, depth)

        distance, x, y, _ = meet(2, 0)
        inside = np.minimum(HALF_LENGTH - abs(x), HALF_WIDTH - abs(y))
        top = np.where((inside < _LINE_M) | (abs(y) < _LINE_M / 8), 0.7, self._table)
        light, depth = np.where(inside > 0, top, light), np.where(inside > 0, distance, depth)

        # The net's mesh hides little, and its tape hides what is behind it.
        distance, _, y, z = meet(0, 0)
        is_tape = (abs(y) < HALF_WIDTH + _NET_OVERHANG_M) & (abs(z - NET_HEIGHT_M + 0.007) < 0.007)
        light, depth = np.where(is_tape, 0.6, light), np.where(is_tape, distance, depth)
        return Still(cv2.GaussianBlur(light.astype("f4"), (3, 3), 0.6), depth.astype("f4"))

    def _patterned(self, u: Plane, v: Plane) -> Plane:
        """Boards and panels."""
        return cv2.remap(self._pattern, u, v, cv2.INTER_NEAREST, borderMode=cv2.BORDER_WRAP)


def _rays(camera: Camera) -> Plane:
    """(h, w, 3). Undistorting is slow and rays change smoothly, so most are interpolated."""
    step, (width, height) = _RAY_STEP_PX, camera.size
    grid = np.meshgrid(*(np.arange(-step, side + step, step) for side in camera.size))
    coarse = camera.unproject(np.stack(grid, -1) + (step - 1) / 2).astype(np.float32)
    return cv2.resize(coarse, None, fx=step, fy=step)[step : step + height, step : step + width]
