"""IMU samples, poses and velocity commands."""

from collections.abc import Callable, Iterable
from math import nan
from typing import Any

import numpy as np

from evdata.core.samples import ROW_TYPES, Kind
from evdata.formats.bags.container import Message
from evdata.formats.bags.fields import Fields
from evdata.formats.bags.topic_reader import Piece, TopicReader
from evdata.formats.hints import Hints
from evdata.formats.source import StreamInfo

_BATCH_ROWS = 1024
_UNMEASURED = (nan, nan, nan)

Pair = tuple[tuple[float, ...], tuple[float, ...]]


def _imu(fields: Fields) -> Pair:
    # Orientation, angular velocity and acceleration, each followed by its covariance.
    values = fields.numbers("d", 37)
    turn, acceleration = values[13:16], values[25:28]
    # A covariance that starts with -1 is ROS's mark for a quantity that is not measured.
    return (
        _UNMEASURED if values[28] == -1 else acceleration,
        _UNMEASURED if values[16] == -1 else turn,
    )


def _pose(fields: Fields) -> Pair:
    return fields.numbers("d", 3), fields.numbers("d", 4)


def _child_pose(fields: Fields) -> Pair:
    fields.text()
    return _pose(fields)


def _twist(fields: Fields) -> Pair:
    return fields.numbers("d", 3), fields.numbers("d", 3)


# By type: the kind of stream, whether there is a header, and how to read what follows it.
TYPES: dict[str, tuple[Kind, bool, Callable[[Fields], Pair]]] = {
    "sensor_msgs/Imu": ("imu", True, _imu),
    "geometry_msgs/Pose": ("poses", False, _pose),
    "geometry_msgs/PoseStamped": ("poses", True, _pose),
    "geometry_msgs/PoseWithCovarianceStamped": ("poses", True, _pose),
    "geometry_msgs/TransformStamped": ("poses", True, _child_pose),
    "nav_msgs/Odometry": ("poses", True, _child_pose),
    "geometry_msgs/Twist": ("commands", False, _twist),
    "geometry_msgs/TwistStamped": ("commands", True, _twist),
}


class MotionReader(TopicReader):
    def __init__(self, head: list[Message], hints: Hints) -> None:
        self._kind, self._has_header, self._parse = TYPES[head[0].topic.type]
        super().__init__(head, hints)
        self.streams[self._kind] = StreamInfo(self._kind)
        self._rows: list[tuple[Any, ...]] = []
        # RealSense sends each half of its IMU on a topic of its own, with zeros for the other.
        words = {part.partition("_")[0] for part in self.topic.name.lower().split("/")}
        self._half = self._kind == "imu" and words & {"accel", "gyro"}

    def read(self, message: Message) -> Iterable[Piece]:
        fields = Fields(message)
        stamp_ns = fields.header()[0] if self._has_header else 0
        values = self._parse(fields)
        self._rows.append((self._time_us(message, stamp_ns), *values))
        return self.finish() if len(self._rows) >= _BATCH_ROWS else ()

    def finish(self) -> Iterable[Piece]:
        with np.errstate(over="ignore"):
            rows, self._rows = np.array(self._rows, ROW_TYPES[self._kind]), []
        if self._half:
            other = rows["acceleration" if "gyro" in self._half else "angular_velocity"]
            other[~other.any(axis=1)] = nan
        return [(self._kind, rows)] if len(rows) else []

    def _stamp_ns(self, message: Message) -> int:
        fields = Fields(message)
        return fields.header()[0] if self._has_header else 0
