"""Draws the forest through any lens that looks roughly along x.

Trunks are upright, so rays are cast only in the plane, one for each of a fan of bearings. A pixel
then looks up its bearing. Textures are computed, not read, which lets those loops be vectorised:
keep them free of branches and of float64.
"""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy import float32 as f32
from numpy import uint32 as u32
from numpy.typing import NDArray

from evdata.core.camera import Camera, Floats
from evdata.core.jit import kernel
from evdata.simulate.forest.look import Look
from evdata.simulate.forest.trunks import SIGHT_M, Trunks
from evdata.simulate.scene import Scene

Plane = NDArray[np.float32]
_Paint = tuple[Plane, f32, u32]
"""The textures, the daylight and the pattern."""

BACKDROP_M = 65.0
"""The depth that is given for the backdrop, which is too far away to show parallax."""
DEPTH_SCALE = 0.001

_GAMMA = 2.2
_FAN = 2.0
"""The tangent of the widest bearing."""
_BEARINGS_PER_PIXEL = 3
_OCTAVES, _OCTAVE_ZOOM, _OCTAVE_CONTRAST = 3, 2.6, 0.7
_SHADE, _HAZE = 0.3, 0.8
_HAZE_M = 30
"""By this distance, haze has taken the share `_HAZE` of all contrast."""


class Picture(NamedTuple):
    light: Plane
    """Log brightness."""
    depth: Plane
    """Metres along the optical axis."""

    def grey_levels(self) -> Plane:
        return 255 * cv2.exp(self.light / _GAMMA)

    def depth_units(self) -> NDArray[np.uint16]:
        return (self.depth / DEPTH_SCALE + 0.5).astype(np.uint16)


class Renderer:
    def __init__(self, camera: Camera, trunks: Trunks, look: Look) -> None:
        self._trunks, self._look, self._focal = trunks, look, camera.focal[0]
        self._rays = _rays(camera.model_dump_json())
        self._textures = np.array([look.bark, look.ground, look.backdrop], f32)
        self._fan = np.empty((3, round(2 * _FAN * _BEARINGS_PER_PIXEL * self._focal)), f32)

    def __call__(self, world_from_camera: Floats, seconds: float) -> Picture:
        look, (x, y, _) = self._look, world_from_camera[:3, 3]
        _cast(self._trunks.near(x, y, SIGHT_M), x, y, look.sun, self._fan)
        picture = Picture(*np.empty(self._rays.shape, f32))
        paint = self._textures, f32(look.daylight(seconds)), u32(look.pattern)
        pose = world_from_camera.astype(f32)
        _draw(self._rays, pose, f32(1 / self._focal), self._fan, paint, picture)
        return picture


@lru_cache(4)
def _rays(camera: str) -> Plane:
    """(2, h, w): where each pixel's ray is at a depth of 1."""
    rays = np.moveaxis(Scene.rays(Camera.model_validate_json(camera)), -1, 0)
    return np.ascontiguousarray(rays[:2] / rays[2])


@kernel
def _cast(trunks: Floats, x: float, y: float, sun: float, fan: Plane) -> None:
    """For each bearing: how far ahead the first bark is, the place around it, and its shade."""
    ahead, around, shade = fan[0], fan[1], fan[2]
    scale = len(ahead) / (2 * _FAN)
    for i in range(len(ahead)):
        ahead[i], around[i], shade[i] = BACKDROP_M, 0, 0
    for n in range(len(trunks)):
        dx, dy, radius, tone = trunks[n, 0] - x, trunks[n, 1] - y, trunks[n, 2], trunks[n, 3]
        outside = dx * dx + dy * dy - radius * radius
        if dx < -radius or outside <= 0:
            continue
        low, high = -_FAN, _FAN
        if dx > radius:
            half, squared = radius * np.sqrt(outside), dx * dx - radius * radius
            low, high = max((dx * dy - half) / squared, low), min((dx * dy + half) / squared, high)
        for i in range(int((low + _FAN) * scale), min(int((high + _FAN) * scale) + 1, len(ahead))):
            slope = (i + 0.5) / scale - _FAN
            length, along = 1 + slope * slope, dx + slope * dy
            hit = (along - np.sqrt(along * along - length * outside)) / length
            if 0 < hit < ahead[i]:
                forward, left = (hit - dx) / radius, (hit * slope - dy) / radius
                ahead[i], shade[i] = hit, _SHADE * tone + sun * left
                around[i] = 2 * radius * left / (1.05 - forward) + 100 * tone


@kernel
def _draw(
    rays: Plane, pose: Plane, pixel: f32, fan: Plane, paint: _Paint, picture: Picture
) -> None:
    width = picture.light.shape[1]
    sights, places = np.empty((6, width), f32), np.empty((4, width), f32)
    for row in range(len(picture.light)):
        _aim(rays[0, row], rays[1, row], pose, fan, sights)
        _land(sights, pose, pixel, paint, places, picture.light[row], picture.depth[row])
        for octave in range(_OCTAVES):
            zoom, weight = f32(_OCTAVE_ZOOM**octave), f32(_OCTAVE_CONTRAST**octave)
            _add_noise(places, zoom, weight, u32(paint[2] + octave), picture.light[row])


@kernel
def _aim(right: Plane, down: Plane, pose: Plane, fan: Plane, sights: Plane) -> None:
    """For each pixel: its slopes, its depth for each metre ahead, and its bearing of the fan."""
    left, up, stretch = sights[0], sights[1], sights[2]
    to_x, to_y, to_z = _four(pose[0]), _four(pose[1]), _four(pose[2])
    scale, last = f32(fan.shape[1] / (2 * _FAN)), f32(fan.shape[1] - 1)
    bearings = np.empty(len(right), u32)
    for i in range(len(right)):
        a, b = right[i], down[i]
        share = f32(1) / max(to_x[0] * a + to_x[1] * b + to_x[2], f32(0.05))
        slope = (to_y[0] * a + to_y[1] * b + to_y[2]) * share
        left[i], up[i], stretch[i] = slope, (to_z[0] * a + to_z[1] * b + to_z[2]) * share, share
        bearings[i] = np.int32(min(max((slope + f32(_FAN)) * scale, f32(0)), last))
    for i in range(len(right)):
        at = bearings[i]
        sights[3, i], sights[4, i], sights[5, i] = fan[0, at], fan[1, at], fan[2, at]


@kernel
def _land(
    sights: Plane, pose: Plane, pixel: f32, paint: _Paint, places: Plane, light: Plane, depth: Plane
) -> None:
    """For each pixel: its plain light, and its place, size and contrast on the texture it sees."""
    (textures, daylight, _), (x, y, z, _) = paint, _four(pose[:, 3])
    bark, ground, backdrop = _four(textures[0]), _four(textures[1]), _four(textures[2])
    for i in range(len(light)):
        left, up, stretch = sights[0, i], sights[1, i], sights[2, i]
        ahead, around, shade = sights[3, i], sights[4, i], sights[5, i]
        far = min(z / max(-up, f32(1e-3)), ahead)
        is_ground, is_backdrop = far < ahead, far == f32(BACKDROP_M)
        level, contrast, across, along = ground if is_ground else backdrop if is_backdrop else bark
        a = y + far * left if is_ground else left if is_backdrop else around
        b = x + far if is_ground else up if is_backdrop else z + far * up
        size = pixel * (far * far / z if is_ground else f32(1) if is_backdrop else far)
        level += f32(0) if is_ground else shade
        haze = f32(0) if is_backdrop else min(far * f32(1 / _HAZE_M), f32(1)) * f32(_HAZE)
        light[i] = daylight + level + haze * (backdrop[0] - level)
        depth[i] = far if is_backdrop else min(far * stretch, f32(BACKDROP_M))
        places[0, i], places[1, i] = a * across, b * along
        places[2, i], places[3, i] = size * max(across, along), contrast - haze * contrast


@kernel
def _add_noise(places: Plane, zoom: f32, weight: f32, pattern: u32, light: Plane) -> None:
    """It fades as its cells shrink to a pixel, where they would only flicker."""
    across, along = u32(0x9E3779B1), u32(0x85EBCA77)
    for i in range(len(light)):
        a, b = places[0, i] * zoom, places[1, i] * zoom
        column, row = np.floor(a), np.floor(b)
        a, b = a - column, b - row
        a, b = a * a * (f32(3) - a - a), b * b * (f32(3) - b - b)
        corner = u32(u32(np.int32(column)) * across + u32(np.int32(row)) * along + pattern)
        low, high = _hashed(corner), _hashed(u32(corner + along))
        low += a * (_hashed(u32(corner + across)) - low)
        high += a * (_hashed(u32(corner + across + along)) - high)
        fade = min(max(f32(1.6) - f32(2) * zoom * places[2, i], f32(0)), f32(1))
        light[i] += (low + b * (high - low)) * fade * places[3, i] * weight


@kernel
def _hashed(key: u32) -> f32:
    """From -1 to 1."""
    return f32(np.int32(u32(key ^ (key >> u32(15))) * u32(0x2C1B3C6D))) * f32(2**-31)


@kernel
def _four(values: Plane) -> tuple[f32, f32, f32, f32]:
    return values[0], values[1], values[2], values[3]
