"""Turns a take's journal into a version: at the take's end, or on opening it after a crash."""

import shutil
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
import zstandard

from evdata.core.errors import FormatError, NotReadyError, one_line
from evdata.core.events import Events
from evdata.core.samples import ROW_TYPES
from evdata.store.change import Change
from evdata.store.dataset import Dataset
from evdata.store.events.codec import address_layout
from evdata.store.history import TAKES_FOLDER
from evdata.store.parts import PartWriter
from evdata.store.records import Part, Stream
from evdata.store.storage import LocalStorage
from evdata.store.takes import journal as log
from evdata.store.takes.records import BadInterval, joined
from evdata.store.writing import write_parts

LOOSE_EVENT = np.dtype([("t", "<i8"), ("x", "<u2"), ("y", "<u2"), ("p", "u1")])


def local_root(dataset: Dataset) -> Path:
    if not isinstance(dataset.history.storage, LocalStorage):
        raise FormatError(
            f"{dataset.location} is not a local folder; record to one, then use `evdata copy`"
        )
    return Path(dataset.location).expanduser().absolute()


def seal_abandoned(dataset: Dataset) -> None:
    """Seal the takes whose recorder is gone. If there were any, the dataset moves on with them."""
    history, storage = dataset.history, dataset.history.storage
    if dataset.pin is not None or not isinstance(storage, LocalStorage):
        return
    if not (names := storage.names(TAKES_FOLDER)):
        return
    with log.one_at_a_time(root := local_root(dataset)):
        head = Dataset(history, history.root(history.latest(dataset.version)))
        for folder in filter(Path.is_dir, sorted((root / TAKES_FOLDER).glob("*"))):
            try:
                with closing(log.Journal(folder / log.JOURNAL)) as journal:
                    seal(head, journal, "the recorder did not finish")
            except BlockingIOError:
                continue  # it is still being recorded
            except OSError as error:
                raise NotReadyError(
                    f"the take {folder.name} is intact, but sealing it needs write access "
                    f"({one_line(error)}); copy {root} to a writable disk with room"
                ) from None
        if storage.names(TAKES_FOLDER) != names:
            dataset.root = head.root


def seal(dataset: Dataset, journal: log.Journal, reason: str) -> None:
    """Safe to repeat, should it be interrupted itself."""
    folder = journal.path.parent
    record = dataset.record(folder.name)
    (folder / log.RESERVE).unlink(missing_ok=True)
    if record.streams and not record.take:
        return  # a revert freed the name for other data, so the take waits for it
    if not record.take or record.take.state == "open":
        entries = _entries(dataset, journal, reason)
        if record.take or len(entries) > 1:
            state = "interrupted" if reason else "complete"
            dataset.commit(Change({folder.name: entries}), f"record: {folder.name}, {state}")
    shutil.rmtree(folder)


def _entries(dataset: Dataset, journal: log.Journal, reason: str) -> dict[str, object]:
    found: dict[str, _Logged] = {}
    take, bad, host_times = None, [], defaultdict(list)
    for entry in journal.entries():
        if isinstance(entry, log.Header):
            take, found = entry.take, {name: _Logged(s) for name, s in entry.streams.items()}
        elif isinstance(entry, BadInterval):
            bad.append(entry)
        elif isinstance(entry, log.HostTime):
            host_times[entry.device].append((entry.own_us, entry.host_us))
        else:
            found[entry.stream].add(entry)
    ending = {
        "state": "interrupted" if reason else "complete",
        "reason": reason,
        "bad_intervals": joined(bad),
        "host_times": {device: tuple(pairs) for device, pairs in host_times.items()},
    }
    entries: dict[str, object] = {"take": take and take.model_copy(update=ending)}
    for name, logged in found.items():
        if parts := logged.sealed(dataset, journal.path.parent, name):
            # Delivery only ever adds delay, so the quickest packet tells the most.
            offsets = (host - own for own, host in host_times[logged.stream.device])
            update = {"parts": parts, "host_offset_us": min(offsets, default=None)}
            entries[f"streams/{name}"] = logged.stream.model_copy(update=update)
    return entries


@dataclass
class _Logged:
    """What the journal says of one stream."""

    stream: Stream
    parts: dict[str, Part | list[log.Segment]] = field(default_factory=dict)
    loose: deque[log.Loose] = field(default_factory=deque)
    in_chunks: int = 0

    def add(self, entry: log.Segment | log.Sealed | log.Loose) -> None:
        if isinstance(entry, log.Loose):
            self.loose.append(entry)
        elif isinstance(entry, log.Sealed):
            self.in_chunks += 0 if entry.part.path in self.parts else entry.part.count
            self.parts[entry.part.path] = entry.part
        elif isinstance(segments := self.parts.setdefault(entry.part, []), list):
            segments.append(entry)
            self.in_chunks += entry.count
        while self.loose and self.loose[0].start + self.loose[0].count <= self.in_chunks:
            self.loose.popleft()

    def sealed(self, dataset: Dataset, folder: Path, name: str) -> tuple[Part, ...]:
        root, parts = local_root(dataset), list[Part]()
        for key, logged in self.parts.items():
            if (folder / key).exists():
                (root / key).parent.mkdir(parents=True, exist_ok=True)
                (folder / key).rename(root / key)
            part = logged if isinstance(logged, Part) else _sealed(root, self.stream, logged)
            parts += [part] if part else []
        rest = self._loose_after(sum(part.count for part in parts))
        new_part = partial(dataset.new_part, folder.name, name)
        return *parts, *write_parts(self.stream.kind, rest, new_part)

    def _loose_after(self, count: int) -> Iterator[Events | np.ndarray]:
        """The samples that follow the first `count` with no gap."""
        for loose in self.loose:
            if loose.start <= count:
                yield self._samples(loose)[count - loose.start :]
                count = loose.start + loose.count

    def _samples(self, loose: log.Loose) -> Events | np.ndarray:
        dtype = ROW_TYPES.get(self.stream.kind, LOOSE_EVENT)
        rows = np.frombuffer(zstandard.decompress(loose.rows), dtype)
        return Events.from_tonic(rows, self.stream.size) if self.stream.size else rows


class _InPlace(LocalStorage):
    """Writes over files, and cuts them off where the writing stopped."""

    def begin(self, key: str) -> BinaryIO:
        path = Path(self.location, key)
        return path.open("r+b") if path.exists() else super().begin(key)

    def finish(self, file: BinaryIO) -> None:
        file.truncate()
        super().finish(file)


def _sealed(root: Path, stream: Stream, segments: list[log.Segment]) -> Part | None:
    """Up to the first segment that fails its checksums, as the last ones may after a power cut."""
    storage, kept = _InPlace(str(root)), []
    part = PartWriter(storage, *segments[0].part.rsplit("/", 1))
    arrays = {
        name: part.array(name, chunks.dtype, chunks.shape, chunks.planar)
        for name, chunks in segments[0].arrays.items()
    }
    for segment in segments:
        read = {name: array.peek(segment.arrays[name].lengths) for name, array in arrays.items()}
        if not all(read.values()):
            break
        for name, array in arrays.items():
            array.adopt(read[name], segment.count)
        kept.append(segment)
    if not kept:
        part.discard()
        return None
    t, count = [t for segment in kept for t in segment.t], sum(each.count for each in kept)
    if stream.kind == "events" and stream.size:
        part.write("chunk_t", np.array(t, np.int64))
        x_bits = address_layout(stream.size)[0]
        return part.seal(count, t[0], kept[-1].t_last, kind="events", x_bits=x_bits)
    part.write("t", np.array(t, np.int64))
    return part.seal(count, t[0], t[-1], kind="frames")
