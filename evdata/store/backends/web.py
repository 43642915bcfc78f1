"""A release behind an HTTP address, which can only be read."""

import json
import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import BinaryIO
from urllib.parse import quote, urlsplit

import httpx

from evdata.core.errors import ConflictError, EvdataError, FormatError, one_line
from evdata.store.backends.cache import Cache
from evdata.store.storage import FileInfo, Storage

RELEASE = "release.json"
"""Lists a release's tags, since HTTP cannot list a folder."""

_PAUSES_S = 0.5, 2, 8
_BUSY = 429, 500, 502, 503, 504
_DROPPED = httpx.ReadError, httpx.ReadTimeout, httpx.RemoteProtocolError
_MAX_WAIT_S = 300
_MAX_DOCUMENT_BYTES = 1 << 28


class WebStorage(Storage):
    def __init__(self, location: str) -> None:
        address = urlsplit(location)
        if "@" in address.netloc or address.query or address.fragment:
            raise FormatError("write the release's address as https://HOST/PATH, with no password")
        self.location, self._url = location, location.rstrip("/")
        self._cache = Cache(location)

    def read(self, key: str, start: int = 0, stop: int | None = None) -> bytes:
        return self._cache.read(self._fetch, key, start, stop)

    def _fetch(self, key: str, start: int, stop: int | None) -> bytes:
        if stop is not None and stop <= start:
            return b""
        span = str(start) if start < 0 else f"{start}-{'' if stop is None else stop - 1}"
        url = f"{self._url}/{quote(key)}"
        headers = self._headers() | ({} if span == "0-" else {"Range": f"bytes={span}"})
        for pause in (*_PAUSES_S, None):
            try:
                with _client(os.getpid()).stream("GET", url, headers=headers) as response:
                    if response.status_code not in _BUSY or pause is None:
                        return self._body(response, key, start, stop)
                    pause = _asked_pause(response, pause)
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                if pause is None or not isinstance(error, _DROPPED):
                    raise ConnectionError(
                        f"cannot reach {self.location}: {one_line(error)}"
                    ) from None
            time.sleep(pause)
        raise AssertionError

    def exists(self, key: str) -> bool:
        try:
            self._fetch(key, 0, 1)
        except FileNotFoundError:
            return False
        return True

    def names(self, key: str) -> list[str]:
        if key == "tags":
            with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
                files = (f"{tag}.json" for tag in json.loads(self.read(RELEASE))["tags"])
                return [file for file in files if self.exists(f"tags/{file}")]
        return []

    def files(self, key: str) -> dict[str, FileInfo]:
        raise self._read_only()

    def create(self, key: str, data: bytes) -> bool:
        raise self._read_only()

    def store(self, key: str, blocks: Iterable[bytes]) -> int:
        raise self._read_only()

    def begin(self, key: str) -> BinaryIO:
        raise self._read_only()

    def finish(self, file: BinaryIO) -> None:
        raise self._read_only()

    def remove(self, key: str) -> None:
        """Nothing was written."""

    def _headers(self) -> dict[str, str]:
        return {}

    def _refusal(self, status: int, key: str) -> Exception:
        # A public bucket that may not be listed answers 403 for a file that is not there.
        if status in (403, 404):
            return FileNotFoundError(key)
        return ConnectionError(f"{self.location}/{key} answered HTTP {status}; check the address")

    def _body(self, response: httpx.Response, key: str, start: int, stop: int | None) -> bytes:
        if response.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
            return b""
        if not response.is_success:
            raise self._refusal(response.status_code, key)
        # A server that knows no ranges sends the whole file.
        is_whole = response.status_code != httpx.codes.PARTIAL_CONTENT
        skip, data = max(start, 0) * is_whole, bytearray()
        for block in response.iter_bytes():
            data += block[skip:]
            skip = max(skip - len(block), 0)
            if start < 0:
                del data[:start]
            elif stop is not None and len(data) > stop - start:
                return bytes(data[: stop - start])
            elif stop is None and len(data) > _MAX_DOCUMENT_BYTES:
                raise FormatError(f"{self.location}/{key} is over 256 MB, which no record is")
        return bytes(data)

    def _read_only(self) -> EvdataError:
        return ConflictError(
            f"{self.location} can only be read; `evdata copy` it to a folder, and work there"
        )


class HubStorage(WebStorage):
    """`hf://datasets/OWNER/NAME`, with the token of `hf auth login` if there is one."""

    def __init__(self, location: str) -> None:
        from huggingface_hub import constants

        super().__init__(location)
        self.repository = location.removeprefix("hf://").removeprefix("datasets/").rstrip("/")
        if self.repository.count("/") != 1:
            raise FormatError(f"write {location} as hf://datasets/OWNER/NAME")
        self._url = f"{constants.ENDPOINT}/datasets/{quote(self.repository)}/resolve/main"

    def _headers(self) -> dict[str, str]:
        from huggingface_hub import get_token

        # httpx drops this header when it is redirected to another host.
        return {"Authorization": f"Bearer {token}"} if (token := get_token()) else {}

    def _refusal(self, status: int, key: str) -> Exception:
        if status in (401, 403):
            return PermissionError(
                f"{self.location} does not exist, or is not open to you; check the name, or run "
                "`hf auth login`"
            )
        return super()._refusal(status, key)


def _asked_pause(response: httpx.Response, default: float) -> float:
    """The Hub names its pause in `RateLimit`, and other servers in `Retry-After`."""
    headers = response.headers
    limit = re.search(r";\s*r=0;\s*t=(\d+)", headers.get("RateLimit", ""))
    asked = limit[1] if limit else headers.get("Retry-After", "")
    return min(int(asked), _MAX_WAIT_S) if asked.isdecimal() else default


@cache
def _client(pid: int) -> httpx.Client:
    """By process, because a connection does not survive a fork."""
    return httpx.Client(follow_redirects=True, timeout=60, headers={"Accept-Encoding": "identity"})
