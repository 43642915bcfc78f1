"""Finds one object again in the next frame, by its looks and by how it changes the background."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.core.boxes import around, centres, sides
from evdata.core.camera import Floats
from evdata.core.samples import Image

_Patch = NDArray[np.float32]

_TEMPLATE_PX, _MARGIN_PX = 32, 3
_REACH_PX, _FIRST_REACH_PX, _MAX_REACH_PX = 12, 28, 64
_NOISE_LEVELS, _FULL_CHANGE_LEVELS = 5, 40
_MIN_CHANGE = 6
_PLAIN_SURROUND_SHARE = 0.25
_MIN_MATCH = 0.4
_LEARNING_RATE, _CENTRING_RATE = 0.3, 0.2


class Scene(NamedTuple):
    image: Image
    background: Image


class _Look(NamedTuple):
    pixels: _Patch
    difference: _Patch
    """From the background."""
    change: _Patch
    """How much, whichever way. It stays alike when a white drone leaves a cloud for a wood."""


class Follower:
    def __init__(self, edges: Floats, scene: Scene) -> None:
        self.centre, self._size = centres(edges), sides(edges)
        self._scale = max(float(self._size.max()) / _TEMPLATE_PX, 1)
        self._half = np.ceil(self._size / self._scale / 2).astype(int) + _MARGIN_PX
        self._velocity: Floats | None = None
        self._template = self._look(scene, self._half)
        self.misses = 0

    @property
    def edges(self) -> Floats:
        return around(self.centre, self._size)

    @property
    def is_moving(self) -> bool:
        """An object that rests is part of the background."""
        return bool(self._template.change.max() > _MIN_CHANGE)

    def step(self, scene: Scene, carried: Floats) -> float | None:
        """How well it matches, if it is found. `carried` is its last place in this frame."""
        velocity = np.zeros(2) if self._velocity is None else self._velocity
        reach = _REACH_PX + np.abs(velocity).max() / self._scale / 2 + 2 * self.misses
        reach = _FIRST_REACH_PX if self._velocity is None else int(min(reach, _MAX_REACH_PX))
        self.centre = carried + velocity
        matches = self._matches(self._look(scene, self._half + reach))
        away = np.square(np.arange(-reach, reach + 1) / reach, dtype=np.float32)
        x, y = cv2.minMaxLoc(matches * (1 - 0.2 * (away[:, None] + away)))[3]
        if matches[y, x] < _MIN_MATCH:
            self.misses += 1
            return None
        shift = np.array([_peak(matches[y], x), _peak(matches[:, x], y)]) - reach
        self.centre = self.centre + shift * self._scale
        gain = 1 if self._velocity is None else 0.6 / (1 + self.misses)
        self._velocity, self.misses = velocity + gain * shift * self._scale, 0
        self._learn(scene)
        return float(matches[y, x])

    def _matches(self, look: _Look) -> _Patch:
        by_pixels = _similarity(look.pixels, self._template.pixels)
        if not self.is_moving:
            return by_pixels
        by_difference, by_change = map(_similarity, look[1:], self._template[1:])
        mixed = (by_pixels + by_difference + 2 * by_change) / 4
        # Before clutter the template is mostly background, which would hold on to it.
        return np.maximum(mixed, 0.8 * by_pixels * self._stands_alone(), dtype=np.float32)

    def _stands_alone(self) -> bool:
        pixels = self._template.pixels
        rim = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
        spread = np.square(pixels - rim.mean(axis=0)).mean()
        return bool(rim.var(axis=0).mean() < _PLAIN_SURROUND_SHARE * spread)

    def _learn(self, scene: Scene) -> None:
        look = self._look(scene, self._half)
        self._template = _Look(
            *(
                old + _LEARNING_RATE * (new - old)
                for old, new in zip(self._template, look, strict=True)
            )
        )
        if look.change.max() > _MIN_CHANGE:
            # A template that is renewed slides off its object, unless it is pulled back.
            moments = cv2.moments(look.change)
            middle = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
            self.centre = self.centre + _CENTRING_RATE * (middle - self._half) * self._scale

    def _look(self, scene: Scene, half: NDArray[np.int_]) -> _Look:
        where = np.c_[np.eye(2) * self._scale, self.centre - 0.5 - half * self._scale]
        pixels, behind = (
            cv2.warpAffine(
                layer,
                where,
                2 * half + 1,
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                borderMode=cv2.BORDER_REPLICATE,
            ).astype(np.float32)
            for layer in scene
        )
        difference = pixels - behind
        change = np.maximum.reduce(cv2.split(np.abs(difference)))
        change = np.clip(change - _NOISE_LEVELS, 0, _FULL_CHANGE_LEVELS)
        return _Look(pixels, difference, cv2.GaussianBlur(change, (0, 0), 1))


def _similarity(patch: _Patch, template: _Patch) -> _Patch:
    """Correlation that also asks for equal contrast, so that noise in a plain sky scores low."""
    height, width = template.shape[:2]
    template = template - template.mean(axis=(0, 1))
    patch = patch - patch[0, 0]
    shared = cv2.matchTemplate(patch, template, cv2.TM_CCORR)
    sums, squares = (
        table[height:, width:]
        - table[:-height, width:]
        - table[height:, :-width]
        + table[:-height, :-width]
        for table in cv2.integral2(patch)
    )
    energy = np.atleast_3d(squares - sums**2 / (height * width)).sum(axis=2)
    return (2 * shared / (energy + np.square(template).sum() + 1)).astype(np.float32)


def _peak(values: _Patch, at: int) -> float:
    """The top of a parabola through a maximum and its neighbours."""
    if not 0 < at < len(values) - 1:
        return at
    left, middle, right = values[at - 1 : at + 2].tolist()
    return at + min(max((right - left) / max(4 * middle - 2 * left - 2 * right, 1e-6), -0.5), 0.5)
