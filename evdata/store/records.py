"""The JSON records that describe a dataset. They are the storage format: see docs/storage.md."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints

from evdata.core.alignment import Alignment, SyncCurve
from evdata.core.clock import Clock
from evdata.core.model import Model, Size, digest
from evdata.core.rig import Rig
from evdata.core.samples import Kind
from evdata.store.takes.records import Take

FORMAT_VERSION = 1

SplitName = Literal["train", "val", "test"]
ReviewState = Literal["accepted", "agrees", "disputed", "overruled"]
Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]
RelativePath = Annotated[str, StringConstraints(pattern=r"^[^./\\][^/\\]*(/[^./\\][^/\\]*)*$")]


class Part(Model):
    path: RelativePath
    digest: Digest
    """Of the content: equal data has equal digests wherever it is stored."""
    files: dict[RelativePath, str]
    """The SHA-256 of each file."""
    attributes: dict[str, Any]
    count: int
    t_first: int
    t_last: int
    bytes: int


def parts_of(value: Any) -> Iterator[Part]:
    if isinstance(value, Part):
        yield value
    elif isinstance(value, Model):
        yield from parts_of(vars(value))
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from parts_of(item)


class SourceFile(Model):
    """The file that a stream came from. Only its name is kept, never its folder."""

    file: str
    format: str
    fingerprint: str
    cut_short: str | None = None
    rejected: int = 0
    skipped: dict[str, int] = {}
    remarks: tuple[str, ...] = ()

    @property
    def notes(self) -> list[str]:
        """What of the file is not in the stream, and how it was read."""
        notes = [f"partial: {self.cut_short}"] if self.cut_short else []
        if self.rejected:
            notes.append(f"{self.rejected:,} events rejected")
        notes += [f"skipped {what} ({count:,})" for what, count in self.skipped.items()]
        return [*notes, *self.remarks]


class Stream(Model):
    kind: Kind
    device: str
    """Streams of one device share a clock."""
    lens: str = ""
    """Streams of one device with the same lens and size share their pixel grid."""
    size: Size | None = None
    depth_scale: float | None = None
    """Metres per stored unit."""
    host_offset_us: int | None = None
    """The recording computer's time minus the stream's own, roughly."""
    parts: tuple[Part, ...]
    source: SourceFile | None = None

    @property
    def count(self) -> int:
        return sum(part.count for part in self.parts)

    @property
    def content(self) -> str:
        return digest([self.size, self.depth_scale, [part.digest for part in self.parts]])


class LabelLayer(Model):
    stream: str
    classes: tuple[str, ...]
    part: Part
    under: "LabelLayer | None" = Field(None, exclude_if=lambda layer: layer is None)
    """Earlier edits, which this part replaces within its spans."""

    @property
    def content(self) -> str:
        earlier = [self.under.content] if self.under else []
        return digest([self.stream, self.classes, self.part.digest, *earlier])


class Tally(Model):
    """How the boxes that a reviewer was shown compare with those that they handed in."""

    labels: str
    """The content of the computed labels that were sampled."""
    shown: int
    true: int
    hits: int


class Review(Model):
    """One person's answer for one clip. Times are the stream's own."""

    clip: str
    span: tuple[int, int]
    round: int
    """How many reopenings came before the clip was sent."""
    author: str
    time: str
    state: ReviewState
    """The boxes of the accepted answer are in the edits. The others' stay in Label Studio."""
    result: Digest
    """Of what Label Studio holds, which shows whether the answer was updated."""
    edits: Digest | None = None
    """The clip's edits as an accepted answer left them, which shows whether others followed."""
    sample: Tally | None = None


class ReviewLog(Model):
    reviews: tuple[Review, ...] = ()
    reopened: tuple[tuple[tuple[int, int], ...], ...] = ()
    """The spans of each reopening, oldest first."""


class Block(Model):
    """A stretch of a recording in one split. `None` is the recording's start or end."""

    split: SplitName
    t0: int | None = None
    t1: int | None = None


class Provenance(Model):
    """How an entry was made."""

    stage: str
    options: dict[str, Any]
    inputs: dict[str, str]
    """The fingerprint that each entry had when it was read."""
    outputs: tuple[str, ...]
    summary: str
    facts: dict[str, Any]


class RecordingRecord(Model):
    """A recording is a set of entries with keys such as `streams/events` and `split`."""

    rig: str = "default"
    split: tuple[Block, ...] = ()
    meta: dict[str, str] = {}
    take: Take | None = None
    """How `evdata record` made the recording, if it did."""
    streams: dict[str, Stream] = {}
    clocks: dict[str, Clock] = {}
    """By device."""
    true_clocks: dict[str, Clock] = {}
    """A simulator's truth, which no stage reads."""
    syncs: dict[str, SyncCurve] = {}
    alignments: dict[str, Alignment] = {}
    """By stream."""
    own_rigs: dict[str, Rig] = {}
    """The calibrations that came with the recording's files or were derived for it."""
    labels: dict[str, LabelLayer] = {}
    edits: dict[str, LabelLayer] = {}
    """What people wrote, laid over the label set of the same name."""
    tracks: dict[str, LabelLayer] = Field({}, exclude_if=lambda sets: not sets)
    """3D tracks. A record without any leaves the field out, so that evdata 0.1 still reads it."""
    reviews: dict[str, ReviewLog] = {}
    """Who reviewed which stretches of each label set."""
    provenance: dict[str, Provenance] = {}
    """By the key of the entry that was made."""

    @property
    def parts(self) -> list[Part]:
        return list(parts_of(self))

    def entry(self, key: str) -> Any:
        section, _, name = key.partition("/")
        return getattr(self, section).get(name) if name else getattr(self, section)

    def with_entry(self, key: str, value: Any) -> Self:
        """`None` removes an entry."""
        section, _, name = key.partition("/")
        if name:
            merged = {**getattr(self, section), name: value}
            value = {name: entry for name, entry in merged.items() if entry is not None}
        return self.model_copy(update={section: value})


class Root(Model):
    """One version of a dataset."""

    format: int = FORMAT_VERSION
    version: int = 0
    time: str = ""
    message: str = ""
    buckets: dict[str, Digest] = {}
    """Each bucket maps the names of some recordings to their records."""
    rigs: dict[str, Digest] = {}

    @property
    def content(self) -> str:
        return digest([self.buckets, self.rigs])
