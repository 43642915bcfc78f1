"""Turns a take's journal into a version: at the take's end, or on opening it after a crash."""

import shutil
from collections import defaultdict, deque
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
import zstandard

from evdata.core.errors import FormatError, NotReadyError, one_line
from evdata.core.events import Events
from evdata.core.samples import ROW_TYPES
from evdata.store import journal as log
from evdata.store.change import Change
from evdata.store.dataset import Dataset
from evdata.store.event_codec import address_layout
from evdata.store.event_writer import EventWriter
from evdata.store.parts import PartWriter
from evdata.store.records import Part, Stream
from evdata.store.storage import LocalStorage
from evdata.store.take_records import BadInterval, joined
from evdata.store.writing import writer_for

LOOSE_EVENT = np.dtype([("t", "<i8"), ("x", "<u2"), ("y", "<u2"), ("p", "u1")])


def local_root(dataset: Dataset) -> Path:
    if not isinstance(dataset.history.storage, LocalStorage):
        raise FormatError(
            f"{dataset.location} is not a local folder; record to one, then use `evdata copy`"
        )
    return Path(dataset.location).expanduser().absolute()


def seal_abandoned(dataset: Dataset) -> None:
    """Seal the takes whose recorder is gone, and move the dataset on to that version."""
    storage = dataset.history.storage
    if dataset.pin is not None or not isinstance(storage, LocalStorage):
        return
    if not storage.exists(log.FOLDER):
        return
    with log.one_at_a_time(root := local_root(dataset)):
        dataset.root = dataset.history.root(dataset.history.latest(dataset.version))
        for name in storage.names(log.FOLDER):
            try:
                with closing(log.Journal(root / log.FOLDER / name / log.JOURNAL)) as journal:
                    seal(dataset, journal, "the recorder did not finish")
            except (BlockingIOError, FileNotFoundError, NotADirectoryError):
                continue  # it is still being recorded, or has just ended
            except OSError as error:
                raise NotReadyError(
                    f"the interrupted take {name} is intact, but must be written to once before "
                    f"it is read ({one_line(error)}); copy {root} to a writable disk with room"
                ) from None


def seal(dataset: Dataset, journal: log.Journal, reason: str) -> None:
    """Safe to repeat, should it be interrupted itself."""
    folder = journal.path.parent
    name, take = folder.name, dataset.record(folder.name).take
    (folder / log.RESERVE).unlink(missing_ok=True)
    if take and take.state == "open":
        found, bad, host_times = _replay(journal)
        entries: dict[str, object] = {}
        for stream, logged in found.items():
            pairs = host_times[logged.stream.device]
            if parts := logged.sealed(dataset, folder, stream):
                # Delivery only ever adds delay, so the quickest packet tells the most.
                offset = min((host - own for own, host in pairs), default=None)
                update = {"parts": parts, "host_offset_us": offset}
                entries[f"streams/{stream}"] = logged.stream.model_copy(update=update)
        state = "interrupted" if reason else "complete"
        entries["take"] = take.model_copy(
            update={
                "state": state,
                "reason": reason,
                "bad_intervals": joined(bad),
                "host_times": {key: tuple(pairs) for key, pairs in host_times.items() if pairs},
            }
        )
        dataset.commit(Change({name: entries}), f"record: {name}, {state}")
    shutil.rmtree(folder, ignore_errors=True)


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
        count = sum(part.count for part in parts)
        writer = writer_for(self.stream.kind, partial(dataset.new_part, folder.name, name))
        with ExitStack() as threads:
            if isinstance(writer, EventWriter):
                threads.callback(writer.stop)
            for loose in self.loose:
                if loose.start <= count:
                    writer.append(self._samples(loose)[count - loose.start :])
                    count = loose.start + loose.count
            return *parts, *writer.close()

    def _samples(self, loose: log.Loose) -> Events | np.ndarray:
        dtype = ROW_TYPES.get(self.stream.kind, LOOSE_EVENT)
        rows = np.frombuffer(zstandard.decompress(loose.rows), dtype)
        return Events.from_tonic(rows, self.stream.size) if self.stream.size else rows


def _replay(
    journal: log.Journal,
) -> tuple[dict[str, _Logged], list[BadInterval], dict[str, list[tuple[int, int]]]]:
    found: dict[str, _Logged] = {}
    bad, host_times = [], defaultdict(list)
    for entry in journal.entries():
        if isinstance(entry, log.Header):
            found = {name: _Logged(stream) for name, stream in entry.streams.items()}
        elif isinstance(entry, BadInterval):
            bad.append(entry)
        elif isinstance(entry, log.HostTime):
            host_times[entry.device].append((entry.own_us, entry.host_us))
        else:
            found[entry.stream].add(entry)
    return found, bad, host_times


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
