"""One flight in closed loop: a command goes in, and the events of the next period come out."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from evdata.core.camera import Camera
from evdata.core.events import Events
from evdata.simulate.forest.difference import DifferenceOfLogs
from evdata.simulate.forest.expert import expert
from evdata.simulate.forest.look import birches, pines
from evdata.simulate.forest.quadrotor import BODY_FROM_CAMERA, RADIUS_M, Quadrotor, velocity_for
from evdata.simulate.forest.render import Picture, Renderer
from evdata.simulate.forest.stages import Sight
from evdata.simulate.forest.trunks import Trunks
from evdata.simulate.sensor import Sensor

SIZE = 346, 260
PERIOD_US = 33_333

_PARTS = 4
"""Of a period. Each is rendered, and a command takes effect one part late."""
_HEIGHTS_M = 1.4, 2.0
_RUN_UP_M, _RUN_UP_S = 2.5, 0.7
"""A flight begins by both of these before the forest's edge, from which its distance counts."""


class Use(IntEnum):
    """The first word of a forest's seed. So no seed gives a trial a forest that was trained in."""

    RECORDED = 1
    CARRIED = 2
    PRACTICE = 3
    TRIAL = 4


class ForestId(NamedTuple):
    use: Use
    seed: int
    number: int = 0


def camera(half_width: float = 1) -> Camera:
    """A DAVIS346. `half_width` is the tangent of half its field of view."""
    focal, centre = SIZE[0] / 2 / half_width, ((SIZE[0] - 1) / 2, (SIZE[1] - 1) / 2)
    return Camera(model="radtan", size=SIZE, focal=(focal, focal), centre=centre)


def training_speed(forest: ForestId, *bounds: float) -> float:
    """Half of all flights are at the top speed, where avoiding is hardest."""
    slowest, fastest = min(bounds), max(bounds)
    return min(np.random.default_rng(forest).uniform(slowest, 2 * fastest - slowest), fastest)


class Flight:
    """Without a `sight` nothing is rendered. The forest and the wind are the same either way."""

    picture: Picture
    """What the camera sees now."""

    def __init__(
        self,
        forest: ForestId,
        speed: float,
        sight: Sight | None = None,
        half_width: float = 1,
    ) -> None:
        trees, paint, air, pixels = np.random.default_rng(forest).spawn(4)
        self.t, self.speed, self.has_crashed = 0, speed, False
        self.trunks = Trunks(trees)
        start = np.array([-_RUN_UP_M - _RUN_UP_S * speed, 0, air.uniform(*_HEIGHTS_M)])
        self.drone, self._command = Quadrotor(start, speed, air), velocity_for(0, speed)
        self._sensor: Sensor | DifferenceOfLogs | None = None
        if sight:
            look = (pines if sight.trees == "pines" else birches)(paint)
            self._renderer = Renderer(camera(half_width), self.trunks, look)
            model = Sensor if sight.events == "sensor" else DifferenceOfLogs
            options = sight.model_copy(update={"seed": int(pixels.integers(2**63))})
            self._sensor = model(0, self._look().light, options)

    @property
    def distance_m(self) -> float:
        return float(self.drone.position[0])

    def expert(self) -> float:
        return expert(self.trunks, self.drone.position, self.drone.velocity)

    def step(self, steer: float) -> Events:
        """Fly one period, with this share of the speed to the left."""
        return Events.concatenate(list(self._parts(steer)), SIZE)

    def _parts(self, steer: float) -> Iterator[Events]:
        began = self.t
        for part in range(1, _PARTS + 1):
            self.t = began + PERIOD_US * part // _PARTS
            self.drone.step(self._command, PERIOD_US / _PARTS / 1e6)
            self._command = velocity_for(steer, self.speed)
            self.has_crashed |= self.trunks.clearance(*self.drone.position[:2]) < RADIUS_M
            if self._sensor and (part == _PARTS or isinstance(self._sensor, Sensor)):
                yield self._sensor.advance(self.t, self._look().light)

    def _look(self) -> Picture:
        self.picture = self._renderer(self.drone.world_from_body @ BODY_FROM_CAMERA, self.t / 1e6)
        return self.picture
