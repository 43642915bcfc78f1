"""The `% key value` lines that start Prophesee's RAW and DAT files."""

import re
from collections.abc import Mapping
from pathlib import Path

from evdata.core.model import Size

_MAX_BYTES = 1 << 16

# Cameras often write no `% end`, and the first payload byte can be `%`, so a header line has to
# look like text all the way to its newline.
_LINE = re.compile(rb"% +([A-Za-z][\w.:-]+)[ \t]*([^\x00-\x1f]*)\r?\n")

# Old headers name the camera instead of its geometry. The ids are OpenEB's.
_SENSORS: dict[Size, tuple[str, set[int]]] = {
    (640, 480): ("gen3", {0x15, 0x1D, 0x21, 0x22, 0x23, 0x28, 0x29}),
    (1280, 720): ("gen4|imx636|imx646", {0x1E, 0x1F, 0x20, 0x27, 0x2E, 0x30, 0x31, 0x32, 0x3A}),
    (320, 320): ("genx320", {0x3B, 0x40}),
}
_OFFSET_KEY = "time_offset_us"


def read_header(path: Path) -> tuple[dict[str, str], int]:
    """The values by lower-case key, and where the payload starts."""
    with path.open("rb") as file:
        head = file.read(_MAX_BYTES)
    header: dict[str, str] = {}
    position = 0
    while "end" not in header and (line := _LINE.match(head, position)):
        header[line[1].decode().lower()] = line[2].decode("latin-1").strip()
        position = line.end()
    return header | dict(re.findall(r";(\w+)=([^;]*)", header.get("format", ""))), position


def format_header(values: Mapping[str, object], offset_us: int) -> bytes:
    """`offset_us` is what was taken off times that the encoding cannot hold."""
    offset = {_OFFSET_KEY: offset_us} if offset_us else {}
    return "".join(f"% {key} {value}\n" for key, value in {**offset, **values}.items()).encode()


def time_offset(header: Mapping[str, str]) -> int:
    text = header.get(_OFFSET_KEY, "")
    return int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else 0


def geometry(header: Mapping[str, str]) -> Size | None:
    for text in (f"{header.get('width')}x{header.get('height')}", header.get("geometry", "")):
        if match := re.fullmatch(r"([0-9]{1,9})x([0-9]{1,9})", text):
            return int(match[1]), int(match[2])
    for size, (plugins, system_ids) in _SENSORS.items():
        if re.search(plugins, header.get("plugin_name", "")):
            return size
        if header.get("system_id", "") in map(str, system_ids):
            return size
    return None
