"""Versions and tags. Every file here is written once, so writers need no lock."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from evdata.core.errors import ConflictError, CorruptError, FormatError, NotFoundError, not_found
from evdata.core.model import Model, check_name, digest
from evdata.store.records import FORMAT_VERSION, Digest, RecordingRecord, Root
from evdata.store.storage import Storage

_Record = TypeVar("_Record", bound=Model)

FOLDERS = ("expired", "recordings", "records", "tags", "versions")
TAKES_FOLDER = ".takes"
"""Holds a folder for each open take, out of reach of `gc`."""
_BUCKET = TypeAdapter(dict[str, Digest])


class History:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self._records: dict[str, Any] = {}
        self._written: set[str] = set()

    def latest(self, known: int = 0) -> int:
        """Versions count up from 1 with no holes, so a few probes find the last at any size."""
        step = 1
        while self.storage.exists(_version_key(known + step)):
            known, step = known + step, step * 2
        while step := step // 2:
            known += step * self.storage.exists(_version_key(known + step))
        return known

    def find(self, pin: str) -> int:
        """The version that a tag or a number stands for, if its data is still there."""
        version, latest = int(pin) if pin.isdecimal() else self.tagged(pin), self.latest()
        if not 1 <= version <= latest:
            raise NotFoundError(
                f"no version {version} in {self.storage.location}; they run from 1 to {latest}"
            )
        if pin.isdecimal() and version <= self.expired() and version not in self.tags().values():
            raise self._expired_error(version)
        return version

    def expired(self) -> int:
        """Up to this version, only tagged ones keep their data."""
        return max((int(n) for n in self.storage.names("expired") if n.isdecimal()), default=0)

    def expire(self, version: int) -> None:
        self.storage.create(f"expired/{version:08}", b"")

    def root(self, version: int) -> Root:
        if version == 0:
            return Root()
        return self._parse(_version_key(version), self._root_from)

    def advance(self, root: Root, message: str) -> Root | None:
        """Store `root` as the version after its own, unless another writer got there first."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        root = root.model_copy(
            update={"version": root.version + 1, "time": now, "message": message}
        )
        made = self.storage.create(_version_key(root.version), root.model_dump_json().encode())
        # A request that was sent again after a lost answer is turned down by its own first try.
        return root if made or self.root(root.version) == root else None

    def put(self, record: Model | dict[str, str]) -> str:
        value = record.model_dump(mode="json") if isinstance(record, Model) else record
        data = json.dumps(value, separators=(",", ":")).encode()
        if (address := digest(data)) not in self._written:
            self.storage.create(_record_key(address), data)
            self._written.add(address)
        return address

    def get(self, address: str, model: type[_Record]) -> _Record:
        return self._record(address, model.model_validate_json)

    def bucket(self, address: str | None) -> dict[str, str]:
        return self._record(address, _bucket_from) if address else {}

    def recording(self, address: str) -> RecordingRecord:
        return self._record(address, _recording_from)

    def addresses(self, root: Root) -> dict[str, str]:
        """The address of each recording's record."""
        buckets = map(self.bucket, root.buckets.values())
        return dict(sorted(pair for bucket in buckets for pair in bucket.items()))

    def tags(self) -> dict[str, int]:
        files = (name for name in self.storage.names("tags") if not name.startswith("."))
        return {name: self.tagged(name) for name in (file.removesuffix(".json") for file in files)}

    def tagged(self, tag: str) -> int:
        key = f"tags/{check_name('tag', tag)}.json"
        if not self.storage.exists(key):
            raise not_found("tag", tag, self.tags(), self.storage.location)
        return self._parse(key, lambda data: int(json.loads(data)["version"]))

    def tag(self, name: str, version: int) -> bool:
        """Return whether the tag is new."""
        if check_name("tag", name).isdigit():
            raise FormatError(f"the tag {name!r} would read as a version number; use v{name}")
        key, was_tagged = f"tags/{name}.json", version in self.tags().values()
        if self.storage.create(key, json.dumps({"version": version}).encode()):
            # gc marks versions first and reads tags second, so one of the two sees the other.
            if version <= self.expired() and not was_tagged:
                self.storage.remove(key)
                raise self._expired_error(version)
            return True
        if (other := self.tagged(name)) != version:
            raise ConflictError(
                f"the tag {name!r} already names version {other}, and tags never move; "
                "choose another name"
            )
        return False

    def _expired_error(self, version: int) -> NotFoundError:
        return NotFoundError(
            f"version {version} of {self.storage.location} was expired by `evdata gc`; use a "
            f"tagged one, or one after {self.expired()}"
        )

    def _record(self, address: str, parse: Callable[[bytes], Any]) -> Any:
        def checked(data: bytes) -> Any:
            if digest(data) != address:
                raise ValueError
            return parse(data)

        if address not in self._records:
            self._records[address] = self._parse(_record_key(address), checked)
        return self._records[address]

    def _root_from(self, data: bytes) -> Root:
        if (stored := json.loads(data)["format"]) > FORMAT_VERSION:
            raise ConflictError(
                f"{self.storage.location} has format {stored}, and this evdata reads up to "
                f"{FORMAT_VERSION}; upgrade evdata"
            )
        return Root.model_validate_json(data)

    def _parse(self, key: str, parse: Callable[[bytes], Any]) -> Any:
        try:
            return parse(self.storage.read(key))
        except (FileNotFoundError, ValidationError, ValueError, KeyError, TypeError) as error:
            problem = "is missing" if isinstance(error, FileNotFoundError) else "is damaged"
            raise CorruptError(
                f"{self.storage.location}/{key} {problem}; restore it from a copy"
            ) from None


def bucket_of(recording: str) -> str:
    # Names that differ only in case share a bucket, so that their clash is cheap to find.
    return f"{int(digest(recording.casefold().encode()), 16) % 64:02}"


def _bucket_from(data: bytes) -> dict[str, str]:
    # Names become paths in exports and copies, and the dataset may be a stranger's.
    return {check_name("recording", n): a for n, a in _BUCKET.validate_json(data).items()}


def _recording_from(data: bytes) -> RecordingRecord:
    record = RecordingRecord.model_validate_json(data)
    for name in (*record.streams, *record.labels, *record.edits, *record.tracks):
        check_name("stream", name)
    return record


def _version_key(version: int) -> str:
    return f"versions/{version:08}.json"


def _record_key(address: str) -> str:
    return f"records/{address}.json"
