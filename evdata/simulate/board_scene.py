"""A board waved by hand before a rig, and what a camera sees of it."""

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.core.camera import Camera, Floats
from evdata.core.rig import Rig
from evdata.formats.calibration.boards import Board

Canvas = NDArray[np.float32]

_BLACK, _WHITE, _WALL = 0.06, 0.85, 0.3
"""Linear reflectances."""
_DRAWN_PX = 3000
_LENS_BLUR_PX = 0.6
_CYCLE_S, _MOVING_SHARE = 1.2, 0.3
_FACING = np.diag([1.0, -1, -1])


def board_rig(width: int, random: np.random.Generator) -> Rig:
    def camera(width: int, k1: float) -> Camera:
        size, focal = (width, width * 3 // 4), width * random.uniform(0.8, 0.9)
        return Camera(
            model="radtan",
            size=size,
            focal=(focal, focal * random.normal(1, 0.001)),
            centre=(np.array(size) * random.normal(0.5, 0.01, 2)).tolist(),
            coefficients=(k1, k1 * k1, *random.normal(0, 5e-4, 2)),
        )

    rgb_from_events = np.eye(4)
    rgb_from_events[:3, :3] = cv2.Rodrigues(random.normal(0, 0.015, 3))[0]
    rgb_from_events[:3, 3] = random.normal([-0.04, 0, 0], 0.003)
    return Rig(
        cameras={"events": camera(width, -0.25), "rgb": camera(width * 5 // 4, -0.08)},
        camera_from_rig={"events": np.eye(4).tolist(), "rgb": rgb_from_events.tolist()},
    )


class Waving:
    """Slow sweeps and tilts, with a hand's tremor on top. It can rest between quick moves."""

    def __init__(self, board: Board, random: np.random.Generator, rests: bool = False) -> None:
        bounds, self._rests = board.ink.bounds, rests
        self._centre, size = np.r_[bounds.mean(axis=0), 0], np.linalg.norm(bounds[1] - bounds[0])
        self.distance = float(1.35 * size)
        sweep = np.array([0.55, 0.55, 0.35, *(self.distance * np.array([0.3, 0.18, 0.15]))])
        self._reach = np.array([sweep, sweep / 300])
        sweep_hz = random.permutation(np.geomspace(0.13, 0.29, 6))
        self._hertz = np.array([sweep_hz, random.uniform(1.5, 4, 6)])
        self._phase = random.uniform(0, 2 * np.pi, (2, 6))

    def rig_from_board(self, seconds: float) -> Floats:
        if self._rests:
            cycles, phase = divmod(seconds / _CYCLE_S, 1)
            seconds = _CYCLE_S * (cycles + np.sin(np.pi / 2 * min(phase / _MOVING_SHARE, 1)) ** 2)
        state = (self._reach * np.sin(2 * np.pi * self._hertz * seconds + self._phase)).sum(axis=0)
        pose = np.eye(4)
        pose[:3, :3] = cv2.Rodrigues(state[:3])[0] @ _FACING
        pose[:3, 3] = state[3:] + np.array([0, 0, self.distance]) - pose[:3, :3] @ self._centre
        return pose


class BoardView:
    """Renders linear light. `distance` sets how finely the board is drawn, and `white` dims it."""

    def __init__(self, board: Board, camera: Camera, distance: float, white: float = 1) -> None:
        rays = camera.unproject(np.stack(np.meshgrid(*map(np.arange, camera.size)), -1))
        self._rays = (rays[..., :2] / rays[..., 2:]).astype(np.float32)
        paper, self._paper_from_board = _paper(board, 3 * camera.focal[0] / distance)
        paper = _BLACK + (white * _WHITE - _BLACK) * paper
        # Three texels to a pixel, blurred to about a pixel's own area.
        self._paper = cv2.GaussianBlur(np.pad(paper, 4, constant_values=_WALL), (0, 0), 1.2)
        self._paper_from_board[:2, 2] += 4

    def light(self, camera_from_board: Floats) -> Canvas:
        homography = self._paper_from_board @ np.linalg.inv(camera_from_board[:3, [0, 1, 3]])
        places = cv2.perspectiveTransform(self._rays, homography)
        sharp = cv2.remap(self._paper, places, None, cv2.INTER_LINEAR, borderValue=_WALL)
        return cv2.GaussianBlur(sharp, (5, 5), _LENS_BLUR_PX)


def _paper(board: Board, texels_per_m: float) -> tuple[Canvas, Floats]:
    """The sheet, 1 where it is white, and the homography from the board's plane to its texels."""
    ink, margin = board.ink, 0.7 * board.pitch
    low, high = ink.bounds[0] - margin, ink.bounds[1] + margin
    texels = np.ceil((high - low) * texels_per_m).astype(int)
    zoom = max(_DRAWN_PX // texels.max(), 1)
    sheet = np.full(zoom * texels[::-1], 255, np.uint8)
    edges = np.rint((ink.boxes - np.tile(low, 2)) * texels_per_m * zoom).astype(int)
    for left, bottom, right, top in edges:
        sheet[bottom:top, left:right] = 0
    for disc in (ink.discs - [*low, 0]) * texels_per_m * zoom - [0.5, 0.5, 0]:
        x, y, radius = np.rint(16 * disc).astype(int).tolist()
        cv2.circle(sheet, (x, y), radius, 0, cv2.FILLED, cv2.LINE_AA, 4)
    shares = cv2.resize(sheet, texels.tolist(), interpolation=cv2.INTER_AREA) / np.float32(255)
    to_texels = np.diag([texels_per_m, texels_per_m, 1])
    to_texels[:2, 2] = -low * texels_per_m - 0.5
    return shares, to_texels
