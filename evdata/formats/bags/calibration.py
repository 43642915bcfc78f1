"""A bag's own rig: lenses from camera info, and poses from static transforms."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from evdata.core.camera import Camera, Floats
from evdata.core.model import Size
from evdata.core.rig import Rig
from evdata.formats.bags.container import DAMAGE, Bag, Message
from evdata.formats.bags.fields import Fields, UnsupportedError, why_unread
from evdata.formats.bags.naming import is_rectified, view_of
from evdata.formats.calibration.entries import (
    distortion_model,
    pinhole,
    pose_in_pair,
    reading,
    rigid,
)

CAMERA_INFO = "sensor_msgs/CameraInfo"
_TRANSFORM_LISTS = ("tf2_msgs/TFMessage", "tf/tfMessage")
_MAX_STATIC_MESSAGES = 1000

# librealsense projects with the forward polynomial in all three of its Brown-Conrady models.
_OTHER_NAMES = {
    **dict.fromkeys(("", "brown conrady"), "radtan"),
    **dict.fromkeys(("inverse brown conrady", "modified brown conrady"), "radtan"),
    "kannala brandt4": "equidistant",
}

Parents = Mapping[str, tuple[str, Floats]]
"""For each frame, its parent and `parent_from_child`."""


class Placed(NamedTuple):
    camera: Camera
    root: Hashable = None
    """Cameras with one root have poses relative to each other."""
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
        if not np.abs(np.c_[k, r, p]).max() < 1e9:
            raise ValueError("the matrices are out of range")
        r = r if r.any() else np.eye(3)
        p = p if p[0, 0] and p[1, 1] else np.c_[k, np.zeros(3)]
        return cls(frame, (width, height), model, distortion, k, r, p)

    def camera(self, rectified: bool = False) -> Camera:
        if rectified:
            return lens(self.size, self.projection[:, :3], "none", ())
        return lens(self.size, self.matrix, self.model, self.distortion)


def lens(size: Size, matrix: Floats, model: str, distortion: Sequence[float]) -> Camera:
    if not matrix[0, 0] > 0:
        raise UnsupportedError("it holds no calibration")
    with reading("its lens"):
        model = distortion_model(_OTHER_NAMES.get(model.lower(), model[:30]))
        return pinhole(matrix, model, np.array(distortion), size)


def read_transform(fields: Fields) -> Floats:
    from scipy.spatial.transform import Rotation

    translation, quaternion = np.split(fields.numbers("d", 7), [3])
    if not np.abs([*translation, *quaternion]).max() < 1e9:
        raise ValueError("the transform is out of range")
    return rigid(Rotation.from_quat(quaternion).as_matrix(), translation, "the transform")


def as_rig(placed: Mapping[str, Placed]) -> Rig | None:
    """Poses are kept for the root with the most cameras."""
    roots = [each.root for each in placed.values() if each.root is not None]
    root = max(roots, key=roots.count, default="")
    poses = {name: each.camera_from_root for name, each in placed.items() if each.root == root}
    rig = Rig(
        cameras={name: each.camera for name, each in placed.items()},
        camera_from_rig={name: pose.tolist() for name, pose in poses.items() if len(poses) > 1},
    )
    return rig if placed else None


def read_cameras(
    bag: Bag, topics: Mapping[str, str], notes: list[str]
) -> tuple[dict[str, Placed], set[str]]:
    """The cameras of streams, given by name with their topics, and the topics that told of them."""
    by_view = {view_of(t.name): t.name for t in bag.topics.values() if t.type == CAMERA_INFO}
    sources = {name: by_view.get(view_of(topic), "") for name, topic in topics.items()}
    heads = bag.first_messages(set(sources.values()) - {""}, 1)
    infos, placed = {}, {}
    for name in (name for name in topics if sources[name] in heads):
        try:
            info = CameraInfo.parse(heads[sources[name]][0])
            placed[name], infos[name] = Placed(info.camera(is_rectified(topics[name]))), info
        except DAMAGE as error:
            notes.append(f"{sources[name]} is not used: {why_unread(error)}")
    static = {
        topic.name
        for topic in bag.topics.values()
        if len(infos) > 1 and topic.type in _TRANSFORM_LISTS and topic.name.endswith("tf_static")
    }
    parents, all_infos = dict(_static_transforms(bag, static)), list(infos.values())
    for name, info in infos.items():
        with suppress(ValueError):
            root, pose = _in_tree(info, all_infos, parents) or _in_stereo_pair(info, all_infos)
            if is_rectified(topics[name]):
                pose = rigid(info.rectified_from_raw, np.zeros(3), "R") @ pose
            placed[name] = Placed(placed[name].camera, root, pose)
    return placed, {sources[name] for name in infos} | static


def _in_tree(
    info: CameraInfo, infos: list[CameraInfo], parents: Parents
) -> tuple[Hashable, Floats] | None:
    # Drivers left at their defaults give different cameras one frame id.
    if any(o.frame == info.frame and (o.projection != info.projection).any() for o in infos):
        return None
    frame, pose, seen = info.frame, np.eye(4), set()
    while frame in parents and frame not in seen:
        seen.add(frame)
        frame, parent_from_child = parents[frame]
        pose = pose @ np.linalg.inv(parent_from_child)
    return (frame, pose) if seen or any(frame == p for p, _ in parents.values()) else None


def _in_stereo_pair(info: CameraInfo, infos: list[CameraInfo]) -> tuple[Hashable, Floats]:
    """A pair shares its rectified lens, and the second's projection holds the baseline."""
    matrix = info.projection[:, :3]
    if not any((o.projection[:, :3] == matrix).all() and o.projection[:, 3].any() for o in infos):
        return None, np.eye(4)
    return matrix.tobytes(), pose_in_pair(info.rectified_from_raw, info.projection)


def _static_transforms(bag: Bag, topics: set[str]) -> Iterator[tuple[str, tuple[str, Floats]]]:
    for head in bag.first_messages(topics, _MAX_STATIC_MESSAGES).values():
        for message in head:
            with suppress(*DAMAGE):
                fields = Fields(message)
                for _ in range(fields.count()):
                    parent, child = fields.header()[1].lstrip("/"), fields.text().lstrip("/")
                    yield child, (parent, read_transform(fields))
