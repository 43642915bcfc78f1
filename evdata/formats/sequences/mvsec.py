"""MVSEC's `_data.hdf5`, with the `_gt.hdf5` and the calibration that lie beside it."""

import re
import zipfile
import zlib
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np
from numpy.typing import NDArray

from evdata.core.camera import Floats
from evdata.core.errors import FormatError, one_line
from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.rig import Rig
from evdata.core.samples import Times
from evdata.formats.calibration.reading import read_calibration
from evdata.formats.hdf5_file import opened
from evdata.formats.hints import Hints
from evdata.formats.sequences.depth import LIDAR_SCALE, to_units
from evdata.formats.sequences.hdf5_streams import Block, Reader
from evdata.formats.sequences.streams import pose_values, rig_by_lens, sided
from evdata.formats.source import Source, StreamInfo
from evdata.formats.yaml_file import MAX_BYTES, read_yaml

_SIZE = 346, 260
_SIDES = ("left", "right")
_VISENSOR_TOPICS = {"left": "/cam0/|visensor/left", "right": "/cam1/|visensor/right"}
_NOT_STORED = {"velodyne": "LiDAR scans", "davis/left/flow_dist": "optical flow"}


def open_mvsec(path: Path, hints: Hints) -> Source:
    source = Source("MVSEC", "davis", {})
    for part in (path, *_ground_truth(path)):
        with opened(part) as file:
            reader = Reader(source, part)
            for side in _SIDES:
                if group := file.get(f"davis/{side}"):
                    _add_davis(reader, side, group, hints)
            if group := file.get("visensor"):
                _add_visensor(reader, group)
            for name, what in _NOT_STORED.items():
                source.skip(f"sets of {what}", name in file)
    for calibration in _calibration(path):
        source.rig = rig_by_lens(_read_rig(calibration), source)
    return source


def companions(path: Path) -> list[Path]:
    return [*_ground_truth(path), *_calibration(path)]


def _add_davis(reader: Reader, side: str, group: h5py.Group, hints: Hints) -> None:
    def add_frames(name: str, key: str, info: StreamInfo) -> None:
        convert = partial(to_units, scale=LIDAR_SCALE) if info.depth_scale else np.asarray
        times = reader.times(group[f"{key}_ts"], "s")
        reader.add_frames(sided(side, name), info, group[key], times, convert)

    if "events" in group:
        if group["events"].shape[1:] != (4,):
            raise ValueError("its events are not rows of x, y, t and p")
        info = StreamInfo("events", hints.size or _SIZE, side)
        reader.add_events(
            sided(side, "events"), info, [group["events"]], list("txyp"), "us", _columns
        )
    if "image_raw" in group:
        add_frames("rgb", "image_raw", StreamInfo("frames", lens=side))
    # Raw depth is in the events' own pixels. The rectified maps are the same points again.
    for key, lens in (("depth_image_raw", side), ("depth_image_rect", f"rectified {side}")):
        if key in group:
            add_frames("depth", key, StreamInfo("depth", lens=lens, depth_scale=LIDAR_SCALE))
            break
    if "imu" in group:
        reader.add_rows(sided(side, "imu"), "imu", [group["imu_ts"], group["imu"]], "s", np.asarray)
    for key, name in (("pose", "poses"), ("odometry", "odometry")):
        if key in group:
            datasets = [group[f"{key}_ts"], group[key]]
            reader.add_rows(sided(side, name), "poses", datasets, "s", pose_values)


def _columns(block: Block) -> Block:
    rows = np.ascontiguousarray(block[0], float)
    events = Events.allocate(len(rows), _SIZE)
    if not _unpack(rows, *events.columns):
        raise ValueError("an event is not a whole pixel, a time and a polarity of -1 or 1")
    return list(events.columns)


@kernel
def _unpack(
    rows: Floats, t: Times, x: NDArray[np.uint16], y: NDArray[np.uint16], p: NDArray[np.uint8]
) -> bool:
    """In one pass, where numpy takes a dozen. Return whether every row was an event."""
    for i in range(len(rows)):
        column, row, seconds, sign = rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3]
        if not (0 <= column < 2**16 and 0 <= row < 2**16 and abs(seconds) < 1e12):
            return False
        t[i], x[i], y[i], p[i] = np.rint(seconds * 1e6), column, row, sign > 0
        if (x[i] != column) | (y[i] != row) | (sign * sign != abs(sign)):
            return False
    return True


def _add_visensor(reader: Reader, group: h5py.Group) -> None:
    for side in _SIDES:
        if f"{side}/image_raw" in group:
            info = StreamInfo("frames", lens=f"visensor {side}")
            images, times = group[f"{side}/image_raw"], group[f"{side}/image_raw_ts"]
            name = f"visensor_{side}.rgb"
            reader.add_frames(name, info, images, reader.times(times, "s"), np.asarray)
    if "imu" in group:
        reader.add_rows("visensor.imu", "imu", [group["imu_ts"], group["imu"]], "s", np.asarray)


def _ground_truth(path: Path) -> list[Path]:
    truth = path.with_stem(f"{path.stem.removesuffix('_data')}_gt")
    return [truth] if truth.is_file() else []


def _calibration(path: Path) -> list[Path]:
    """One calibration serves a scene's sequences: `indoor_flying` for `indoor_flying2`."""
    scene = re.sub(r"\d*_(data|gt)$", "", path.stem)
    camchain = f"camchain-imucam-{scene}.yaml"
    routes = camchain, f"{scene}_calib/{camchain}", f"{scene}_calib.zip"
    return [place for route in routes if (place := path.parent / route).is_file()][:1]


def _read_rig(path: Path) -> Rig:
    """With its cameras named as the streams' lenses are."""
    if path.suffix == ".zip":
        with TemporaryDirectory() as folder:
            camchain = Path(folder, f"{path.stem}.yaml")
            camchain.write_bytes(_zipped_camchain(path))
            return _read_rig(camchain)
    rig, names = read_calibration(path), {"cam0": "left", "cam1": "right"}
    for camera, entry in read_yaml(path).items():
        topic = str(entry.get("rostopic")) if isinstance(entry, dict) else ""
        for side, pattern in _VISENSOR_TOPICS.items():
            if camera not in names and re.search(pattern, topic):
                names[camera] = f"visensor {side}"
    return rig.renamed(names)


def _zipped_camchain(path: Path) -> bytes:
    try:
        with zipfile.ZipFile(path) as archive:
            names = (n for n in archive.namelist() if re.search(r"(^|/)camchain.*\.yaml$", n))
            with archive.open(next(names, "camchain.yaml")) as file:
                return file.read(MAX_BYTES + 1)
    except (zipfile.BadZipFile, zlib.error, KeyError, RuntimeError, EOFError, OSError) as error:
        raise FormatError(
            f"{path} gives no camchain ({one_line(error)}); download it again"
        ) from None
