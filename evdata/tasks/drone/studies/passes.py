"""A drone crossing a small view in a straight line, at a known speed."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from evdata.core.boxes import from_corners
from evdata.core.camera import Camera
from evdata.core.samples import Rows
from evdata.simulate.scene import Scene
from evdata.tasks.drone.frames import DEFAULT_WINDOW_US
from evdata.tasks.drone.studies.cameras import GAMMA, Film

SIDE = 128

_CAMERA = Camera(model="radtan", size=(SIDE, SIDE), focal=(330, 330), centre=(63.5, 63.5))
_PASSES_A_SCENE = 10
WIDTHS_PX = 18, 40
_STEP_PX, _LEAST_STEPS = 2, 8
_LEAD_IN_PX, _LEAD_IN_STEPS = 48, 12
"""The drone comes from this far before the window, so that slow pixels have their trail."""


class Pass(NamedTuple):
    film: Film
    box: Rows


def passes(speeds: Iterable[float], random: np.random.Generator) -> Iterator[Pass]:
    """One for each speed, in pixels a second."""
    rays = Scene.rays(_CAMERA)
    for number, speed in enumerate(speeds):
        if number % _PASSES_A_SCENE == 0:
            scene = Scene(random)
        view = cv2.Rodrigues(random.uniform([-0.25, -0.5, -0.1], [0.25, 0.5, 0.1]))[0]
        background = scene.background(rays, view)
        outline = scene.outline(_CAMERA, np.eye(4), random.uniform(0, 100))
        low, high = outline.min(axis=(0, 1)), outline.max(axis=(0, 1))
        outline = (outline - (low + high) / 2) * random.uniform(*WIDTHS_PX) / (high - low).max()
        outline += random.uniform(0.25, 0.75, 2) * SIDE
        heading = random.uniform(0, 2 * np.pi)
        velocity = speed / 1e6 * np.array([np.cos(heading), np.sin(heading)])
        times = _instants(speed / 1e6)
        reflectances = np.empty((len(times), *background.shape), np.float32)
        reflectances[:] = (background / 255) ** GAMMA
        for t, picture in zip(times[1:], reflectances[1:], strict=True):
            region, patch = scene.draw(background, [outline + velocity * t])
            picture[region] = (patch / 255) ** GAMMA
        edges = np.r_[outline.min(axis=(0, 1)), outline.max(axis=(0, 1))] + 0.5
        yield Pass(Film(times, reflectances), from_corners(edges, t=0))


def _instants(px_per_us: float) -> np.typing.NDArray[np.int64]:
    reach = DEFAULT_WINDOW_US / 2
    half = max(round(px_per_us * reach / _STEP_PX), _LEAST_STEPS // 2)
    lead_in = np.linspace(-_LEAD_IN_PX / px_per_us, 0, _LEAD_IN_STEPS, endpoint=False) - reach
    return np.rint(np.r_[lead_in, np.linspace(-reach, reach, 2 * half + 1)]).astype(np.int64)
