"""One recording of a dataset: its streams, clocks, rig and labels."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evdata.core.clock import REFERENCE, UNSYNCED, Clock
from evdata.core.errors import NotFoundError, NotReadyError, not_found
from evdata.core.events import Events
from evdata.core.lazy import load
from evdata.core.model import digest
from evdata.core.rig import Rig
from evdata.core.samples import ROW_TYPES, Image, Kind, Rows
from evdata.store.label_sets import LabelSets
from evdata.store.records import Block, RecordingRecord
from evdata.store.track_sets import TrackSets

if TYPE_CHECKING:
    from evdata.store.dataset import Dataset
    from evdata.store.depth_stream import DepthStream
    from evdata.store.events.stream import EventStream
    from evdata.store.frame_stream import FrameStream

_READERS: dict[Kind, str] = {
    "events": "evdata.store.events.stream:EventStream",
    "frames": "evdata.store.frame_stream:FrameStream",
    "depth": "evdata.store.depth_stream:DepthStream",
    **dict.fromkeys(ROW_TYPES, "evdata.store.row_stream:RowStream"),
}


PAIR = np.dtype([("t", "<i8"), ("partner", "<i8"), ("gap_us", "<i8")])
"""A frame's time, the number of its partner or -1, and how much later that was taken."""


class Instant(NamedTuple):
    """What a stream does not have, or has only from long before or after, is `None`."""

    t: int
    events: Events | None
    frame: Image | None
    frame_t: int | None
    depth: NDArray[np.float32] | None
    depth_t: int | None
    labels: dict[str, Rows]
    """The boxes of each label set that covers the instant, with tracks read at that time."""

    @property
    def frame_gap_us(self) -> int | None:
        """How much later than `t` the frame was taken."""
        return None if self.frame_t is None else self.frame_t - self.t

    @property
    def depth_gap_us(self) -> int | None:
        return None if self.depth_t is None else self.depth_t - self.t


class Recording(Mapping[str, Any]):
    """Streams by name. All times are microseconds on the recording's clock."""

    def __init__(self, dataset: "Dataset", name: str) -> None:
        self.dataset, self.name = dataset, name
        self.labels, self.tracks = LabelSets(self), TrackSets(self)
        self._streams: dict[tuple[str, Clock], Any] = {}
        self._record_of = dataset.root, dataset.record(name)

    @property
    def record(self) -> RecordingRecord:
        if self._record_of[0] is not self.dataset.root:
            self._record_of = self.dataset.root, self.dataset.record(self.name)
        return self._record_of[1]

    @property
    def meta(self) -> dict[str, str]:
        return dict(self.record.meta)

    @property
    def split(self) -> str | None:
        """`train`, `val` or `test`; joined by `+` where the recording is split in time."""
        return "+".join(block.split for block in self.record.split) or None

    def block(self, split: str | None) -> Block | None:
        """The stretch that is in a split, if any is. With no split named, all of the recording."""
        blocks = self.record.split if split else [Block(split="train")]
        return next((block for block in blocks if split in (None, block.split)), None)

    @property
    def is_calibration_take(self) -> bool:
        return self.record.meta.get("take") == "calibration"

    @property
    def reference(self) -> str:
        """The stream whose clock is the recording's: the first of events, or else the first."""
        return next(iter(self.names("events") or self))

    @property
    def known_rig(self) -> Rig | None:
        """The named rig's calibration, completed by any that came with the recording's files."""
        rigs = filter(None, [self.dataset.rig(self.record.rig), *self.record.own_rigs.values()])
        first = next(rigs, None)
        return first and reduce(Rig.joined, rigs, first)

    @property
    def rig(self) -> Rig:
        if rig := self.known_rig:
            return rig
        raise NotReadyError(
            f"the rig {self.record.rig!r} of {self.name} has no calibration; "
            "run `evdata calibrate` or `evdata rig import`"
        )

    def __getitem__(self, name: str) -> Any:
        key = name, self.clock(name)
        if key not in self._streams:
            stream = self.record.streams[name]
            reader = load(_READERS[stream.kind])
            self._streams[key] = reader(self.dataset.history.storage, name, stream, key[1])
        return self._streams[key]

    def __contains__(self, name: object) -> bool:
        return name in self.record.streams

    def __iter__(self) -> Iterator[str]:
        return iter(self.record.streams)

    def __len__(self) -> int:
        return len(self.record.streams)

    def __repr__(self) -> str:
        return f"<Recording {self.name}: {', '.join(self)}>"

    def names(self, kind: Kind) -> list[str]:
        return [name for name, stream in self.record.streams.items() if stream.kind == kind]

    def events(self, name: str | None = None) -> "EventStream":
        """The named event stream, or the first."""
        return self[self._one("events", name)]

    def frames(self, name: str | None = None) -> "FrameStream":
        """The named frame stream, or the first."""
        return self[self._one("frames", name)]

    def depth(self, name: str | None = None) -> "DepthStream":
        """The named depth stream, or the first."""
        return self[self._one("depth", name)]

    def clock(self, stream: str) -> Clock:
        """The map from a stream's own time to the recording's."""
        streams = self.record.streams
        if stream not in streams:
            raise not_found("stream", stream, streams, self.name)
        own, reference = streams[stream], streams[self.reference]
        if own.device == reference.device:
            return REFERENCE
        if own.device in self.record.clocks:
            return self.record.clocks[own.device]
        if own.host_offset_us is None or reference.host_offset_us is None:
            return UNSYNCED
        return Clock(method="host", offset_us=own.host_offset_us - reference.host_offset_us)

    def clocks_between(self, *streams: str) -> list[str]:
        """The keys of the clocks that relate some streams. Refuses if one is not synced."""
        clocks = {name: self.clock(name) for name in streams}
        devices = {self.record.streams[name].device for name in streams}
        if len(devices) < 2:
            return []
        for name, clock in clocks.items():
            if not clock.is_synced:
                raise NotReadyError(f"{name} of {self.name} is not synced; run `evdata sync`")
        return [f"clocks/{device}" for device in sorted(devices)]

    def is_calibrated(self, *streams: str) -> bool:
        """Whether the rig places these cameras, at the sizes that they were recorded in."""
        rig, recorded = self.known_rig, self.record.streams
        return rig is not None and all(
            n in rig.camera_from_rig and rig[n].size == recorded[n].size for n in streams
        )

    def share_pixels(self, first: str, second: str) -> bool:
        a, b = self.record.streams[first], self.record.streams[second]
        return (a.device, a.lens, a.size) == (b.device, b.lens, b.size)

    def at(self, t: int, window_us: int = 33_333, max_gap_us: int | None = None) -> Instant:
        """The events in a window centred on `t`, with the nearest frame, depth and labels.

        Each comes from the first stream of its kind. See `FrameStream.numbers_at` for `max_gap_us`.
        """
        events, frames = self.names("events")[:1], self.names("frames")[:1]
        depth = self.names("depth")[:1]
        sets = dict(self.labels)
        self.clocks_between(*events, *frames, *depth, *(found.stream for found in sets.values()))

        def nearest(names: list[str]) -> tuple[Any, int | None]:
            number = self[names[0]].nearest(t, max_gap_us) if names else None
            if number is None:
                return None, None
            return self[names[0]][number], int(self[names[0]].times[number])

        t0 = t - window_us // 2
        return Instant(
            int(t),
            self.events().window(t0, t0 + window_us) if events else None,
            *nearest(frames),
            *nearest(depth),
            {name: found.interpolated(t) for name, found in sets.items() if found.covers(t)},
        )

    def pairs(self, stream: str, partner: str, max_gap_us: int | None = None) -> Rows:
        """A `PAIR` for each frame of one stream, with the nearest frame or depth of another."""
        self.clocks_between(stream, partner)
        cameras = self.names("frames") + self.names("depth")
        for name in (stream, partner):
            if name not in cameras:
                raise not_found("stream of frames or depth named", name, cameras, self.name)
        pairs = np.zeros(len(self[stream]), PAIR)
        pairs["t"] = t = self[stream].times
        pairs["partner"] = numbers = self[partner].numbers_at(t, max_gap_us)
        pairs["gap_us"] = np.where(numbers < 0, 0, self[partner].times[numbers] - t)
        return pairs

    def write_labels(
        self,
        stream: str,
        boxes: Rows | Mapping[str, ArrayLike],
        classes: Sequence[str] | None = None,
        times: ArrayLike | None = None,
        name: str | None = None,
    ) -> None:
        """Commit boxes as a person's edit, which outlives any later auto-labelling.

        They replace the whole set. With `times`, they replace only those instants, and an instant
        without a box is confirmed empty. `classes` names the class ids, if not the set's own.
        """
        with self.dataset.drafting():
            change = self.labels.edit(name or stream, stream, boxes, classes, times)
            self.dataset.commit(change, f"write labels: {self.name}")

    def fingerprint(self, key: str) -> str:
        """A digest of what an entry means, whatever its parts are called."""
        record, (section, _, name) = self.record, key.partition("/")
        if key == "rig":
            rig = self.known_rig
            return digest(rig and [rig.cameras, rig.camera_from_rig])
        if key == "world":
            rig = self.known_rig
            return digest(rig and [rig.world_from_rig, rig.table_m])
        if key == "streams":
            return digest({name: stream.content for name, stream in record.streams.items()})
        if section == "labels":
            return self.labels.fingerprint(name)
        if section == "clocks" and (clock := record.clocks.get(name)):
            return digest([clock.offset_us, clock.drift_ppm, clock.anchor_us])
        entry = record.entry(key)
        return getattr(entry, "content", None) or digest(entry)

    def changed_inputs(self, key: str) -> list[str]:
        """The inputs of a derived entry that have changed since it was made."""
        made = self.record.provenance.get(key)
        return [k for k, then in made.inputs.items() if self.fingerprint(k) != then] if made else []

    def _one(self, kind: Kind, name: str | None) -> str:
        names = self.names(kind)
        if not names:
            raise NotFoundError(f"{self.name} has no {kind}; add them with `evdata ingest`")
        if name is not None and name not in names:
            raise not_found(f"stream of {kind} named", name, names, self.name)
        return name or names[0]
