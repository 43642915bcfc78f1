"""Puts a source together from streams that are each read in turn."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evdata.core.camera import Floats
from evdata.core.rig import Rig
from evdata.core.samples import POSE, ROW_TYPES, Kind, Rows, Times, make_rows
from evdata.formats.labels.label_file import LabelFile
from evdata.formats.source import Packet, Payload, Source, StreamInfo


def add_stream(source: Source, name: str, info: StreamInfo, payloads: Iterable[Payload]) -> None:
    source.streams[name] = info

    def packets() -> Iterator[Packet]:
        if source.wants(name):
            yield from ((name, payload) for payload in payloads)

    source.packets = chain(source.packets, packets())


def add_labels(
    source: Source, stream: str, file: LabelFile, classes: Sequence[str] = (), times: ArrayLike = ()
) -> None:
    source.labels[stream] = file.labels(stream, classes, times)
    source.skipped |= {what.replace("_", " "): n for what, n in file.counts.items() if n}


def rig_by_lens(rig: Rig, source: Source) -> Rig:
    """From cameras that are named as the streams' lenses, to one for each stream."""
    lenses = {name: info.lens for name, info in source.streams.items() if info.lens in rig}
    poses = rig.camera_from_rig
    return Rig(
        cameras={name: rig[lens] for name, lens in lenses.items()},
        camera_from_rig={name: poses[lens] for name, lens in lenses.items() if lens in poses},
    )


def sided(side: str, name: str) -> str:
    """A stereo pair's left camera takes the names that the stages look for by default."""
    return name if side == "left" else f"{side}.{name}"


def as_rows(kind: Kind, t: Times, values: NDArray[Any]) -> Rows:
    """`values` has the two fields after `t` side by side."""
    with np.errstate(all="ignore"):
        return make_rows(ROW_TYPES[kind], t, values[:, :3], values[:, 3:])


def pose_values(world_from_body: Floats) -> Floats:
    """Position and quaternion of (n, 4, 4) transforms; NaN for those that are not rigid."""
    from scipy.spatial.transform import Rotation

    rotations = world_from_body[:, :3, :3]
    with np.errstate(all="ignore"):
        is_rigid = np.abs(np.linalg.det(rotations) - 1) < 0.01
    orientations = np.full((len(rotations), *POSE["orientation"].shape), np.nan)
    if is_rigid.any():
        orientations[is_rigid] = Rotation.from_matrix(rotations[is_rigid]).as_quat()
    return np.hstack([world_from_body[:, :3, 3], orientations])
