"""A quadcopter before a still landscape, as any camera of a rig sees it."""

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.core.camera import Camera, Floats
from evdata.core.rig import Rig

Canvas = NDArray[np.float32]
"""RGB display values from 0 to 255."""

_SUPERSAMPLING = 4
_SUBPIXEL_BITS = 4
_PANORAMA = 512
_MARGIN_PX = 2


class Scene:
    """The world is the frame of the rig's first camera: x right, y down, z ahead."""

    def __init__(self, random: np.random.Generator) -> None:
        self._panorama = _landscape(random)
        self._parts = airframe(random.uniform(0.45, 0.6))
        self._shade = random.uniform(20, 70)
        # Three waves an axis with unrelated periods, so that the path never repeats.
        self._rates = 2 * np.pi * random.uniform([0.1, 0.3, 0.6], [0.25, 0.55, 1.0], (3, 3))
        self._phases = random.uniform(0, 2 * np.pi, (3, 3))
        self._heading = random.uniform(0, np.pi), random.uniform(-0.6, 0.6)

    @staticmethod
    def rays(camera: Camera) -> Canvas:
        """(h, w, 3): the direction in which each pixel looks."""
        pixels = np.moveaxis(np.indices(camera.size[::-1])[::-1], 0, -1)
        return camera.unproject(pixels).astype(np.float32)

    def background(self, rays: Canvas, camera_from_world: Floats) -> Canvas:
        """The landscape is far enough away to have no parallax."""
        x, y, z = cv2.split(cv2.transform(rays, camera_from_world[:3, :3].T))
        angles = np.stack([np.arctan2(x, z), np.arcsin(y)], -1)
        lookup = ((angles / 1.6 + 0.5) * _PANORAMA).astype(np.float32)
        return cv2.remap(
            self._panorama, lookup, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT
        )

    def outline(self, camera: Camera, camera_from_world: Floats, seconds: float) -> Floats:
        """(parts, corners, 2) pixels of the drone's convex parts."""
        waves = np.sin(self._rates * seconds + self._phases) @ [0.55, 0.3, 0.15]
        depth = 4.5 + 1.8 * waves[2]
        position = np.array([0.42 * waves[0], 0.24 * waves[1] - 0.06, 1]) * depth
        turn = self._heading[0] + self._heading[1] * seconds
        # It leans against its displacement, as it must to accelerate back.
        lean = cv2.Rodrigues(np.array([0.3 + 0.2 * waves[2], 0, -0.5 * waves[0]]))[0]
        world = self._parts @ (lean @ cv2.Rodrigues(np.array([0, turn, 0]))[0]).T + position
        return camera.project(world @ camera_from_world[:3, :3].T + camera_from_world[:3, 3])

    def draw(
        self, background: Canvas, outlines: list[Floats]
    ) -> tuple[tuple[slice, slice], Canvas]:
        """The patch of the image that the drone covers, averaged over some instants."""
        points = np.reshape(outlines, (-1, 2))
        limit = background.shape[1::-1]
        left, top = np.clip(points.min(0).astype(int) - _MARGIN_PX, 0, np.subtract(limit, 1))
        right, bottom = np.clip(points.max(0).astype(int) + _MARGIN_PX, (left + 1, top + 1), limit)
        region = slice(top, bottom), slice(left, right)
        cover = np.zeros((bottom - top, right - left), np.float32)
        for outline in outlines:
            fine = np.zeros(np.multiply(cover.shape, _SUPERSAMPLING), np.uint8)
            vertices = ((outline - (left, top) + 0.5) * _SUPERSAMPLING - 0.5) * 2**_SUBPIXEL_BITS
            for part in np.rint(vertices).astype(np.int32):
                cv2.fillConvexPoly(fine, cv2.convexHull(part), 255, shift=_SUBPIXEL_BITS)
            cover += cv2.resize(fine, cover.shape[::-1], interpolation=cv2.INTER_AREA)
        cover /= 255 * len(outlines)
        return region, background[region] + (self._shade - background[region]) * cover[..., None]


def drone_rig() -> Rig:
    """A 346x260 event camera, and a wider-angled VGA camera 6 cm to its right."""
    rgb_from_events = np.eye(4)
    rgb_from_events[:3, :3] = cv2.Rodrigues(np.radians([0.8, -1.2, 0.5]))[0]
    rgb_from_events[:3, 3] = -0.06, 0.004, 0.002
    events = Camera(
        model="radtan",
        size=(346, 260),
        focal=(330, 330),
        centre=(171.2, 131.4),
        coefficients=(-0.22, 0.08, 0.0005, -0.0004),
    )
    rgb = Camera(
        model="radtan",
        size=(640, 480),
        focal=(540, 541),
        centre=(322.6, 237.9),
        coefficients=(-0.08, 0.03, -0.0003, 0.0002),
    )
    poses = {"events": np.eye(4).tolist(), "rgb": rgb_from_events.tolist()}
    return Rig(cameras={"events": events, "rgb": rgb}, camera_from_rig=poses)


def airframe(span_m: float) -> Floats:
    """A body, and four arms, motors, rotor discs and legs, each as eight points."""
    cube = np.array(np.meshgrid(*[[-1, 1]] * 3)).reshape(3, -1).T
    angles = np.arange(8) * np.pi / 4
    disc = np.stack([np.cos(angles), np.zeros(8), np.sin(angles)], -1)
    parts = [cube * (0.13, 0.07, 0.17)]
    for hub in 0.33 * disc[1::2] * np.sqrt(2) * 0.9:
        parts += [
            cube * 0.018 + hub * (cube[:, :1] > 0),
            cube * (0.03, 0.04, 0.03) + hub,
            disc * 0.19 + hub - (0, 0.05, 0),
            cube * (0.012, 0.11, 0.012) + 0.5 * hub + (0, 0.11, 0),
        ]
    return np.array(parts) * span_m


def _landscape(random: np.random.Generator) -> Canvas:
    """Clouds over a line of hills."""
    height = np.linspace(0, 1, _PANORAMA)[:, None]
    sky = np.array([105, 150, 215]) + height[..., None] * np.array([120, 100, 40])
    clouds = np.clip(2 * _fractal(random) + random.uniform(-0.3, 0.3), 0, 1)[..., None]
    sky = sky + clouds * (240 - sky)
    ground = np.array([105, 135, 85]) + 60 * _fractal(random, roughness=0.8)[..., None]
    skyline = random.uniform(0.6, 0.68) + 0.08 * _fractal(random)[0]
    is_ground = np.clip((height - skyline) * _PANORAMA, 0, 1)[..., None]
    return (sky + is_ground * (ground - sky)).clip(0, 255).astype(np.float32)


def _fractal(random: np.random.Generator, roughness: float = 0.55) -> Floats:
    octaves = (
        roughness**level
        * cv2.resize(
            random.normal(0, 0.25, (cells, cells)), (_PANORAMA,) * 2, interpolation=cv2.INTER_CUBIC
        )
        for level, cells in enumerate((6, 12, 24, 48, 96, 192))
    )
    return sum(octaves, np.zeros((_PANORAMA, _PANORAMA)))
