"""Recognises sensor files and folders by their content."""

import re
from collections.abc import Iterator
from importlib.metadata import entry_points
from pathlib import Path

from evdata.core.errors import FormatError
from evdata.core.lazy import load
from evdata.formats import bags, sequences
from evdata.formats.files import existing, fingerprint
from evdata.formats.format import Format

ENTRY_POINTS = "evdata.formats"
_HEAD_BYTES = 1 << 16
_TEXT = rb"[^\x00-\x08\x0e-\x1f]*\Z"

FORMATS = (
    Format(
        "Prophesee HDF5",
        rb"\x89HDF\r\n\x1a\n",
        "evdata.formats.prophesee.hdf5:open_prophesee_hdf5",
        "evdata.formats.prophesee.hdf5:is_prophesee_hdf5",
    ),
    *sequences.FORMATS,
    *bags.FORMATS,
    Format("AEDAT4", rb"#!AER-DAT4\.0\r\n", "evdata.formats.inivation.aedat4:open_aedat4"),
    Format("AEDAT3.1", rb"#!AER-DAT3\.", "evdata.formats.inivation.aedat3:open_aedat3"),
    Format("AEDAT2", rb"#!AER-DAT[12]\.0", "evdata.formats.inivation.aedat2:open_aedat2"),
    Format("Event Stream", rb"Event Stream[\x00-\x08]", "evdata.formats.es:open_es"),
    Format(
        "NumPy",
        rb"\x93NUMPY|(?s:PK\x03\x04.{26}[^\x00]{1,200}\.npy)",
        "evdata.formats.tables.numpy_events:open_numpy",
    ),
    Format(
        "DAT",
        rb"(?i)(?=(%[^\n]*\n)*?% (data file|version|height))(%[^\n]*\n)++[\x00\x0c\x0e]\x08",
        "evdata.formats.prophesee.dat:open_dat",
    ),
    Format(
        "Prophesee RAW",
        rb"(?i)(%[^\n]*\n)*?% (evt |format |plugin_name |system_id )",
        "evdata.formats.prophesee.raw:open_raw",
    ),
    Format(
        "video",
        rb"(?s).{4}(ftyp|moov|mdat|wide)|\x1a\x45\xdf\xa3|RIFF.{4}AVI |(\x47.{187}){8}",
        "evdata.formats.video:open_video",
    ),
)
UNMARKED = (
    Format(
        "position text",
        _TEXT,
        "evdata.formats.positions:open_positions",
        "evdata.formats.positions:is_positions",
    ),
    Format("event text", _TEXT, "evdata.formats.tables.text_events:open_event_table"),
    Format("N-MNIST", rb"", "evdata.formats.nmnist:open_nmnist", "evdata.formats.nmnist:is_nmnist"),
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


def fingerprints(path: Path) -> list[tuple[Path, str]]:
    """Of all that is read for a path: the file itself, then its companions."""
    finder = recognise(path).companions
    companions = load(finder)(path) if finder else ()
    return [(file, fingerprint(file)) for file in (path, *companions)]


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
