"""A recording's 3D tracks: stored in one stream's own time, read on the recording's clock."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from evdata.core.errors import not_found
from evdata.core.model import check_name
from evdata.core.samples import Rows
from evdata.core.tracks import TRACK
from evdata.store.parts import PartReader
from evdata.store.records import LabelLayer

if TYPE_CHECKING:
    from evdata.store.recording import Recording


class TrackSets(Mapping[str, Rows]):
    """`TRACK` rows by the name of their set."""

    def __init__(self, recording: "Recording") -> None:
        self._recording = recording

    def __getitem__(self, name: str) -> Rows:
        if name not in self:
            raise not_found("track set", name, self, self._recording.name)
        layer = self._recording.record.tracks[name]
        rows = PartReader(self._recording.dataset.history.storage, layer.part).columns(TRACK)
        rows["t"] = self._recording.clock(layer.stream).to_recording(rows["t"])
        return rows

    def __contains__(self, name: object) -> bool:
        return name in self._recording.record.tracks

    def __iter__(self) -> Iterator[str]:
        return iter(self._recording.record.tracks)

    def __len__(self) -> int:
        return len(self._recording.record.tracks)

    def stale(self, name: str) -> list[str]:
        """What has changed since a set was computed."""
        return self._recording.changed_inputs(f"tracks/{name}")

    def store(self, name: str, rows: Rows, stream: str) -> LabelLayer:
        """Write rows that are on the recording's clock as a part, in the time of `stream`."""
        recording, own = self._recording, rows.copy()
        if stream in recording:  # a simulator stores its truth along with the streams
            own["t"] = recording.clock(stream).to_device(rows["t"])
        part = recording.dataset.new_part(recording.name, f"tracks.{check_name('track set', name)}")
        part.write_columns(own)
        first, last = own["t"][[0, -1]].tolist() if len(own) else (0, 0)
        return LabelLayer(
            stream=stream, classes=("ball",), part=part.seal(len(own), first, last, kind="tracks")
        )
