"""The RPG text layout: events.txt alone, or a folder that adds images.txt and imu.txt."""

import re
from collections.abc import Iterator
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path

import cv2
import numpy as np

from evdata.core import progress
from evdata.core.errors import FormatError
from evdata.core.samples import IMU, Frame, Image, Rows
from evdata.formats.event_table import DECIMALS_TO_US, read_event_table
from evdata.formats.files import existing
from evdata.formats.hints import Hints
from evdata.formats.number_table import NumberTable
from evdata.formats.source import Packet, Source, StreamInfo

_LISTED_IMAGE = re.compile(
    r'"?(-?\d+(?:[.,]\d+)?(?:[eE][-+]?\d\d?)?)"?[\s,;|]+"?(.*?\.\w+)"?[\s,;]*'
)
_NOT_READ = ("calib.txt", "groundtruth.txt", "depthmaps.txt")


def open_rpg(path: Path, hints: Hints) -> Source:
    files = {entry.name.lower(): entry for entry in path.iterdir()} if path.is_dir() else {}
    if path.is_dir() and "events.txt" not in files:
        raise FormatError(
            f"{path} is a folder with no events.txt; to ingest the files in it, give a pattern "
            f"such as '{path}/{{name}}.raw'"
        )
    decimals = DECIMALS_TO_US[hints.time_unit or "s"]
    images = _list_images(files["images.txt"], decimals) if "images.txt" in files else []
    streams = {"events": StreamInfo("events", hints.size)}
    if images:
        height, width = _read_image(images[0][1]).shape[:2]
        streams["rgb"] = StreamInfo("frames", (width, height))
        streams["events"].size = hints.size or (width, height)
    if "imu.txt" in files:
        streams["imu"] = StreamInfo("imu")

    def packets() -> Iterator[Packet]:
        for events in read_event_table(files.get("events.txt", path), hints.time_unit):
            yield "events", events
        for t, image in progress.track(images, "images"):
            yield "rgb", Frame(t, _read_image(image))
        if "imu" in streams:
            yield from (("imu", rows) for rows in _read_imu(files["imu.txt"], decimals))

    skipped = {name: 1 for name in _NOT_READ if name in files}
    return Source("RPG text", "davis", streams, packets(), skipped=skipped)


def _list_images(listing: Path, decimals: int) -> list[tuple[int, Path]]:
    images = []
    for number, line in enumerate(listing.read_text("utf-8-sig", "replace").splitlines(), 1):
        if match := _LISTED_IMAGE.fullmatch(line.strip()):
            t = Decimal(match[1].replace(",", ".")).scaleb(decimals).to_integral(ROUND_HALF_UP)
            images.append((int(t), listing.parent / match[2].replace("\\", "/")))
        elif re.match(r"\s*-?\d", line) or (images and re.match(r"\s*\w", line)):
            raise FormatError(
                f"{listing} line {number} is {line[:80]!r}; expected a time and a file"
            )
    return sorted(images)


def _read_image(path: Path) -> Image:
    data = np.fromfile(existing(path), np.uint8)
    image = cv2.imdecode(data, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH) if len(data) else None
    if image is None or image.dtype != np.uint8:
        raise FormatError(f"{path} is not an 8-bit image")
    return image if image.ndim == 2 else image[..., ::-1]


def _read_imu(path: Path, decimals: int) -> Iterator[Rows]:
    for t, *motion in NumberTable(path, min_columns=7).blocks():
        rows = np.empty(len(t.mantissa), IMU)
        rows["t"] = t.rounded(decimals)
        axes = np.stack([column.floats() for column in motion[:6]], -1)
        rows["acceleration"], rows["angular_velocity"] = np.hsplit(axes, 2)
        yield rows
