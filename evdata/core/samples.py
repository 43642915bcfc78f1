"""What sensors give besides events."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Kind = Literal["events", "frames", "depth", "imu", "triggers", "poses", "commands", "positions"]
CAMERA_KINDS = ("events", "frames", "depth")

Image = NDArray[np.uint8]
"""(h, w) grey or (h, w, 3) RGB."""

Rows = NDArray[Any]
"""A structured array with a field `t` in microseconds."""

Times = NDArray[np.int64]

IMU = np.dtype([("t", "<i8"), ("acceleration", "<f4", 3), ("angular_velocity", "<f4", 3)])
"""In m/s^2 and rad/s, on the device's own axes."""

TRIGGER = np.dtype([("t", "<i8"), ("channel", "u1"), ("value", "u1")])
"""`value` is 1 for a rising edge and 0 for a falling one."""

POSE = np.dtype([("t", "<i8"), ("position", "<f8", 3), ("orientation", "<f8", 4)])
"""`world_from_body`, in metres and as a quaternion x, y, z, w."""

COMMAND = np.dtype([("t", "<i8"), ("velocity", "<f4", 3), ("angular_velocity", "<f4", 3)])
"""In m/s and rad/s."""

POSITION = np.dtype([("t", "<i8"), ("position", "<f8", 3)])
"""Where a tracking system saw something, in metres in the world frame."""

ROW_TYPES: dict[Kind, np.dtype[Any]] = {
    "imu": IMU,
    "triggers": TRIGGER,
    "poses": POSE,
    "commands": COMMAND,
    "positions": POSITION,
}


class Frame(NamedTuple):
    t: int
    pixels: NDArray[Any]
    """An `Image`, or (h, w) uint16 depth."""


def make_rows(dtype: np.dtype[Any], *columns: ArrayLike) -> Rows:
    """From a column for each field, in the fields' order."""
    rows = np.empty(np.shape(columns[0]), dtype)
    for name, column in zip(dtype.names or (), columns, strict=True):
        rows[name] = column
    return rows


def nearest_index(times: Times, t: int) -> int:
    after = min(int(np.searchsorted(times, t)), len(times) - 1)
    return after - bool(after and t - times[after - 1] <= times[after] - t)
