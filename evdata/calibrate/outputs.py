"""Writes files for people and other tools, without replacing other work."""

import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from evdata.core.errors import ConflictError


def write_files(writers: Mapping[Path, Callable[[Path], object]], overwrite: bool) -> bool:
    """All or none. Returns whether any file changed."""
    with TemporaryDirectory() as folder:
        drafts = {path: Path(folder, path.name) for path in writers}
        for path, write in writers.items():
            write(drafts[path])
        changed = [p for p in drafts if not p.exists() or p.read_bytes() != drafts[p].read_bytes()]
        if (taken := [path for path in changed if path.exists()]) and not overwrite:
            raise ConflictError(
                f"{taken[0]} already holds something else; choose another place, or add --overwrite"
            )
        for path in changed:
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(drafts[path], path)
    return bool(changed)
