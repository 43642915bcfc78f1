"""Finds users' files, and tells whether two hold the same."""

import difflib
import hashlib
from pathlib import Path

from evdata.core.errors import NotFoundError

_SAMPLES, _SAMPLE_BYTES = 64, 1 << 18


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
