"""Sensor data as serialised ROS messages, for either version of ROS."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from evdata.core.camera import Camera
from evdata.core.events import Events
from evdata.core.rig import Rig
from evdata.core.samples import Kind, Rows
from evdata.formats.bags.event_codecs import ROS1_EVENT
from evdata.formats.calibration.ros import ros_distortion

Encoded = tuple[int, str, bytes]
"""A message's time in microseconds, its type, and its bytes."""

_PACKET_US, _PACKET_EVENTS = 10_000, 1 << 18
_SIZED = "std_msgs/Header header\nuint32 height\nuint32 width\n"
_DEFINITIONS = {
    "dvs_msgs/msg/Event": "uint16 x\nuint16 y\ntime ts\nbool polarity",
    "dvs_msgs/msg/EventArray": f"{_SIZED}dvs_msgs/Event[] events",
    "event_camera_msgs/msg/EventPacket": f"{_SIZED}uint64 seq\nuint64 time_base\nstring encoding\n"
    "bool is_bigendian\nuint8[] events",
    "tf2_msgs/msg/TFMessage": "geometry_msgs/TransformStamped[] transforms",
}


class Encoder:
    def __init__(self, is_ros2: bool) -> None:
        self.is_ros2 = is_ros2
        self.types = get_typestore(Stores.ROS2_HUMBLE if is_ros2 else Stores.ROS1_NOETIC)
        for name, text in _DEFINITIONS.items():
            if name not in self.types.types:
                self.types.register(get_types_from_msg(text, name))
        self._packets: dict[tuple[str, str], int] = {}

    def events(self, frame: str, events: Events) -> Iterator[Encoded]:
        """Each version gets the type that its tools expect, in packets as a driver sends them."""
        for part in map(events.__getitem__, _packet_slices(events.t)):
            if self.is_ros2:
                address = part.x | part.y.astype(np.int64) << 16
                yield self._packet(frame, "mono", events.size, part.t, address, part.p)
                continue
            rows, last = np.empty(len(part), ROS1_EVENT), int(part.t[-1])
            rows["sec"], rows["nsec"] = np.divmod(part.t * 1000, 10**9)
            rows["x"], rows["y"], rows["p"] = part.x, part.y, part.p
            _, name, empty = self._stamped(
                "dvs_msgs/EventArray", last, frame, *events.size[::-1], []
            )
            yield last, name, empty[:-4] + len(rows).to_bytes(4, "little") + rows.tobytes()

    def rows(self, frame: str, kind: Kind, rows: Rows) -> Iterator[Encoded]:
        rows = rows[np.argsort(rows["t"], kind="stable")]
        if kind == "triggers":
            for part in map(rows.__getitem__, _packet_slices(rows["t"])):
                channels = part["channel"].astype(np.int64) << 16
                yield self._packet(frame, "trigger", (0, 0), part["t"], channels, part["value"])
            return
        for t, first, second in rows.tolist():
            if kind == "poses":
                position = self._new("geometry_msgs/Point", *first)
                pose = self._new("geometry_msgs/Pose", position, self._quaternion(second))
                yield self._stamped("geometry_msgs/PoseStamped", t, "world", pose)
            elif kind == "commands":
                twist = self._new("geometry_msgs/Twist", self._vector(first), self._vector(second))
                yield self._stamped("geometry_msgs/TwistStamped", t, frame, twist)
            else:
                fields = [self._quaternion((0, 0, 0, 1)), _covariance(np.nan)]
                for values in (second, first):
                    fields += [self._vector(np.nan_to_num(values)), _covariance(values)]
                yield self._stamped("sensor_msgs/Imu", t, frame, *fields)

    def image(self, frame: str, t: int, pixels: NDArray[Any], scale: float | None) -> Encoded:
        """ROS depth is in whole millimetres or in metres, and has no other scale."""
        if scale is None:
            encoding = "mono8" if pixels.ndim == 2 else "rgb8"
        elif np.isclose(scale, 0.001, rtol=1e-6, atol=0):
            encoding, pixels = "16UC1", pixels.astype("<u2", copy=False)
        else:
            encoding, pixels = "32FC1", np.where(pixels > 0, pixels * scale, np.nan).astype("<f4")
        data = np.ascontiguousarray(pixels).reshape(-1).view(np.uint8)
        layout = *pixels.shape[:2], encoding, 0, len(data) // len(pixels)
        return self._stamped("sensor_msgs/Image", t, frame, *layout, data)

    def camera_info(self, frame: str, t: int, camera: Camera) -> Encoded:
        model, coefficients = ros_distortion(frame, camera)
        matrices = (
            np.array(coefficients),
            camera.matrix,
            np.eye(3),
            np.c_[camera.matrix, np.zeros(3)],
        )
        whole = self._new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        fields = *camera.size[::-1], model, *map(np.ravel, matrices), 0, 0, whole
        return self._stamped("sensor_msgs/CameraInfo", t, frame, *fields)

    def transforms(self, t: int, rig: Rig) -> Encoded:
        links = []
        for name, camera_from_rig in rig.camera_from_rig.items():
            pose = np.linalg.inv(camera_from_rig)
            rotation = self._quaternion(Rotation.from_matrix(pose[:3, :3]).as_quat())
            link = self._new("geometry_msgs/Transform", self._vector(pose[:3, 3]), rotation)
            links.append(
                self._new("geometry_msgs/TransformStamped", self._header(t, "rig"), name, link)
            )
        return self._encoded(t, self._new("tf2_msgs/TFMessage", links))

    def _packet(
        self, frame: str, encoding: str, size: tuple[int, int], t: Any, address: Any, sign: Any
    ) -> Encoded:
        number = self._packets[frame, encoding] = self._packets.get((frame, encoding), -1) + 1
        words = (t - t[0]) * 1000 | address << 32 | sign.astype(np.int64) << 63
        fields = *size[::-1], number, int(t[0]) * 1000, encoding, False, words.view(np.uint8)
        return self._stamped("event_camera_msgs/EventPacket", int(t[0]), frame, *fields)

    def _stamped(self, name: str, t: int, frame: str, *fields: Any) -> Encoded:
        return self._encoded(t, self._new(name, self._header(t, frame), *fields))

    def _encoded(self, t: int, message: Any) -> Encoded:
        serialise = self.types.serialize_cdr if self.is_ros2 else self.types.serialize_ros1
        return t, message.__msgtype__, bytes(serialise(message, message.__msgtype__))

    def _header(self, t: int, frame: str) -> Any:
        stamp = self._new("builtin_interfaces/Time", *divmod(t * 1000, 10**9))
        return self._new("std_msgs/Header", *(() if self.is_ros2 else (0,)), stamp, frame)

    def _vector(self, values: Any) -> Any:
        return self._new("geometry_msgs/Vector3", *values)

    def _quaternion(self, values: Any) -> Any:
        return self._new("geometry_msgs/Quaternion", *values)

    def _new(self, name: str, *fields: Any) -> Any:
        return self.types.types[name.replace("/", "/msg/")](*fields)


def _packet_slices(t: NDArray[np.int64]) -> Iterator[slice]:
    windows = np.flatnonzero(np.diff(t // _PACKET_US)) + 1
    edges = np.union1d(windows, [*range(0, len(t), _PACKET_EVENTS), len(t)])
    return (slice(*edge) for edge in pairwise(edges.tolist()))


def _covariance(values: Any) -> NDArray[np.float64]:
    """All zeros for unknown, or a first element of -1 for a quantity that is not measured."""
    return np.array([-1.0 if np.isnan(values).all() else 0.0, *[0.0] * 8])
