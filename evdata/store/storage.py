"""The few file operations that a dataset needs, on local disk or behind an fsspec URL."""

import os
import secrets
import shutil
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from evdata.core.errors import NotReadyError, one_line

_READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0)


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
        """Delete a folder with all that it holds."""


def storage_at(location: str) -> Storage:
    location = location.removeprefix("file://")
    return RemoteStorage(location) if "://" in location else LocalStorage(location)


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

    def create(self, key: str, data: bytes) -> bool:
        draft = f"{key.rpartition('/')[0]}/.{secrets.token_hex(8)}"
        self._write(draft, data)
        try:
            try:
                os.link(self._root / draft, self._root / key)
            except PermissionError:  # exFAT, the usual format of portable drives, has no links
                self._write(key, data)
        except FileExistsError:
            return False
        finally:
            (self._root / draft).unlink()
        return True

    def begin(self, key: str) -> BinaryIO:
        path = self._root / key
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.open("xb")

    def finish(self, file: BinaryIO) -> None:
        with file:
            file.flush()
            os.fsync(file.fileno())

    def remove(self, key: str) -> None:
        path = self._root / key
        shutil.rmtree(path, ignore_errors=True)
        emptied = path.parents[: key.count("/") + (not self._was_there)]
        with suppress(OSError):
            for folder in emptied:
                folder.rmdir()

    def _write(self, key: str, data: bytes) -> None:
        file = self.begin(key)
        file.write(data)
        self.finish(file)


class RemoteStorage(Storage):
    def __init__(self, location: str) -> None:
        import fsspec

        self.location = location
        try:
            self._files, root = fsspec.url_to_fs(location)
        except (ImportError, ValueError) as error:
            raise NotReadyError(f"cannot open {location}: {one_line(error)}") from None
        self._root = root.rstrip("/")

    def read(self, key: str, start: int = 0, stop: int | None = None) -> bytes:
        return self._files.cat_file(f"{self._root}/{key}", start=start or None, end=stop)

    def exists(self, key: str) -> bool:
        self._files.invalidate_cache()
        return self._files.exists(f"{self._root}/{key}")

    def names(self, key: str) -> list[str]:
        if not self.exists(key):
            return []
        paths = self._files.ls(f"{self._root}/{key}", detail=False)
        return sorted(path.rstrip("/").rpartition("/")[2] for path in paths)

    def create(self, key: str, data: bytes) -> bool:
        try:
            self._files.pipe_file(f"{self._root}/{key}", data, mode="create")
        except FileExistsError:
            return False
        return True

    def begin(self, key: str) -> BinaryIO:
        return self._files.open(f"{self._root}/{key}", "wb")

    def finish(self, file: BinaryIO) -> None:
        file.close()

    def remove(self, key: str) -> None:
        with suppress(FileNotFoundError):
            self._files.rm(f"{self._root}/{key}", recursive=True)
