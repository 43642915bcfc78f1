"""A dataset behind an fsspec URL, such as S3."""

import errno
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, BinaryIO

import fsspec

from evdata.core.errors import NotReadyError, one_line
from evdata.core.lazy import load
from evdata.store.backends.cache import Cache
from evdata.store.storage import FileInfo, Storage, draft_of

_PART_BYTES = 1 << 24
_CREATE_TRIES = 8


class RemoteStorage(Storage):
    """Holds no connection itself, so it is safe to fork and to pickle."""

    def __init__(self, location: str) -> None:
        self.location, self._cache = location, Cache(location)
        try:
            self._root = _connect(location, os.getpid())[1].rstrip("/")
        except (ImportError, ValueError) as error:
            raise NotReadyError(f"cannot open {location}: {one_line(error)}") from None

    def read(self, key: str, start: int = 0, stop: int | None = None) -> bytes:
        if self.location.startswith("memory://"):
            return self._fetch(key, start, stop)
        return self._cache.read(self._fetch, key, start, stop)

    def _fetch(self, key: str, start: int, stop: int | None) -> bytes:
        with self._files() as files:
            try:
                return files.cat_file(f"{self._root}/{key}", start=start or None, end=stop)
            except OSError as error:
                if _s3_code(error) == "InvalidRange":
                    return b""
                raise

    def exists(self, key: str) -> bool:
        with self._files() as files:
            return files.exists(f"{self._root}/{key}")

    def names(self, key: str) -> list[str]:
        with self._files() as files, suppress(FileNotFoundError):
            paths = files.ls(f"{self._root}/{key}", detail=False)
            return sorted(path.rstrip("/").rpartition("/")[2] for path in paths)
        return []

    def files(self, key: str) -> dict[str, FileInfo]:
        with self._files() as files:
            found = files.find(f"{self._root}/{key}", detail=True)
        return {
            path[len(self._root) + 1 :]: FileInfo(about["size"], _written(about))
            for path, about in found.items()
            if about["type"] == "file" and not path.endswith("/")
        }

    def create(self, key: str, data: bytes) -> bool:
        with self._files() as files:
            for attempt in range(1, _CREATE_TRIES + 1):
                try:
                    files.pipe_file(f"{self._root}/{key}", data, mode="create")
                    break
                except OSError as error:
                    if (
                        isinstance(error, FileExistsError)
                        or _s3_code(error) == "PreconditionFailed"
                    ):
                        return False
                    # S3's answer while another writer's request for the key is under way.
                    if _s3_code(error) != "ConditionalRequestConflict" or attempt == _CREATE_TRIES:
                        raise
                    time.sleep(0.05 * attempt)
        return True

    def store(self, key: str, blocks: Iterable[bytes]) -> int:
        # An upload to S3 appears only when it is complete. Elsewhere, a draft is renamed.
        draft = key if self.location.startswith("s3://") else draft_of(key)
        with self._files() as files:
            file = files.open(f"{self._root}/{draft}", "wb", _PART_BYTES, autocommit=False)
            try:
                with file:
                    size = sum(map(file.write, blocks))
            except BaseException:
                file.discard()
                if draft != key:
                    self.remove(draft)
                raise
            file.commit()
            if draft != key:
                files.mv(f"{self._root}/{draft}", f"{self._root}/{key}")
        return size

    def begin(self, key: str) -> BinaryIO:
        with self._files() as files:
            return files.open(f"{self._root}/{key}", "wb", _PART_BYTES)

    def finish(self, file: BinaryIO) -> None:
        with self._files():
            file.close()

    def remove(self, key: str) -> None:
        with self._files() as files, suppress(FileNotFoundError):
            files.rm(f"{self._root}/{key}", recursive=True)

    @contextmanager
    def _files(self) -> Iterator[Any]:
        try:
            yield _connect(self.location, os.getpid())[0]
        except PermissionError as error:
            reason = f"{one_line(error)}; check your credentials"
            raise PermissionError(errno.EACCES, reason, self.location) from None
        except Exception as error:
            if type(error).__module__.partition(".")[0] not in ("botocore", "aiobotocore"):
                raise
            raise ConnectionError(f"cannot reach {self.location}: {one_line(error)}") from None


@cache
def _connect(location: str, pid: int) -> tuple[Any, str]:
    """By process, because a connection does not survive a fork."""
    options = {"use_listings_cache": False, "skip_instance_cache": True}
    if location.startswith("s3://"):
        # Without credentials, a public bucket can still be read.
        options["anon"] = load("botocore.session:Session")().get_credentials() is None
    return fsspec.url_to_fs(location, **options)


def _s3_code(error: OSError) -> str | None:
    return getattr(error.__cause__, "response", {}).get("Error", {}).get("Code")


def _written(about: dict[str, Any]) -> float:
    """A file of unknown age counts as new, which keeps gc away from it."""
    when = about.get("LastModified") or about.get("mtime") or time.time()
    return when if isinstance(when, float | int) else when.timestamp()
