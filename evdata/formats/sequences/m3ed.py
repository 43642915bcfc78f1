"""M3ED's `_data.h5`, with the `_depth_gt.h5` or `_pose_gt.h5` that lies beside it."""

from functools import partial
from pathlib import Path

import h5py
import numpy as np

from evdata.core.camera import Floats
from evdata.core.rig import Rig
from evdata.formats.calibration import entries
from evdata.formats.calibration.kalibr import parse_camera
from evdata.formats.hdf5_file import opened
from evdata.formats.hints import Hints
from evdata.formats.sequences.depth import LIDAR_SCALE, to_units
from evdata.formats.sequences.hdf5_streams import Reader
from evdata.formats.sequences.streams import pose_values, rig_by_lens
from evdata.formats.source import Source, StreamInfo

_SIZE = 1280, 720
# A camera's lens is the name of its group.
_EVENTS = {"prophesee/left": "events", "prophesee/right": "right.events"}
_FRAMES = {"ovc/rgb": "rgb", "ovc/left": "ovc_left.rgb", "ovc/right": "ovc_right.rgb"}
_IMUS = {"ovc/imu": "imu", "ouster/imu": "ouster.imu"}
_DEPTH_CAMERA = "prophesee/left"
_MAX_CALIBRATION_VALUES = 64


def open_m3ed(path: Path, hints: Hints) -> Source:
    source = Source("M3ED", "m3ed", {})
    with opened(path) as file:
        rig = _read_rig(path, file)
        _add_sensors(Reader(source, path), file, rig, hints)
        source.skip("sets of LiDAR scans", "ouster/data" in file)
    for part in (path, *companions(path)):
        with opened(part) as file:
            _add_truth(Reader(source, part), file)
    source.rig = rig_by_lens(rig, source) if rig.cameras else None
    return source


def companions(path: Path) -> list[Path]:
    """The depth file repeats the poses."""
    stem = path.stem.removesuffix("_data")
    places = (path.with_stem(f"{stem}_{truth}_gt") for truth in ("depth", "pose"))
    return [place for place in places if place.is_file()][:1]


def _add_sensors(reader: Reader, file: h5py.File, rig: Rig, hints: Hints) -> None:
    for lens, name in _EVENTS.items():
        if f"{lens}/t" in file:
            size = hints.size or (rig[lens].size if lens in rig else _SIZE)
            datasets = [file[lens][column] for column in "txyp"]
            reader.add_events(name, StreamInfo("events", size, lens), datasets, list("txyp"), "us")
    for lens, name in _FRAMES.items():
        if images := file.get(f"{lens}/data"):
            info, times = StreamInfo("frames", lens=lens), reader.times(file["ovc/ts"], "us")
            # Colour is stored as OpenCV decoded it, blue first.
            convert = partial(np.flip, axis=-1) if images.shape[3:] == (3,) else np.asarray
            reader.add_frames(name, info, images, times, convert)
    for key, name in _IMUS.items():
        if f"{key}/ts" in file:
            datasets = [file[key][column] for column in ("ts", "accel", "omega")]
            reader.add_rows(name, "imu", datasets, "us", _imu_values)


def _add_truth(reader: Reader, file: h5py.File) -> None:
    if maps := file.get(f"depth/{_DEPTH_CAMERA}"):
        info = StreamInfo("depth", lens=_DEPTH_CAMERA, depth_scale=LIDAR_SCALE)
        convert = partial(to_units, scale=LIDAR_SCALE)
        reader.add_frames("depth", info, maps, reader.times(file["ts"], "us"), convert)
    if "Cn_T_C0" in file:
        reader.add_rows("poses", "poses", [file["ts"], file["Cn_T_C0"]], "us", _pose_values)


def _imu_values(acceleration: Floats, angular_velocity: Floats) -> Floats:
    """The LiDAR's IMU ends in a row that was never written."""
    values = np.hstack([acceleration, angular_velocity])
    return np.where(values.any(-1, keepdims=True), values, np.nan)


def _pose_values(camera_from_first: Floats) -> Floats:
    return pose_values(np.linalg.inv(camera_from_first).astype(float))


def _read_rig(path: Path, file: h5py.File) -> Rig:
    """Each camera's `calib` holds its entry of a Kalibr camchain."""
    cameras, poses = {}, {}
    for lens in (*_EVENTS, *_FRAMES):
        if group := file.get(f"{lens}/calib"):
            entry = {
                key.lower(): (dataset.asstr() if dataset.dtype.kind in "OS" else dataset)[()]
                for key, dataset in group.items()
                if isinstance(dataset, h5py.Dataset) and dataset.size <= _MAX_CALIBRATION_VALUES
            }
            entry = {key: np.asarray(value).tolist() for key, value in entry.items()}
            with entries.reading(f"{path}: {lens}/calib"):
                cameras[lens] = parse_camera({"camera_model": "pinhole"} | entry)
                if "t_to_prophesee_left" in entry:
                    left_from_camera = entries.transform(entry, "T_to_prophesee_left")
                    poses[lens] = np.linalg.inv(left_from_camera).tolist()
    return Rig(cameras=cameras, camera_from_rig=poses)
