"""Writes a take so that it survives a crash at any moment.

Streams go through the ordinary writers into ordinary parts. The journal lists each chunk once it
is written, and holds the samples that are still waiting to fill one.
"""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from evdata.core.events import Events
from evdata.core.model import check_name
from evdata.core.samples import Frame, Rows
from evdata.store.change import Change
from evdata.store.dataset import Dataset
from evdata.store.events.writer import EventWriter
from evdata.store.history import TAKES_FOLDER
from evdata.store.parts import PartWriter
from evdata.store.records import Part, Stream
from evdata.store.shards import compress
from evdata.store.storage import LocalStorage, Storage
from evdata.store.takes.journal import (
    JOURNAL,
    RESERVE,
    Chunks,
    Header,
    Journal,
    Loose,
    Sealed,
    Segment,
    one_at_a_time,
)
from evdata.store.takes.sealing import LOOSE_EVENT, local_root, seal
from evdata.store.writing import writer_for

_RESERVE_BYTES = 2 << 20


class TakeWriter:
    """Each stream is written by one thread. `sync` may be called from any."""

    def __init__(
        self, dataset: Dataset, name: str, streams: dict[str, Stream], entries: dict[str, Any]
    ) -> None:
        """Commits the `entries` of the open take."""
        self._dataset, self.name, root = dataset, name, local_root(dataset)
        self.folder = root / TAKES_FOLDER / check_name("recording", name)
        self._storage = LocalStorage(str(self.folder))
        self._parts: dict[str, list[_OpenPart]] = {check_name("stream", n): [] for n in streams}
        self._counts, self._logged = dict.fromkeys(streams, 0), dict.fromkeys(streams, 0)
        root.mkdir(parents=True, exist_ok=True)
        with one_at_a_time(root):
            self.folder.mkdir(parents=True)
            self.journal = Journal(self.folder / JOURNAL)
            try:
                self._reserve(_RESERVE_BYTES)
                self.journal.append(Header(take=entries["take"], streams=streams))
                _sync(self.journal.path)
                dataset.commit(Change({name: entries}), f"record: {name}, begun")
            except BaseException:
                self.journal.close()
                dataset.history.storage.remove(f"{TAKES_FOLDER}/{name}")
                raise
        self._writers = {
            name: writer_for(stream.kind, partial(self._new_part, name))
            for name, stream in streams.items()
        }

    def append(self, stream: str, payload: Events | Frame | Rows) -> None:
        """Frames and rows are safe from here on, and events from the next `flush`."""
        if isinstance(payload, np.ndarray):
            self._reserve(self._log_loose(stream, self._counts[stream], payload))
        self._writers[stream].append(payload)
        if isinstance(payload, Frame):
            self._parts[stream][-1].written(1, [payload.t], payload.t)
        else:
            self._counts[stream] += len(payload)

    def flush(self, stream: str) -> None:
        if isinstance(writer := self._writers[stream], EventWriter):
            held, count = writer.flush(), self._counts[stream]
            if fresh := min(len(held), count - self._logged[stream]):
                rows = np.rec.fromarrays(held[-fresh:].columns, dtype=LOOSE_EVENT)
                self._log_loose(stream, count - fresh, rows)
            self._logged[stream] = count

    def sync(self) -> None:
        """Wait until the drive has all that was written, as a power cut demands."""
        unsealed = [part for part in self._all_parts() if not part.is_sealed]
        for path in [self.folder / array.shard for part in unsealed for array in part.arrays]:
            _sync(path)
        _sync(self.journal.path)

    def close(self, reason: str = "") -> None:
        """Seal and commit the take. A `reason` marks it as interrupted."""
        try:
            # Whatever cannot be sealed here is sealed from the journal.
            (self.folder / RESERVE).unlink(missing_ok=True)
            for writer in self._writers.values():
                with suppress(OSError):
                    if not reason:
                        writer.close()
                writer.stop()
            for array in (array for part in self._all_parts() for array in part.arrays):
                with suppress(OSError):
                    array.abandon()
            with one_at_a_time(local_root(self._dataset)):
                seal(self._dataset, self.journal, reason)
        finally:
            self.journal.close()

    def _all_parts(self) -> list["_OpenPart"]:
        return [part for parts in self._parts.values() for part in parts]

    def _new_part(self, stream: str) -> PartWriter:
        folder = f"recordings/{self.name}/{stream}"
        parts = [part for part in self._parts[stream] if not part.is_sealed]
        self._parts[stream] = [*parts, _OpenPart(self._storage, folder, self.journal, stream)]
        return self._parts[stream][-1]

    def _log_loose(self, stream: str, start: int, rows: Rows) -> int:
        data = compress(np.ascontiguousarray(rows).view(np.uint8))
        self.journal.append(Loose(stream=stream, start=start, count=len(rows), rows=data))
        return len(data)

    def _reserve(self, size: int) -> None:
        """Set room aside for sealing on a full disk. Zeros might take none."""
        with (self.folder / RESERVE).open("ab") as file:
            file.write(os.urandom(size))


class _OpenPart(PartWriter):
    def __init__(self, storage: Storage, folder: str, journal: Journal, stream: str) -> None:
        super().__init__(storage, folder)
        self._journal, self._stream, self.is_sealed = journal, stream, False

    def written(self, count: int, t: list[int], t_last: int) -> None:
        if self.is_sealed:
            return
        arrays = {}
        for array in self.arrays:
            array.flush()
            arrays[array.name] = Chunks(
                dtype=array.dtype.name,
                shape=array.chunk,
                planar=array.planar,
                lengths=array.lengths[-len(t) :],
            )
        self._journal.append(
            Segment(
                stream=self._stream, part=self.key, arrays=arrays, count=count, t=t, t_last=t_last
            )
        )

    def seal(self, count: int, t_first: int, t_last: int, **attributes: Any) -> Part:
        part = super().seal(count, t_first, t_last, **attributes)
        self._journal.append(Sealed(stream=self._stream, part=part))
        self.is_sealed = True
        return part


def _sync(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
