"""RealSense recordings: ROS bags with a layout of their own, as `.bag` or as `.db3`.

The `.bag` has a typed message for each fact. The `.db3` has strings of `key=value;` pairs, and
stamps its images with the time since recording began; their true stamps are in their metadata.
"""

import re
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress

import numpy as np

from evdata.core.camera import Camera, Floats, camera_matrix
from evdata.formats.bags.calibration import CAMERA_INFO, CameraInfo, Placed, lens, read_transform
from evdata.formats.bags.container import DAMAGE, Bag, Message
from evdata.formats.bags.fields import Fields, why_unread
from evdata.formats.calibration.entries import rigid

_DATA = re.compile(r"((/device_[0-9]+/sensor_[0-9]+)/\w+)/(image|imu)/data(/\w+)?")
_STRING = "std_msgs/String"
_LENS_TOPICS = ("/info/camera_info", "/camera_info")


def is_realsense(bag: Bag) -> bool:
    return "/file_version" in bag.topics and any(map(_DATA.fullmatch, bag.topics))


class RealSenseBag(Bag):
    """Shows only the streams, with their metadata and depth scale folded into their messages."""

    def __init__(self, bag: Bag) -> None:
        super().__init__(bag.path)
        self._bag, self.cut_short = bag, bag.cut_short
        self.topics = {n: t for n, t in bag.topics.items() if re.search(r"/data(/\w+)?$", n)}

    def messages(self, wanted: Set[str]) -> Iterator[Message]:
        streams = {name: match for name in wanted if (match := _DATA.fullmatch(name))}
        described = {f"{match[1]}/{match[3]}/metadata": name for name, match in streams.items()}
        units = {n for n in self._bag.topics if re.search("/option/Depth.Units/value$", n)}
        asked = {*streams, *described, *units}
        scales: dict[str, float] = {}
        waiting: dict[str, Message] = {}
        for message in self._bag.messages(asked):
            name, ready = message.topic.name, None
            if name in units:
                with suppress(*DAMAGE):
                    scales[name.partition("/option/")[0]] = _depth_scale(message)
            elif name in streams:
                ready = self._without_metadata(waiting.get(name))
                waiting[name] = message._replace(depth_scale=scales.get(streams[name][2]))
            elif described[name] in waiting:
                with suppress(*DAMAGE):
                    ready = _timed(waiting[described[name]], _pairs(message))
                    del waiting[described[name]]
            if ready and ready.topic.name in wanted:
                yield ready
                asked -= streams.keys() - wanted
        for name, message in waiting.items():
            if name in wanted and self._without_metadata(message):
                yield message
        self.cut_short = self._bag.cut_short or self.cut_short

    def cameras(self, topics: Mapping[str, str], notes: list[str]) -> dict[str, Placed]:
        """For streams given by name with their topics."""
        roots = {name: topic.partition("/image/")[0] for name, topic in topics.items()}
        lenses = {f"{root}{tail}" for root in roots.values() for tail in _LENS_TOPICS}
        poses = {name for name in self._bag.topics if name.rpartition("/")[0].endswith("/tf")}
        heads = self._bag.first_messages((lenses | poses) & self._bag.topics.keys(), 1)
        placed = {}
        for name, root in roots.items():
            try:
                for topic in heads.keys() & {root + tail for tail in _LENS_TOPICS}:
                    placed[name] = Placed(_camera(heads[topic][0]))
                for topic in (t for t in heads if name in placed and t.startswith(f"{root}/tf/")):
                    # The topic's last part numbers a group of streams with one reference.
                    tree = root.partition("/sensor_")[0] + topic.removeprefix(root)
                    placed[name] = Placed(placed[name].camera, tree, _pose(heads[topic][0]))
            except DAMAGE as error:
                notes.append(f"the calibration of {root} is not used: {why_unread(error)}")
        return placed

    def _without_metadata(self, message: Message | None) -> Message | None:
        if message and message.topic.serialisation == "cdr":
            self.cut_short = f"a message on {message.topic.name} has lost its time"
            return None
        return message


def _pairs(message: Message) -> dict[str, str]:
    fields = Fields(message)
    if message.topic.type != _STRING:
        return {fields.text(): fields.text()}
    return dict(pair.partition("=")[::2] for pair in fields.text().split(";"))


def _timed(message: Message, metadata: dict[str, str]) -> Message:
    """Both times are in milliseconds. A software device has no system time."""
    arrival_ns = _nanoseconds(metadata["system_time"]) or message.arrival_ns
    stamp_ns = _nanoseconds(metadata["timestamp"]) if "timestamp" in metadata else None
    return message._replace(arrival_ns=arrival_ns, stamp_ns=stamp_ns)


def _nanoseconds(milliseconds: str) -> int:
    if not 0 <= float(milliseconds) < 9e12:
        raise ValueError("the time is out of range")
    return round(float(milliseconds) * 1000) * 1000


def _depth_scale(message: Message) -> float:
    fields = Fields(message)
    scale = float(fields.text()) if message.topic.type == _STRING else fields.numbers("f", 1)[0]
    if not 0 < scale <= 1:
        raise ValueError("the scale is out of range")
    return float(f"{scale:.6g}")  # as it was typed, before it became a float32


def _camera(message: Message) -> Camera:
    if message.topic.type == CAMERA_INFO:
        return CameraInfo.parse(message).camera()
    pairs = _pairs(message)
    matrix = camera_matrix(*(float(pairs[key]) for key in ("fx", "fy", "ppx", "ppy")))
    size = int(pairs["width"]), int(pairs["height"])
    return lens(size, matrix, pairs["model"], _numbers(pairs["coeffs"]))


def _pose(message: Message) -> Floats:
    """`stream_from_reference`, the opposite of what a ROS transform means."""
    if message.topic.type != _STRING:
        return read_transform(Fields(message))
    pairs = _pairs(message)
    rotation = np.reshape(_numbers(pairs["rotation"]), (3, 3), order="F")
    return rigid(rotation, np.reshape(_numbers(pairs["translation"]), 3), "the transform")


def _numbers(text: str) -> list[float]:
    numbers = [float(number) for number in text.split(",")]
    if not np.abs(numbers).max() < 1e9:
        raise ValueError("the numbers are out of range")
    return numbers
