"""A bag's own rig: lenses from camera info, and poses from static transforms."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from evdata.core.camera import Camera, Floats
from evdata.core.model import Size
from evdata.core.rig import Rig
from evdata.formats.bags.container import DAMAGE, Bag, Message
from evdata.formats.bags.fields import Fields, UnsupportedError
from evdata.formats.bags.naming import is_rectified, path_of

CAMERA_INFO = "sensor_msgs/CameraInfo"
_TRANSFORM_LISTS = ("tf2_msgs/TFMessage", "tf/tfMessage")
_MAX_STATIC_MESSAGES = 1000

# librealsense projects with the forward polynomial in all three of its Brown-Conrady models.
_RADTAN = ("", "none", "plumb_bob", "radtan", "rational_polynomial")
_EQUIDISTANT = ("equidistant", "fisheye", "kannala brandt4")


class Placed(NamedTuple):
    camera: Camera
    tree: str | None = None
    """Cameras in one tree of transforms have poses relative to each other."""
    camera_from_root: Floats = np.eye(4)


class CameraInfo(NamedTuple):
    frame: str
    size: Size
    model: str
    distortion: Sequence[float]
    matrix: Floats
    rectified_from_raw: Floats
    projection: Floats

    @classmethod
    def parse(cls, message: Message) -> "CameraInfo":
        fields = Fields(message)
        frame, (height, width) = fields.header()[1].lstrip("/"), fields.numbers("I", 2)
        model, distortion = fields.text(), fields.numbers("d", fields.count())
        k, r, p = (np.reshape(fields.numbers("d", count), (3, -1)) for count in (9, 9, 12))
        return cls(frame, (width, height), model, distortion, k, r, p)

    def camera(self, rectified: bool = False) -> Camera:
        if rectified:
            matrix = self.projection if self.projection[0, 0] else self.matrix
            return lens(self.size, matrix, "", ())
        return lens(self.size, self.matrix, self.model, self.distortion)


def lens(size: Size, matrix: Floats, model: str, distortion: Sequence[float]) -> Camera:
    if not (np.diag(matrix)[:2] > 0).all():
        raise UnsupportedError("it holds no calibration")
    model, padded = model.lower(), (*distortion, 0, 0, 0, 0)
    is_radtan = model in _RADTAN or model.endswith("brown conrady")
    if not (is_radtan or model in _EQUIDISTANT) or any(distortion[8:]):
        raise UnsupportedError(f"its lens model is {model[:30]!r}")
    return Camera(
        model="radtan" if is_radtan else "equidistant",
        size=size,
        focal=(matrix[0, 0], matrix[1, 1]),
        centre=(matrix[0, 2], matrix[1, 2]),
        coefficients=padded[: min(max(len(distortion), 4), 8) if is_radtan else 4],
    )


def rigid(translation: Sequence[float], quaternion: Sequence[float]) -> Floats:
    from scipy.spatial.transform import Rotation

    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_quat(quaternion).as_matrix(), translation
    if not np.isfinite(pose).all():
        raise ValueError("the transform is not finite")
    return pose


def as_rig(placed: Mapping[str, Placed]) -> Rig | None:
    """Poses are kept for the tree with the most cameras."""
    trees = [each.tree for each in placed.values() if each.tree is not None]
    tree = max(trees, key=trees.count, default="")
    poses = {name: each.camera_from_root for name, each in placed.items() if each.tree == tree}
    rig = Rig(
        cameras={name: each.camera for name, each in placed.items()},
        camera_from_rig={name: pose.tolist() for name, pose in poses.items() if len(poses) > 1},
    )
    return rig if placed else None


def read_cameras(
    bag: Bag, topics: Mapping[str, str], notes: list[str]
) -> tuple[dict[str, Placed], set[str]]:
    """The cameras of streams, given by name with their topics, and the topics that told of them."""
    by_namespace = {
        path_of(t.name)[:-1]: t.name for t in bag.topics.values() if t.type == CAMERA_INFO
    }
    sources = {name: by_namespace.get(path_of(topic)[:-1], "") for name, topic in topics.items()}
    heads = bag.first_messages(set(sources.values()) - {""}, 1)
    found: dict[str, tuple[CameraInfo, Camera]] = {}
    for name in (name for name in topics if sources[name] in heads):
        try:
            info = CameraInfo.parse(heads[sources[name]][0])
            found[name] = info, info.camera(is_rectified(topics[name]))
        except DAMAGE as error:
            reason = error if isinstance(error, UnsupportedError) else "it is damaged"
            notes.append(f"{sources[name]} is not used: {reason}")
    static = {
        topic.name
        for topic in bag.topics.values()
        if len(found) > 1 and topic.type in _TRANSFORM_LISTS and topic.name.endswith("tf_static")
    }
    parents = dict(_static_transforms(bag, static))
    placed = {}
    for name, (info, camera) in found.items():
        # Drivers left at their defaults give every camera one frame id, or none.
        twins = [other for other, _ in found.values() if other.frame == info.frame]
        if not info.frame or any(not _same_view(other, info) for other in twins):
            placed[name] = Placed(camera)
            continue
        root, pose = _from_root(info.frame, parents)
        if is_rectified(topics[name]) and np.isclose(np.linalg.det(info.rectified_from_raw), 1):
            pose[:3] = info.rectified_from_raw @ pose[:3]
        placed[name] = Placed(camera, root if info.frame in _frames(parents) else None, pose)
    return placed, {sources[name] for name in found} | static


def _same_view(a: CameraInfo, b: CameraInfo) -> bool:
    return np.array_equal(a.matrix, b.matrix) and np.array_equal(a.projection, b.projection)


def _frames(parents: Mapping[str, tuple[str, Floats]]) -> set[str]:
    return {*parents, *(parent for parent, _ in parents.values())}


def _static_transforms(bag: Bag, topics: set[str]) -> Iterator[tuple[str, tuple[str, Floats]]]:
    """Each child frame, with its parent and `parent_from_child`."""
    for head in bag.first_messages(topics, _MAX_STATIC_MESSAGES).values():
        for message in head:
            with suppress(*DAMAGE):
                fields = Fields(message)
                for _ in range(fields.count()):
                    parent, child = fields.header()[1].lstrip("/"), fields.text().lstrip("/")
                    yield child, (parent, rigid(fields.numbers("d", 3), fields.numbers("d", 4)))


def _from_root(frame: str, parents: Mapping[str, tuple[str, Floats]]) -> tuple[str, Floats]:
    """A frame's root, and `frame_from_root`."""
    pose, seen = np.eye(4), set()
    while frame in parents and frame not in seen:
        seen.add(frame)
        frame, parent_from_child = parents[frame]
        pose = pose @ np.linalg.inv(parent_from_child)
    return frame, pose
