"""Recognises sensor files and folders by their content."""

import re
from collections.abc import Iterator
from importlib.metadata import entry_points
from pathlib import Path

from evdata.core.errors import FormatError
from evdata.core.lazy import load
from evdata.core.model import digest
from evdata.formats import bags, sequences
from evdata.formats.files import existing, fingerprint
from evdata.formats.format import Format

ENTRY_POINTS = "evdata.formats"
_HEAD_BYTES = 1 << 16

FORMATS = (
    *sequences.FORMATS,
    *bags.FORMATS,
    Format("AEDAT4", rb"#!AER-DAT4\.0\r\n", "evdata.formats.aedat4:open_aedat4"),
    Format(
        "DAT",
        rb"(?i)(?=(%[^\n]*\n)*?% (data file|version|height))(%[^\n]*\n)++[\x00\x0c\x0e]\x08",
        "evdata.formats.dat:open_dat",
    ),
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
)
UNMARKED = (
    Format(
        "event text", rb"[^\x00-\x08\x0e-\x1f]*\Z", "evdata.formats.event_table:open_event_table"
    ),
)
"""Formats with no mark of their own, which are tried after other packages' too."""


def recognise(path: Path) -> Format:
    head = None if existing(path).is_dir() else _head(path)
    for candidate in _candidates():
        if _fits(candidate.signature, head) and (
            not candidate.probe or load(candidate.probe)(path)
        ):
            return candidate
    if head is None:
        raise FormatError(
            f"{path} is a folder in no known layout; to ingest the files in it, give a pattern "
            f"such as '{path}/{{name}}.raw'"
        )
    names = ", ".join(dict.fromkeys(each.name for each in _candidates() if each.signature))
    raise FormatError(f"{path} is in an unknown format; evdata reads {names}")


def identify(path: Path) -> str:
    """A fingerprint of all that is read for a path."""
    finder = recognise(path).companions
    others = [fingerprint(other) for other in load(finder)(path)] if finder else []
    return digest([fingerprint(path), *others]) if others else fingerprint(path)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        if head := file.read(_HEAD_BYTES):
            return head
    raise FormatError(f"{path} is empty; check that it was copied whole")


def _fits(signature: bytes | None, head: bytes | None) -> bool:
    if signature is None or head is None:
        return signature is head
    return re.match(signature, head) is not None


def _candidates() -> Iterator[Format]:
    yield from FORMATS
    yield from (entry.load() for entry in entry_points(group=ENTRY_POINTS))
    yield from UNMARKED
