"""The few file operations that a dataset needs, and their form on local disk."""

import errno
import os
import secrets
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from evdata.core.lazy import load, require_extra

BULK_BYTES = 1 << 24
"""Reads this long are for checking and copying whole files, and go past any cache."""

_NO_LINKS = errno.EPERM, errno.EACCES, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS
"""What `link` answers on exFAT, the usual format of portable drives, and on some network shares."""
_READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_BACK_ENDS = {"http": "web:WebStorage", "https": "web:WebStorage", "hf": "web:HubStorage"}


class FileInfo(NamedTuple):
    size: int
    time: float
    """When it was last written, in seconds since the epoch."""


class Storage(ABC):
    """Keys are paths below the dataset's root, with forward slashes."""

    location: str

    @abstractmethod
    def read(self, key: str, start: int = 0, stop: int | None = None) -> bytes:
        """Raises `FileNotFoundError`. A negative `start` counts from the end."""

    @abstractmethod
    def exists(self, key: str) -> bool: ...

    @abstractmethod
    def names(self, key: str) -> list[str]:
        """What a folder holds; nothing if there is no such folder."""

    @abstractmethod
    def files(self, key: str) -> dict[str, FileInfo]:
        """Every file below a folder, by key."""

    @abstractmethod
    def store(self, key: str, blocks: Iterable[bytes]) -> int:
        """Make a whole file appear at once, in place of any that is there. Return its size."""

    @abstractmethod
    def create(self, key: str, data: bytes) -> bool:
        """Make a whole file appear at once, unless one is there. Return whether it was made."""

    @abstractmethod
    def begin(self, key: str) -> BinaryIO:
        """Open a new file for writing."""

    @abstractmethod
    def finish(self, file: BinaryIO) -> None:
        """Close a file from `begin`, with its bytes safely stored."""

    @abstractmethod
    def remove(self, key: str) -> None:
        """Delete a file, or a folder with all that it holds."""


def storage_at(location: str) -> Storage:
    location = location.removeprefix("file://")
    scheme, is_url, _ = location.partition("://")
    if not is_url:
        return LocalStorage(location)
    if scheme in ("hf", "s3"):
        require_extra("publish")
    back_end = _BACK_ENDS.get(scheme, "remote:RemoteStorage")
    return load(f"evdata.store.backends.{back_end}")(location)


class LocalStorage(Storage):
    """Holds no file open between calls, so it is safe to fork and to pickle."""

    def __init__(self, location: str) -> None:
        self.location = location
        self._root = Path(location).expanduser().absolute()
        self._was_there = self._root.exists()

    def read(self, key: str, start: int = 0, stop: int | None = None) -> bytes:
        # Building a Path, or even a file object, would cost as much as reading a small window.
        file = os.open(f"{self._root}/{key}", _READ_ONLY)
        try:
            if start < 0 or stop is None:
                size = os.fstat(file).st_size
                start, stop = max(size + start, 0) if start < 0 else start, stop or size
            os.lseek(file, start, os.SEEK_SET)
            return os.read(file, max(stop - start, 0))
        finally:
            os.close(file)

    def exists(self, key: str) -> bool:
        return (self._root / key).exists()

    def names(self, key: str) -> list[str]:
        folder = self._root / key
        return sorted(entry.name for entry in folder.iterdir()) if folder.is_dir() else []

    def files(self, key: str) -> dict[str, FileInfo]:
        found = {}
        for folder, _, names in os.walk(self._root / key):
            for path in (Path(folder, name) for name in names):
                with suppress(FileNotFoundError):
                    about = path.stat()
                    # A copied file may keep its old mtime, but not its ctime.
                    info = FileInfo(about.st_size, max(about.st_mtime, about.st_ctime))
                    found[path.relative_to(self._root).as_posix()] = info
        return found

    def store(self, key: str, blocks: Iterable[bytes]) -> int:
        draft = draft_of(key)
        try:
            with self.begin(draft) as file:
                size = sum(map(file.write, blocks))
                self.finish(file)
            (self._root / draft).replace(self._root / key)
        finally:
            (self._root / draft).unlink(missing_ok=True)
        return size

    def create(self, key: str, data: bytes) -> bool:
        draft = draft_of(key)
        self._write(draft, data)
        try:
            try:
                os.link(self._root / draft, self._root / key)
            except OSError as error:
                if error.errno not in _NO_LINKS:
                    raise
                self._write(key, data)
        except FileExistsError:
            return False
        finally:
            (self._root / draft).unlink()
        return True

    def begin(self, key: str) -> BinaryIO:
        path = self._root / key
        # Another process may remove the new folder as empty, before the file is in it.
        with suppress(FileNotFoundError):
            path.parent.mkdir(parents=True, exist_ok=True)
            return path.open("xb")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.open("xb")

    def finish(self, file: BinaryIO) -> None:
        with file:
            file.flush()
            os.fsync(file.fileno())

    def remove(self, key: str) -> None:
        path = self._root / key
        if path.is_file():
            path.unlink(missing_ok=True)
            return
        shutil.rmtree(path, ignore_errors=True)
        emptied = path.parents[: key.count("/") + (not self._was_there)]
        with suppress(OSError):
            for folder in emptied:
                folder.rmdir()

    def _write(self, key: str, data: bytes) -> None:
        file = self.begin(key)
        file.write(data)
        self.finish(file)


def draft_of(key: str) -> str:
    folder, slash, _ = key.rpartition("/")
    return f"{folder}{slash}.{secrets.token_hex(8)}"
