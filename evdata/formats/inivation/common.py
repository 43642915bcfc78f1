"""What iniVation's three file formats have in common."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from evdata.core.errors import FormatError
from evdata.core.model import Size
from evdata.core.samples import IMU, Rows, make_rows

STANDARD_GRAVITY = 9.80665
MAX_PACKET_BYTES = 1 << 28

EDGE, GENERATOR, READOUT, EXPOSURE, PULSE, RESET, EDGE_1, PULSE_1, EDGE_2, PULSE_2 = range(10)
"""The trigger channels that evdata gives to each kind of signal."""

CHIPS: dict[str, Size] = {
    "dvs128|tmpdiff128|davis128": (128, 128),
    "davis208": (208, 192),
    "davis240|dvs240|apsdvs240|sbret": (240, 180),
    "davis346": (346, 260),
    "davis640|davisrgbw?640|cdavis": (640, 480),
}

_MAX_HEADER_BYTES = 1 << 24
# A record can start with `#`, but never goes on as text up to a newline.
_HEADER_LINE = re.compile(rb"#[^\x00-\x08\n\x0b\x0c\x0e-\x1f]*\n")
_LAST_LINES = (b"#!END-HEADER", b"#End Of ASCII Header")


def read_header(path: Path) -> tuple[str, int]:
    """The `#` lines that start AEDAT 1 to 3, and where the payload starts."""
    lines, end = [], 0
    with path.open("rb") as file:
        while _HEADER_LINE.fullmatch(line := file.readline(_MAX_HEADER_BYTES)):
            lines.append(line.decode("latin-1"))
            if (end := end + len(line)) > _MAX_HEADER_BYTES:
                raise FormatError(f"{path} has over {_MAX_HEADER_BYTES >> 20} MB of header")
            if line.startswith(_LAST_LINES):
                break
    return "".join(lines), end


def damage_at(position: int, path: Path) -> str:
    return f"the packet at byte {position:,} of {path.stat().st_size:,} is cut or damaged"


def chip_size(chip: str) -> Size | None:
    return next((size for names, size in CHIPS.items() if re.search(names, chip.lower())), None)


def imu_rows(t: ArrayLike, in_g: ArrayLike, in_degrees_per_s: ArrayLike) -> Rows:
    with np.errstate(all="ignore"):
        acceleration = np.multiply(in_g, STANDARD_GRAVITY)
        return make_rows(IMU, t, acceleration, np.radians(in_degrees_per_s))
