"""What an export covers, and what the user must be told of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from evdata.core.errors import ConflictError, NotFoundError, NotReadyError, not_found
from evdata.core.model import check_name
from evdata.core.samples import Kind
from evdata.export.stages import Export
from evdata.store.dataset import Dataset
from evdata.store.recording import Recording
from evdata.store.records import Block

_USUAL_LABELS = "events"
_ALWAYS = 2**62


@dataclass(frozen=True)
class Stretch:
    """The part `[t0, t1)` of a recording that belongs to one split."""

    recording: Recording
    split: str
    t0: int
    t1: int


class Selection:
    def __init__(self, dataset: Dataset, options: Export) -> None:
        self.dataset, self.options = dataset, options
        self.notes: list[str] = []
        self.classes: list[str] = []
        self.time_origins: dict[str, int] = {}
        """The recording time that a clip's files call 0, where that is not 0."""
        self.recordings = []
        for recording in dataset.select(options.recording, options.where):
            is_asked_for = recording.name == options.recording or "take" in options.where
            if recording.is_calibration_take and not is_asked_for:
                self.leave_out(recording, "it is a calibration take; name it to export it")
            else:
                self.recordings.append(recording)
        if not self.recordings:
            raise self.nothing_left()
        self._check_names()

    def leave_out(self, recording: Recording, reason: str) -> None:
        self.notes.append(f"left out {recording.name}: {reason}")

    def nothing_left(self) -> NotFoundError:
        reasons = [note for note in self.notes if note.startswith("left out")] or self.notes
        return NotFoundError(f"nothing to export; {reasons[-1] if reasons else 'add labels first'}")

    def streams(self, recording: Recording, kind: Kind) -> list[str]:
        asked = self.options.streams
        return [name for name in recording.names(kind) if not asked or name in asked]

    def stretches(self, recordings: list[Recording]) -> Iterator[Stretch]:
        is_split = any(recording.record.split for recording in recordings)
        if recordings and not is_split:
            self.notes.append("all is in train, since `evdata split` has not set any aside")
        for recording in recordings:
            if is_split and not recording.record.split:
                self.leave_out(recording, "it is in no split; run `evdata split`")
            for block in recording.record.split if is_split else [Block(split="train")]:
                t0 = -_ALWAYS if block.t0 is None else block.t0
                yield Stretch(recording, block.split, t0, _ALWAYS if block.t1 is None else block.t1)

    @cached_property
    def label_set(self) -> str:
        """The one asked for, else that on the stream asked for, else `events` or the only one."""
        known = sorted({name for recording in self.recordings for name in recording.labels})
        if not known:
            raise NotReadyError("there are no labels to export; run `evdata label` first")
        asked = [self.options.labels] if self.options.labels else self.options.streams[:1]
        name = next(iter(asked), known[0] if len(known) == 1 else _USUAL_LABELS)
        if name not in known:
            raise NotFoundError(f"no label set {name!r}; give --labels one of {', '.join(known)}")
        return name

    def _check_names(self) -> None:
        """Names become paths, and a dataset from elsewhere may not have checked them."""
        seen: dict[str, str] = {}
        for recording in self.recordings:
            name = check_name("recording", recording.name)
            if (other := seen.setdefault(name.casefold(), name)) != name:
                raise ConflictError(
                    f"{other} and {name} are one file name on some disks; export them apart"
                )
        streams = {name for recording in self.recordings for name in recording}
        if unknown := [name for name in self.options.streams if name not in streams]:
            raise not_found("stream", unknown[0], sorted(streams))
