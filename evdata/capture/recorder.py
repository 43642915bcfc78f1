"""One take: a reader for each device, a spooler for each stream, and the journal between them."""

import queue
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

from evdata.capture import session
from evdata.capture.reader import Note, Reader
from evdata.capture.setup import Attached
from evdata.capture.spooler import Spooler
from evdata.core.events import Events
from evdata.formats.checking import EventCheck
from evdata.formats.ordering import EventOrder
from evdata.formats.reading import keep_freed_memory
from evdata.formats.source import StreamInfo
from evdata.store.events.writer import warm_up
from evdata.store.takes.writer import TakeWriter

_SYNC_EVERY_S = 0.25


class Recorder:
    def __init__(self, rig: Sequence[Attached], take: TakeWriter) -> None:
        self.take, self.spoolers = take, dict[str, Spooler]()
        self._notes: queue.SimpleQueue[Note] = queue.SimpleQueue()
        self._disk_failure, self._is_over = "", threading.Event()
        self.readers = [
            Reader(each, lambda name, samples: self.spoolers[name].put(samples), self._notes.put)
            for each in rig
        ]
        for reader in self.readers:
            for name, stream in reader.attached.streams.items():
                self.spoolers[name] = Spooler(name, stream, take, reader.report)

    def run(self, seconds: float | None, stop: threading.Event, show: Callable[[], None]) -> None:
        """Record, then seal the take whatever has happened. A failed device stops no other."""

        def tick() -> None:
            self._log_notes()
            show()
            if self._storing_failure:
                stop.set()

        syncer = threading.Thread(target=self._keep_syncing, daemon=True)
        for thread in (*self.spoolers.values(), syncer):
            thread.start()
        crash = "the recorder failed"
        try:
            session.run(self.readers, seconds, stop, tick)
            crash = ""
        finally:
            for spooler in self.spoolers.values():
                spooler.finish()
            self._log_notes()
            self._is_over.set()
            syncer.join()
            failures = [self._storing_failure, *(reader.failure for reader in self.readers), crash]
            self.take.close("; ".join(filter(None, failures)))

    @property
    def _storing_failure(self) -> str:
        return next((s.failure for s in self.spoolers.values() if s.failure), self._disk_failure)

    def _log_notes(self) -> None:
        try:
            with suppress(queue.Empty):
                while True:
                    self.take.journal.append(self._notes.get_nowait())
        except OSError as error:
            self._disk_failed(error)

    def _keep_syncing(self) -> None:
        try:
            while not self._is_over.wait(_SYNC_EVERY_S):
                self.take.sync()
        except OSError as error:
            self._disk_failed(error)

    def _disk_failed(self, error: OSError) -> None:
        self._disk_failure = f"the take could not be stored: {error.strerror}"


def prepare() -> None:
    """Compile the kernels now, which the first packets could not wait for."""
    events = Events([1, 0], [0, 0], [0, 0], [0, 0], (1, 1))
    EventOrder(EventCheck("", StreamInfo("events", events.size))).push(events)
    warm_up(events)
    keep_freed_memory()
