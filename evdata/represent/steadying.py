"""Takes a camera's turning out of its events, by a gyroscope.

Each event moves to where the camera sees its ray at one instant. The result is still the raw,
distorted image of that instant, so boxes at that instant stay where they are.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evdata.core.camera import Camera, Floats
from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.model import Model
from evdata.core.samples import Rows, Times
from evdata.represent.checks import check_on_sensor
from evdata.represent.selection import Keep, select

Singles = NDArray[np.float32]
_Coordinates = NDArray[np.uint16]

KNOTS = 256
"""The instants of a window at which the turn is worked out."""
FLOW_CELL = 4
_LONGEST_GAP_US = 100_000
_NUDGE = 1e-4


class Mount(Model):
    """How a gyroscope's readings relate to a camera's picture."""

    camera: Camera
    camera_from_imu: list[list[float]]
    """A 3x3 rotation, negated where the picture or one of the axes is mirrored."""
    delay_us: int
    """The gyroscope's stamp of an instant, minus the events'."""
    bias: list[float]
    """What the gyroscope reads at rest, in rad/s."""


class Gyroscope:
    """IMU rows, added up to angles. Before, after and in a gap, the camera counts as still."""

    def __init__(self, rows: Rows) -> None:
        rows = rows[np.isfinite(rows["angular_velocity"]).all(axis=1)]
        if len(rows) < 2:
            raise FormatError("the gyroscope has under two readings")
        self.span = int(rows["t"][0]), int(rows["t"][-1])
        self._elapsed = (rows["t"] - self.span[0]).astype(float)
        steps, rates = np.diff(self._elapsed), rows["angular_velocity"].astype(float)
        seconds = np.where(steps > _LONGEST_GAP_US, 0, steps / 1e6)
        # The seconds that were covered add up too, for taking a bias off later.
        gains = np.c_[(rates[1:] + rates[:-1]) / 2, np.ones(len(steps))] * seconds[:, None]
        self._sums = np.ascontiguousarray(np.r_[np.zeros((1, 4)), gains.cumsum(axis=0)].T)

    def angles(self, t: int, after_us: ArrayLike, bias: ArrayLike = 0) -> Floats:
        """(..., 3) radians about its own axes, from its first reading to some times after `t`."""
        at = np.add(t - self.span[0], after_us)
        sums = np.stack([np.interp(at, self._elapsed, each) for each in self._sums], -1)
        return sums[..., :3] - np.multiply(sums[..., 3:], bias)


def steadied(events: Events, t: int, gyroscope: Gyroscope, mount: Mount) -> Events:
    """As the camera would have seen them had it kept its pose of `t`. Some leave the sensor."""
    if not len(events):
        return events
    if events.size != mount.camera.size:
        raise FormatError("the mount was found for a sensor of another size")
    check_on_sensor(events)
    first, last = int(events.t.min()), int(events.t.max())
    after = np.r_[0, np.linspace(first - t, last - t, KNOTS)]
    angles = gyroscope.angles(t + mount.delay_us, after, mount.bias)
    turns = ((angles[1:] - angles[0]) @ np.transpose(mount.camera_from_imu)).astype(np.float32)
    x, y, inside = np.empty_like(events.x), np.empty_like(events.y), np.empty(len(events), bool)
    timing = first, (KNOTS - 1) / max(last - first, 1)
    _turn(events.columns[:3], timing, turns, flow_table(mount.camera), events.size, x, y, inside)
    return select(Events.unchecked(events.t, x, y, events.p, events.size), inside)


@lru_cache(16)
def flow_table(camera: Camera) -> Singles:
    """(rows, columns, 2, 3): how many pixels each cell moves for a radian about each axis."""
    cells = np.indices([-(-side // FLOW_CELL) for side in camera.size]).T
    rays = camera.unproject((cells + 0.5) * FLOW_CELL - 0.5)
    pixels = camera.project(rays)
    moved = [camera.project(rays + _NUDGE * np.cross(axis, rays)) - pixels for axis in np.eye(3)]
    return np.ascontiguousarray(np.nan_to_num(np.stack(moved, -1) / _NUDGE), np.float32)


@kernel
def shift(flows: Singles, x: float, y: float, turns: Singles, knot: int) -> tuple[float, float]:
    """Of a point, by one of the turns. A point off the sensor moves as the edge does."""
    row = min(max(int(y) // FLOW_CELL, 0), flows.shape[0] - 1)
    column = min(max(int(x) // FLOW_CELL, 0), flows.shape[1] - 1)
    dx = dy = 0.0
    for axis in range(3):
        dx += flows[row, column, 0, axis] * turns[knot, axis]
        dy += flows[row, column, 1, axis] * turns[knot, axis]
    return dx, dy


@kernel
def _turn(
    events: tuple[Times, _Coordinates, _Coordinates],
    timing: tuple[int, float],
    turns: Singles,
    flows: Singles,
    size: tuple[int, int],
    new_x: _Coordinates,
    new_y: _Coordinates,
    inside: Keep,
) -> None:
    (t, xs, ys), (first, knots_per_us) = events, timing
    for i in range(len(t)):
        x, y, knot = xs[i] + 0.5, ys[i] + 0.5, int((t[i] - first) * knots_per_us + 0.5)
        dx, dy = shift(flows, x, y, turns, knot)
        # The flow halfway there follows the path's bend, whatever the lens.
        dx, dy = shift(flows, x + dx / 2, y + dy / 2, turns, knot)
        inside[i] = 0 <= x + dx < size[0] and 0 <= y + dy < size[1]
        new_x[i], new_y[i] = int(x + dx), int(y + dy)
