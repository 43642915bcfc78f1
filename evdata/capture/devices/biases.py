"""Metavision's `.bias` files: a line `VALUE % bias_NAME` for each bias."""

import re
from pathlib import Path

from evdata.core.errors import FormatError
from evdata.formats.files import existing

MAX_BYTES = 1 << 16

_LINE = re.compile(r"([+-]?\d{1,9}|0x[0-9a-f]{1,8})\s*%\s*(?:bias_)?(\w+)\s*([%#].*)?")


def read_biases(path: Path) -> dict[str, int]:
    if not existing(path).is_file() or path.stat().st_size > MAX_BYTES:
        raise FormatError(f"{path} is not a bias file of at most {MAX_BYTES >> 10} KB")
    biases: dict[str, int] = {}
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if not (line := line.strip().lower()) or line[0] in "%#":
            continue
        if not (match := _LINE.fullmatch(line)):
            raise FormatError(
                f"{path} line {number} is not like `20 % bias_diff_on`, or is not UTF-8; fix it"
            )
        value = int(match[1], 16 if "x" in match[1] else 10)
        if biases.setdefault(match[2], value) != value:
            raise FormatError(f"{path} gives {match[2]} two values; keep one")
    if not biases:
        raise FormatError(f"{path} holds no biases; write lines like `20 % bias_diff_on`")
    return biases
