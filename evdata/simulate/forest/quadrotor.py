"""A quadrotor that follows a level velocity command: late, and by tilting."""

import math

import cv2
import numpy as np

from evdata.core.camera import Floats

RADIUS_M = 0.25
BODY_FROM_CAMERA = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])

_GRAVITY = 9.81
_MAX_ACCELERATION = _GRAVITY * math.tan(math.radians(40))
_VELOCITY_LAG_S, _TILT_LAG_S = 0.17, 0.06
_GUST, _GUST_S = 0.7, 0.5
"""The standard deviation of the wind's push in m/s^2, and how long it lasts."""


def velocity_for(steer: float, speed: float) -> Floats:
    """`steer` is the share of the speed that goes to the left, from -1 to 1."""
    return speed * np.array([math.sqrt(1 - steer**2), steer, 0])


class Quadrotor:
    """It holds its height and its heading."""

    def __init__(self, position: Floats, speed: float, random: np.random.Generator) -> None:
        self.position, self.velocity = position, velocity_for(0, speed)
        self._thrust, self._gust, self._random = np.zeros(3), np.zeros(3), random

    def step(self, command: Floats, seconds: float) -> None:
        wanted = (command - self.velocity) / _VELOCITY_LAG_S
        wanted /= max(math.hypot(*wanted) / _MAX_ACCELERATION, 1)
        self._thrust += (wanted - self._thrust) * -math.expm1(-seconds / _TILT_LAG_S)
        kept = math.exp(-seconds / _GUST_S)
        self._gust *= kept
        self._gust[:2] += self._random.normal(0, _GUST * math.sqrt(1 - kept**2), 2)
        self.velocity = self.velocity + (self._thrust + self._gust) * seconds
        self.position = self.position + self.velocity * seconds

    @property
    def world_from_body(self) -> Floats:
        """Its z axis lies along the thrust."""
        forward, left, _ = self._thrust
        roll, pitch = (
            math.atan2(-left, math.hypot(forward, _GRAVITY)),
            math.atan(forward / _GRAVITY),
        )
        return pose(self.position, roll, pitch, 0)


def pose(position: Floats, roll: float, pitch: float, yaw: float) -> Floats:
    x, y, z = (cv2.Rodrigues(turn)[0] for turn in np.eye(3) * [roll, pitch, yaw])
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = z @ y @ x, position
    return matrix
