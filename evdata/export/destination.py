"""Where exports go. Output appears whole or not at all, and replaces nothing."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from evdata.core.errors import ConflictError
from evdata.core.model import digest

LOG = "evdata-exports.jsonl"
"""A line for each export into a folder: what it was made from, and what it made."""


class Destination:
    def __init__(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise ConflictError(f"{folder} is a file; give a folder to export into")
        self.folder = folder

    def already_made(self, identity: str) -> dict[str, Any] | None:
        """The log's entry for the same export, if its files are still as they were."""
        entry = self._log.get(identity)
        with suppress(OSError, KeyError, TypeError):
            if entry and entry["listing"] == self._listing(entry["files"]):
                return entry
        return None

    def require_free(self, names: Iterable[str]) -> None:
        for name in names:
            if os.path.lexists(self.folder / name):
                raise ConflictError(
                    f"{self.folder / name} exists; remove it, or export to another folder"
                )

    def require_empty(self) -> None:
        """Loaders take whatever lies in a training set's folder, so it shares that with nothing."""
        names = (entry.name for entry in self.folder.glob("[!.]*") if entry.name != LOG)
        if other := next(names, None):
            raise ConflictError(f"{self.folder} already holds {other}; export to a new folder")

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A hidden folder on the same disk, which is gone when the block ends."""
        places = self.folder.absolute(), *self.folder.absolute().parents
        nearest = next(place for place in places if place.exists())
        with TemporaryDirectory(prefix=".evdata-export-", dir=nearest) as name:
            yield Path(name)

    def publish(self, draft: Path) -> list[str]:
        names = sorted(entry.name for entry in draft.iterdir())
        self.require_free(names)
        self.folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            (draft / name).rename(self.folder / name)
        return names

    def log(self, identity: str, entry: dict[str, Any]) -> None:
        line = entry | {"identity": identity, "listing": self._listing(entry["files"])}
        with (self.folder / LOG).open("a") as file:
            file.write(json.dumps(line) + "\n")

    @cached_property
    def _log(self) -> dict[str, dict[str, Any]]:
        entries = {}
        path = self.folder / LOG
        for line in path.read_bytes().splitlines() if path.is_file() else ():
            with suppress(ValueError, KeyError, TypeError):
                entry = json.loads(line)
                entries[entry["identity"]] = entry
        return entries

    def _listing(self, names: Iterable[str]) -> str:
        """Of the names and sizes, without the `.cache` files that ultralytics leaves in a set."""
        tops = [self.folder / name for name in names]
        files = (file for top in tops for file in (top.rglob("*") if top.is_dir() else [top]))
        sizes = {
            file.relative_to(self.folder).as_posix(): file.stat().st_size
            for file in files
            if not file.is_dir() and file.suffix != ".cache"
        }
        return digest(sizes)
