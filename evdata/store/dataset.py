"""A dataset at one version."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from evdata.core.errors import ConflictError, NotFoundError, not_found
from evdata.core.lazy import load
from evdata.core.model import check_name
from evdata.core.rig import Rig
from evdata.core.words import counted
from evdata.store.change import Change
from evdata.store.history import FOLDERS, TAKES_FOLDER, History, bucket_of
from evdata.store.parts import PartWriter
from evdata.store.recording import Recording
from evdata.store.records import RecordingRecord, Root
from evdata.store.storage import LocalStorage, storage_at

_Records = dict[str, RecordingRecord | None]


class Dataset(Mapping[str, Recording]):
    """Recordings by name. It stays at its version until it commits; others' commits never show."""

    def __init__(self, history: History, root: Root, pin: str | None = None) -> None:
        self.history, self.root, self.pin = history, root, pin
        self._drafts: list[PartWriter] = []

    @property
    def location(self) -> str:
        return self.history.storage.location

    @property
    def version(self) -> int:
        return self.root.version

    @property
    def tags(self) -> list[str]:
        """The tags of this version."""
        return [tag for tag, version in self.history.tags().items() if version == self.version]

    def at(self, pin: str) -> "Dataset":
        """The same dataset at a tag or a version number."""
        return Dataset(self.history, self.history.root(self.history.find(pin)), pin)

    def __getitem__(self, name: str) -> Recording:
        if name not in self:
            raise not_found("recording", name, self, self.location)
        return Recording(self, name)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._bucket(self.root, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.history.addresses(self.root))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        held = counted(len(self), "recording")
        return f"<Dataset {self.location} at version {self.version}: {held}>"

    def select(self, pattern: str = "*", where: Mapping[str, str] | None = None) -> list[Recording]:
        """The recordings that match a name or glob, and have all the given metadata."""
        names = [pattern] if pattern in self else [n for n in self if fnmatchcase(n, pattern)]
        if not names:
            raise not_found("recording", pattern, self, self.location)
        chosen = [self[name] for name in names]
        for key, value in (where or {}).items():
            if not (known := {r.meta[key] for r in chosen if key in r.meta}):
                raise not_found("metadata key", key, sorted({k for r in chosen for k in r.meta}))
            if value not in known:
                raise not_found(f"recording whose {key} is", value, sorted(known))
            chosen = [recording for recording in chosen if recording.meta.get(key) == value]
        return chosen

    def rig(self, name: str) -> Rig | None:
        return self.history.get(self.root.rigs[name], Rig) if name in self.root.rigs else None

    def record(self, name: str) -> RecordingRecord:
        """A recording's record, which is blank until the recording is first committed."""
        return self._record(self.root, name)

    def new_part(self, recording: str, stream: str) -> PartWriter:
        self.check_writable()
        folder = f"recordings/{check_name('recording', recording)}/{check_name('stream', stream)}"
        self._drafts.append(PartWriter(self.history.storage, folder))
        return self._drafts[-1]

    @contextmanager
    def drafting(self) -> Iterator[None]:
        """Delete the parts written inside the block, unless a commit took them."""
        try:
            yield
        finally:
            while self._drafts:
                self._drafts.pop().discard()

    def commit(self, change: Change, message: str) -> bool:
        """Apply a change on top of the latest version. Return whether it changed anything.

        Commits by others are no obstacle unless they set one of the same entries differently.
        """
        self.check_writable()
        while True:
            head = self.history.root(self.history.latest(self.version))
            changed = self.applied(change, head)
            if changed == head:
                self.root = head
                return False
            # From here on the parts may be live, so not even an interrupt may delete them.
            drafts, self._drafts = self._drafts, []
            if advanced := self.history.advance(changed, message):
                self.root = advanced
                return True
            self._drafts = drafts

    def applied(self, change: Change, head: Root) -> Root:
        """Store a change's records, and return `head` as it would be with them."""
        records = self._merged_records(change, head)
        rigs, buckets = self._rigs_with(change.rigs, head), self._buckets_with(records, head)
        return head.model_copy(update={"buckets": buckets, "rigs": rigs})

    def check_writable(self) -> None:
        if self.pin is not None:
            raise ConflictError(
                f"{self.location}@{self.pin} is a fixed version; to write, leave out @{self.pin}"
            )

    def _merged_records(self, change: Change, head: Root) -> _Records:
        """The records that a change touches, keeping what others have committed to them since."""
        records = dict(change.records)
        for name, wanted in records.items():
            seen, current = self.record(name), self._record(head, name)
            self._check_no_clash(name, seen, current, wanted or RecordingRecord())
        for name, entries in change.recordings.items():
            if name in self and name not in self._bucket(head, name):
                raise ConflictError(f"another writer removed {name} from {self.location} meanwhile")
            seen, record = self.record(name), self._record(head, name)
            for key, value in entries.items():
                self._check_no_clash(f"{key} of {name}", seen.entry(key), record.entry(key), value)
                record = record.with_entry(key, value)
            records[name] = record
        return records

    def _buckets_with(self, records: _Records, head: Root) -> dict[str, str]:
        changed = {bucket_of(name): dict(self._bucket(head, name)) for name in records}
        for name, record in records.items():
            bucket = changed[bucket_of(name)]
            if twins := [n for n in bucket if n != name and n.casefold() == name.casefold()]:
                raise ConflictError(f"{name!r} and {twins[0]!r} differ only in case; rename one")
            if record is None:
                bucket.pop(name, None)
            else:
                bucket[name] = self.history.put(record)
        stored = {
            key: self.history.put(bucket) if bucket else "" for key, bucket in changed.items()
        }
        return {key: address for key, address in (head.buckets | stored).items() if address}

    def _rigs_with(self, rigs: Mapping[str, Rig], head: Root) -> dict[str, str]:
        addresses = dict(head.rigs)
        for name, rig in rigs.items():
            address = addresses[check_name("rig", name)] = self.history.put(rig)
            self._check_no_clash(
                f"rig {name}", self.root.rigs.get(name), head.rigs.get(name), address
            )
        return addresses

    def _check_no_clash(self, what: str, seen: Any, current: Any, wanted: Any) -> None:
        if current not in (seen, wanted):
            raise ConflictError(
                f"another writer changed {what} in {self.location} meanwhile; run this again"
            )

    def _bucket(self, root: Root, name: str) -> dict[str, str]:
        return self.history.bucket(root.buckets.get(bucket_of(name)))

    def _record(self, root: Root, name: str) -> RecordingRecord:
        address = self._bucket(root, name).get(name)
        return self.history.recording(address) if address else RecordingRecord()


def open(
    location: str | Path, create: bool = False, *, argument: str = "DATASET, the first argument"
) -> Dataset:
    """Open a folder or fsspec URL at its latest version, or at `@tag` or `@version`.

    With `create`, a dataset that does not exist opens empty; its first commit makes it.
    `argument` is what an error calls the location.
    """
    history, pin = _find(str(location))
    latest = history.latest()
    if not latest:
        if not create or pin is not None:
            raise NotFoundError(
                f"no dataset at {history.storage.location}; check the path, or make one with "
                "`evdata ingest`"
            )
        _check_unused(history, argument)
    dataset = Dataset(history, history.root(latest if pin is None else history.find(pin)), pin)
    if isinstance(history.storage, LocalStorage) and history.storage.names(TAKES_FOLDER):
        load("evdata.store.takes.sealing:seal_abandoned")(dataset)
    return dataset


def is_dataset(location: str) -> bool:
    return _find(location)[0].latest() > 0


def _find(location: str) -> tuple[History, str | None]:
    folder, at, pin = location.rpartition("@")
    if not at or "/" in pin or ("://" not in location and History(storage_at(location)).latest()):
        return History(storage_at(location)), None
    return History(storage_at(folder)), pin


def _check_unused(history: History, argument: str) -> None:
    storage = history.storage
    names = storage.names("")
    is_file = not names and Path(storage.location).is_file()
    if is_file or any(name not in FOLDERS and not name.startswith(".") for name in names):
        raise ConflictError(
            f"{storage.location} is not a dataset, and not an empty folder; give a new folder "
            f"as {argument}"
        )
