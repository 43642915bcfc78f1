"""Keeps what was read of remote parts and records on local disk. They never change."""

import os
import re
import secrets
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from evdata.core.errors import FormatError
from evdata.core.model import digest
from evdata.store.storage import BULK_BYTES

_BLOCK_BYTES = 1 << 20
_DEFAULT_GB = 20.0
_SWEEPS_PER_FILL = 20
_SEALED = re.compile(r"records/.+|recordings/.+/(zarr\.json|c(\.0)+)")

_Fetch = Callable[[str, int, int | None], bytes]


class Cache:
    """A file for each block, so that any number of processes can share it."""

    def __init__(self, location: str) -> None:
        home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
        root = Path(os.environ.get("EVDATA_CACHE") or f"{home}/evdata").expanduser().absolute()
        try:
            self._limit = float(os.environ.get("EVDATA_CACHE_GB") or _DEFAULT_GB) * 1e9
        except ValueError:
            raise FormatError("EVDATA_CACHE_GB must be a number of gigabytes, such as 50") from None
        self._folder, self._location = root / "blocks", location.rstrip("/")
        self._until_sweep = 0.0

    def read(self, fetch: _Fetch, key: str, start: int, stop: int | None) -> bytes:
        is_bulk = stop is not None and stop - start >= BULK_BYTES
        if is_bulk or not self._limit or not _SEALED.fullmatch(key):
            return fetch(key, start, stop)
        if stop is None:
            return self._span(fetch, key, start, stop)
        first = start - start % _BLOCK_BYTES
        blocks = (
            self._span(fetch, key, at, at + _BLOCK_BYTES) for at in range(first, stop, _BLOCK_BYTES)
        )
        return b"".join(blocks)[start - first : stop - first]

    def _span(self, fetch: _Fetch, key: str, start: int, stop: int | None) -> bytes:
        path = self._folder / f"{digest([self._location, key, start, stop])}.block"
        with suppress(OSError):
            stored = path.read_bytes()
            if stored[:4] == _checksum(data := stored[4:]):
                os.utime(path)
                return data
        data = fetch(key, start, stop)
        with suppress(OSError):  # a full or read-only disk only costs speed
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            draft = self._folder / f"{secrets.token_hex(8)}.block"
            draft.write_bytes(_checksum(data) + data)
            draft.replace(path)
            self._until_sweep -= len(data)
            if self._until_sweep < 0:
                self._sweep()
        return data

    def _sweep(self) -> None:
        """Delete the blocks that were read longest ago, down to the limit."""
        self._until_sweep, found = self._limit / _SWEEPS_PER_FILL, []
        for path in self._folder.glob("*.block"):
            with suppress(FileNotFoundError):
                about = path.stat()
                found.append((about.st_mtime, about.st_size, path))
        room = self._limit - self._until_sweep
        for _, size, path in sorted(found, reverse=True):
            if (room := room - size) < 0:
                path.unlink(missing_ok=True)


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)
