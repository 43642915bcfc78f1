"""What all stream readers share."""

from evdata.core.clock import REFERENCE, Clock
from evdata.core.model import Size
from evdata.store.parts import PartReader
from evdata.store.records import Stream
from evdata.store.storage import Storage


class StreamReader:
    def __init__(
        self, storage: Storage, name: str, stream: Stream, clock: Clock = REFERENCE
    ) -> None:
        self.name, self.record, self.clock = name, stream, clock
        self._parts = [PartReader(storage, part) for part in stream.parts]

    @property
    def size(self) -> Size:
        return self.record.size or (0, 0)

    @property
    def span(self) -> tuple[int, int]:
        """The half-open window that holds the whole stream."""
        parts = self.record.parts
        first, last = self.clock.to_recording([parts[0].t_first, parts[-1].t_last]).tolist()
        return first, last + 1

    def __len__(self) -> int:
        return self.record.count

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}: {len(self):,} {self.record.kind}>"
