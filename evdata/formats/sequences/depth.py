"""Depth as evdata stores it: whole units of a known length, where 0 is unknown."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evdata.core.errors import FormatError
from evdata.formats.sequences.folders import entries

LIDAR_SCALE = 1 / 256
"""Metres per unit for depth that comes as floats: finer than a LiDAR measures, and as far."""

_MAX_UNITS = np.iinfo(np.uint16).max
_MAX_NOTE_BYTES = 1 << 20
_NOTE_NAME = re.compile(r".+\.(txt|json|ya?ml|csv|toml|ini|cfg)")
_VALUE = r"(\d+(?:[.,]\d+)?(?:e[-+]?\d\d?)?)"
_STATED = re.compile(
    rf"(?i)depth[ _]?(?:scale|units?|(?:map)?factor)[\"' \t]*[:=,; ][\"' \t]*{_VALUE}"
)
_LONE = re.compile(rf'(?i)\A\s*"?{_VALUE}"?\s*\Z')
# Tools mean metres per unit, units per metre or millimetres per unit by one name. Sensors' units
# are a centimetre or less, so only the first two can be told from the value.
_COARSEST_M = 0.01


def to_units(metres: NDArray[Any], scale: float) -> NDArray[np.uint16]:
    """What is not a length that 16 bits hold becomes unknown."""
    with np.errstate(all="ignore"):
        units = np.rint(metres / np.float64(scale))
    return np.where((units > 0) & (units <= _MAX_UNITS), units, 0).astype(np.uint16)


def stated_scales(folder: Path) -> dict[Path, set[float]]:
    """The values that small text files in the folder, or else beside it, call a depth scale."""
    for place in (folder, folder.absolute().parent):
        found = {}
        for name, path in entries(place).items():
            if (
                _NOTE_NAME.fullmatch(name)
                and path.is_file()
                and path.stat().st_size < _MAX_NOTE_BYTES
            ):
                text = path.read_text("utf-8-sig", "replace")
                is_own = "scale" in name and ("depth" in name or place == folder)
                if values := _STATED.findall(text) or (_LONE.findall(text) if is_own else []):
                    found[path] = {float(value.replace(",", ".")) for value in values}
        if found:
            return found
    return {}


def stated_scale(folder: Path) -> tuple[float, Path]:
    """Metres per unit, and the file that says so."""
    fix = "give --depth-scale in metres per unit, such as 0.001 for millimetres"
    stated = stated_scales(folder)
    if not stated:
        raise FormatError(
            f"{folder} holds 16-bit images and nothing states their scale; for depth, {fix}; "
            "save camera frames with 8 bits"
        )
    scales = {1 / v if v > 1 else v: (v, path) for path, values in stated.items() for v in values}
    scale, (value, path) = max(scales.items())
    if not 0 < scale <= _COARSEST_M:
        raise FormatError(f"{path} gives a depth scale of {value:g}, in no evident unit; {fix}")
    if not np.isclose(min(scales), scale, rtol=1e-4, atol=0):
        other, elsewhere = scales[min(scales)]
        raise FormatError(
            f"{path} gives a depth scale of {value:g} and {elsewhere.name} one of {other:g}; {fix}"
        )
    return scale, path
