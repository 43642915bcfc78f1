"""A DSEC sequence's folder, with DSEC-Detection's boxes where they were unpacked into it.

Events and boxes are in the event cameras' raw pixels. Images and disparity are rectified, so each
is a camera of the rig with no distortion. All share one clock.
"""

from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evdata.core.errors import FormatError
from evdata.formats.calibration.reading import read_calibration
from evdata.formats.hdf5_file import opened
from evdata.formats.hints import Hints
from evdata.formats.labels.dsec import read_dsec
from evdata.formats.sequences.depth import LIDAR_SCALE, to_units
from evdata.formats.sequences.folders import dsec_events, list_images
from evdata.formats.sequences.hdf5_events import add_table
from evdata.formats.sequences.hdf5_layouts import event_tables
from evdata.formats.sequences.image_folder import paired
from evdata.formats.sequences.images import Timed, add_images, read_16_bit
from evdata.formats.sequences.streams import add_labels, rig_by_lens, sided
from evdata.formats.sequences.times_file import read_times_file
from evdata.formats.source import Source, StreamInfo

_SIZE = 640, 480
_DISPARITY_STEPS_PER_PIXEL = 256

# A stream's lens is its camera's name in cam_to_cam.yaml.
_EVENTS = {"left": "cam0", "right": "cam3"}
_IMAGES = (
    ("rgb", "camRect1", ("images/left/rectified", "*images_rectified_left")),
    ("right.rgb", "camRect2", ("images/right/rectified", "*images_rectified_right")),
    ("remapped.rgb", "cam0", ("images/left/distorted",)),
)
_DISPARITY = (
    ("depth", "camRect0", "camRect3", ("disparity/event", "*disparity_event")),
    ("rgb.depth", "camRect1", "camRect2", ("disparity/image", "*disparity_image")),
)


def open_dsec(path: Path, hints: Hints) -> Source:
    source = Source("DSEC", "dsec", {})
    calibration = _find(path, "*calibration/cam_to_cam.yaml", "cam_to_cam.yaml")
    rig = read_calibration(calibration) if calibration else None
    for side, camera in _EVENTS.items():
        if file := _find(path, *dsec_events(side)):
            info = _add_events(source, sided(side, "events"), file, hints)
            info.lens = camera
            info.size = info.size or (rig[camera].size if rig and camera in rig else _SIZE)
    for name, camera, routes in _IMAGES:
        if files := _timed(source, path, routes, "images"):
            name = "rgb" if camera == "cam0" and "rgb" not in source.streams else name
            add_images(source, name, StreamInfo("frames", lens=camera), files)
    for name, camera, partner, routes in _DISPARITY:
        if files := _timed(source, path, routes, "disparity"):
            if not (rig and camera in rig and partner in rig):
                raise FormatError(
                    f"{path} has disparity but no calibration/cam_to_cam.yaml with {camera} and "
                    f"{partner} to make depth of it; unpack the sequence's calibration into it"
                )
            baseline = float(np.linalg.norm(rig.transform(camera, partner)[:3, 3]))
            info = StreamInfo("depth", lens=camera, depth_scale=LIDAR_SCALE)
            add_images(source, name, info, files, partial(_depth, rig[camera].focal[0] * baseline))
    if tracks := _find(path, "*object_detections/left/tracks.npy", "tracks.npy"):
        listing = _times_file(path, "images")
        times = read_times_file(listing).times("us") if listing else []
        add_labels(source, "events", read_dsec(tracks), times=times)
    for others in ("flow", "*optical_flow*", "*semantic*", "*classes"):
        source.skip("folders of flow and semantics", sum(p.is_dir() for p in path.glob(others)))
    source.rig = rig and rig_by_lens(rig, source)
    return source


def _find(folder: Path, *routes: str) -> Path | None:
    for route in routes:
        found = sorted(path for path in folder.glob(route) if not path.name.startswith("."))
        if len(found) > 1:
            raise FormatError(
                f"{folder} has both {found[0].relative_to(folder)} and "
                f"{found[1].relative_to(folder)}; give each sequence a folder of its own"
            )
        if found:
            return found[0]
    return None


def _add_events(source: Source, name: str, path: Path, hints: Hints) -> StreamInfo:
    with opened(path) as file:
        if not (table := next(event_tables(file), None)):
            raise FormatError(f"{path} has no events/t, x, y and p; download it again")
        add_table(source, path, name, table, hints)
    return source.streams[name]


def _times_file(folder: Path, of: str) -> Path | None:
    own = f"*{of.removesuffix('s')}_timestamps"
    return _find(folder, f"{of}/timestamps.txt", f"{own}.txt", f"{own}/{own}.txt")


def _timed(source: Source, folder: Path, routes: tuple[str, ...], of: str) -> Timed:
    found = _find(folder, *routes)
    if not (found and (images := list_images(found))):
        return []
    if not (path := _times_file(folder, of)):
        raise FormatError(f"{folder} has {of} but no {of}/timestamps.txt; download that too")
    listing = read_times_file(path)
    return paired(listing, listing.times("us"), images, source)


def _depth(focal_times_baseline: float, path: Path) -> NDArray[np.uint16]:
    disparity = read_16_bit(path) / _DISPARITY_STEPS_PER_PIXEL
    with np.errstate(divide="ignore"):
        return to_units(focal_times_baseline / disparity, LIDAR_SCALE)
