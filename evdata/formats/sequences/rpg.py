"""The RPG text layout: a folder with events.txt, and any of images.txt, imu.txt, groundtruth.txt,
depthmaps.txt and calib.txt."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evdata.core.camera import Camera, camera_matrix
from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.core.rig import Rig
from evdata.core.samples import CAMERA_KINDS, Kind, Rows
from evdata.formats.calibration.entries import pinhole, reading
from evdata.formats.files import existing
from evdata.formats.hints import Hints
from evdata.formats.number_table import NumberTable
from evdata.formats.sequences.depth import to_units
from evdata.formats.sequences.folders import entries
from evdata.formats.sequences.frame_times import in_microseconds
from evdata.formats.sequences.image_folder import rising
from evdata.formats.sequences.images import DamagedImageError, Timed, add_images
from evdata.formats.sequences.streams import add_stream, as_rows
from evdata.formats.sequences.times_file import read_times_file
from evdata.formats.source import Source, StreamInfo
from evdata.formats.tables.text_events import read_event_table
from evdata.formats.time_units import DECIMALS_TO_US, stated_unit

_DEPTH_SCALE = 0.001
_TABLES: dict[str, tuple[Kind, int]] = {"imu.txt": ("imu", 6), "groundtruth.txt": ("poses", 7)}


def open_rpg(path: Path, hints: Hints) -> Source:
    files, source = entries(path), Source("RPG text", "davis", {})
    events = StreamInfo("events", hints.size)
    lens = _read_lens(files["calib.txt"]) if "calib.txt" in files else None
    add_stream(source, "events", events, _events(source, files["events.txt"], hints, lens))
    if "images.txt" in files:
        add_images(source, "rgb", StreamInfo("frames"), _listed(files["images.txt"], hints))
    if "depthmaps.txt" in files:
        info = StreamInfo("depth", depth_scale=_DEPTH_SCALE)
        add_images(source, "depth", info, _listed(files["depthmaps.txt"], hints), _read_exr)
    events.size = next((info.size for info in source.streams.values() if info.size), None)
    for name, (kind, width) in _TABLES.items():
        if name in files:
            add_stream(source, kind, StreamInfo(kind), _rows(files[name], kind, width, hints))
    return source


def _events(source: Source, path: Path, hints: Hints, lens: Camera | None) -> Iterator[Events]:
    """calib.txt states no size, so without frames the rig waits for the events to show it."""
    width = height = 1
    for events in read_event_table(path, hints.time_unit, source):
        if lens:
            width = max(width, int(events.x.max()) + 1)
            height = max(height, int(events.y.max()) + 1)
        yield events
    if lens:
        camera = lens.model_copy(update={"size": source.streams["events"].size or (width, height)})
        names = [name for name, info in source.streams.items() if info.kind in CAMERA_KINDS]
        source.rig = Rig(
            cameras=dict.fromkeys(names, camera),
            camera_from_rig=dict.fromkeys(names, np.eye(4).tolist()),
        )


def _read_lens(path: Path) -> Camera:
    values = NumberTable(path, min_columns=4).floats()
    if values.shape not in ((1, 4), (1, 8), (1, 9)):
        raise FormatError(f"{path} is not one line of fx fy cx cy k1 k2 p1 p2 k3")
    with reading(path):
        return pinhole(camera_matrix(*values[0, :4]), "radtan", values[0, 4:], (1, 1))


def _listed(path: Path, hints: Hints) -> Timed:
    listing = read_times_file(path)
    if listing.values and listing.files is None:
        raise FormatError(f"{path} names no files; each row is a time and a file")
    times = in_microseconds(listing.values, listing.stated_unit or hints.time_unit or "s", path)
    files = [path.parent / file for file in listing.files or ()]
    return rising(sorted(zip(times, files, strict=True)), path)


def _read_exr(path: Path) -> NDArray[np.uint16]:
    import OpenEXR

    try:
        with OpenEXR.File(str(existing(path)), separate_channels=True) as file:
            channels = file.channels()
            metres = channels["Z" if "Z" in channels else min(channels)].pixels
    except (RuntimeError, ValueError, IndexError):
        raise DamagedImageError(f"{path} does not decode as OpenEXR; copy it again") from None
    return to_units(metres, _DEPTH_SCALE)


def _rows(path: Path, kind: Kind, width: int, hints: Hints) -> Iterator[Rows]:
    """UZH-FPV's header adds a row number, and puts the gyroscope first."""
    table = NumberTable(path, min_columns=1 + width)
    names = table.header or [""] * table.columns
    first = int(bool(names) and names[0] in ("id", "index", "seq"))
    if not (table.is_blank or table.columns == first + 1 + width or table.header):
        raise FormatError(f"{path} is not rows of a time and {width} numbers; add a header line")
    for block in table.blocks():
        t, *others = block[first:]
        if len(others) < width:
            raise FormatError(f"{path} is not rows of a time and {width} numbers")
        values = np.stack([column.floats() for column in others[:width]], -1)
        if kind == "imu" and re.match("ang|gyr|omega|[gw]_?x|w_", names[first + 1]):
            values = np.roll(values, 3, -1)
        elif kind == "poses" and names[first + 4].endswith("w"):
            values[:, 3:] = np.roll(values[:, 3:], -1, -1)
        unit = stated_unit(names[first]) or hints.time_unit or "s"
        yield as_rows(kind, t.rounded(DECIMALS_TO_US[unit]), values)
