"""Recognises sensor files by their content."""

import difflib
import hashlib
import re
from pathlib import Path
from typing import NamedTuple

from evdata.core.errors import FormatError, NotFoundError

_HEAD_BYTES = 1 << 16
_SAMPLES, _SAMPLE_BYTES = 64, 1 << 18


class Format(NamedTuple):
    name: str
    signature: bytes
    """A regular expression for the file's first bytes."""
    reader: str
    """`"module:function"`, from a path and `Hints` to a `Source`."""


FORMATS = (
    Format("AEDAT4", rb"#!AER-DAT4\.0\r\n", "evdata.formats.aedat4:open_aedat4"),
    Format(
        "Prophesee RAW",
        rb"(?i)(%[^\n]*\n)*?% (evt |format |plugin_name |system_id )",
        "evdata.formats.prophesee_raw:open_raw",
    ),
    Format(
        "video",
        rb"(?s).{4}(ftyp|moov|mdat|wide)|\x1a\x45\xdf\xa3|RIFF.{4}AVI |(\x47.{187}){8}",
        "evdata.formats.video:open_video",
    ),
    Format(
        "RPG text",
        rb"[^\x00-\x08\x0e-\x1f]*\Z",
        "evdata.formats.rpg:open_rpg",
    ),
)
_FOLDER = FORMATS[-1]


def recognise(path: Path) -> Format:
    if existing(path).is_dir():
        return _FOLDER
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if not head:
        raise FormatError(f"{path} is empty; check that it was copied whole")
    for candidate in FORMATS:
        if re.match(candidate.signature, head):
            return candidate
    names = ", ".join(candidate.name for candidate in FORMATS)
    raise FormatError(f"{path} is in an unknown format; evdata reads {names}")


def existing(path: Path) -> Path:
    if not path.exists():
        beside = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
        close = difflib.get_close_matches(path.name, beside, n=1)
        hint = f"did you mean {close[0]!r}?" if close else "check the path"
        raise NotFoundError(f"no file or folder {str(path)!r}; {hint}")
    return path


def fingerprint(path: Path) -> str:
    """Identifies a file or folder by content.

    Files over 16 MB are sampled at even steps, so that telling a stored recording from a new one
    does not cost a read of all of it.
    """
    state = hashlib.sha256()
    if existing(path).is_dir():
        for entry in sorted(path.iterdir()):
            if not entry.name.startswith("."):
                state.update(f"{entry.name}\0{fingerprint(entry)}".encode())
        return state.hexdigest()[:32]
    size = path.stat().st_size
    state.update(str(size).encode())
    with path.open("rb") as file:
        last = max(size - _SAMPLE_BYTES, 0)
        for offset in [*range(0, last, max(_SAMPLE_BYTES, size // _SAMPLES)), last]:
            file.seek(offset)
            state.update(file.read(_SAMPLE_BYTES))
    return state.hexdigest()[:32]
