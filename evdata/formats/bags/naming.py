"""What topic names say: which streams come from one device or one lens, and what to call them."""

import re
from collections.abc import Sequence

_TRANSPORTS = ("compressed", "compressedDepth")
_SENSOR = re.compile(
    r"(color|colour|rgb|depth|ir|infra|infrared|fisheye|accel|gyro|motion|imu|pose)_?[0-9]?"
    r"|aligned_depth_to_\w+|depth_registered"
)
_COMMON_WORDS = frozenset(
    {"events", "event", "cd", "buffer", "trigger", "triggers", "camera", "info", "data"}
    | {"image", "images", "frames", "raw", "rect", "rectified", "color", "mono", "rgb"}
)
_REALSENSE = re.compile(r"/device_([0-9]+)/sensor_[0-9]+/(\w+?)(?:_0)?/")
_MAX_PREFIX = 60


def path_of(topic: str) -> tuple[str, ...]:
    """The parts of a name, without an image transport's suffix."""
    if match := _REALSENSE.match(topic):
        return f"realsense{int(match[1]) or ''}", match[2].lower(), "data"
    parts = tuple(part for part in topic.split("/") if part) or ("",)
    return parts[:-1] if len(parts) > 1 and parts[-1] in _TRANSPORTS else parts


def view_of(topic: str) -> tuple[str, ...]:
    """What the topics of one camera share: the namespace, and the `left` of `image_raw_left`."""
    *namespace, leaf = path_of(topic)
    return *namespace, *(word for word in leaf.lower().split("_") if word not in _COMMON_WORDS)


def lens_of(topic: str) -> str:
    """A DAVIS's events and frames have one view. Rectified images have other pixels."""
    view = view_of(topic) or path_of(topic)
    return _word([*view, "rectified"] if is_rectified(topic) else view)


def device_of(topic: str) -> str:
    """The namespace, without the names of the sensors in a device, such as `color` or `depth`."""
    path = path_of(topic)
    namespace = list(path[:-1])
    while len(namespace) > 1 and _SENSOR.fullmatch(namespace[-1]):
        namespace.pop()
    return _word(namespace or path)


def is_rectified(topic: str) -> bool:
    return bool(re.search("(?<![a-z])rect", path_of(topic)[-1]))


def prefixes(topics: Sequence[str]) -> list[str]:
    """Short words that tell some topics apart: `left` and `right` for `/davis/*/events`."""
    paths = [path_of(topic) for topic in topics]
    for candidates in (
        [path[:-1] or path for path in paths],
        paths,
        [t.split("/") for t in topics],
    ):
        common = set.intersection(*map(set, candidates))
        words = [_word([p for p in path if p not in common] or path[-1:]) for path in candidates]
        if len(set(words)) == len(words):
            return words
    return [f"{word}-{number}" for number, word in enumerate(words, 1)]


def _word(parts: Sequence[str]) -> str:
    return re.sub(r"\W+", "-", "-".join(parts))[-_MAX_PREFIX:].strip("-") or "topic"
