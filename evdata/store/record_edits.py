"""Works on whole records, whatever fields they have."""

from collections.abc import Callable
from typing import Any, TypeVar

from evdata.core import progress
from evdata.core.errors import EvdataError, NotReadyError, one_line
from evdata.core.model import Model
from evdata.store.recording import Recording
from evdata.store.records import Part, RecordingRecord, parts_of
from evdata.store.takes.records import BadInterval

_Value = TypeVar("_Value")


def with_parts(value: _Value, replace: Callable[[Part], Part]) -> _Value:
    def walk(item: Any) -> Any:
        if isinstance(item, Part):
            return replace(item)
        if not any(parts_of(item)):
            return item
        if isinstance(item, Model):
            return item.model_copy(update=walk(dict(item)))
        if isinstance(item, dict):
            return {key: walk(each) for key, each in item.items()}
        return type(item)(map(walk, item))

    return walk(value)


def entries_of(record: RecordingRecord) -> dict[str, Any]:
    """By the keys that `RecordingRecord.entry` takes."""
    entries: dict[str, Any] = {}
    for section, value in record:
        if isinstance(value, dict):
            entries |= {f"{section}/{name}": entry for name, entry in value.items()}
        elif value:
            entries[section] = value
    return entries


def is_open(record: RecordingRecord) -> bool:
    """Whether the recorder may still be adding data that the record does not list."""
    return record.take is not None and record.take.state == "open"


def check_closed(recording: Recording) -> None:
    if is_open(recording.record):
        raise NotReadyError(f"{recording.name} is still being recorded; finish the take first")


def for_each(recordings: list[Recording], title: str, work: Callable[[Recording], None]) -> None:
    """For stages that commit as they go. A recording that fails is listed, and the rest go on."""
    failed = []
    for recording in progress.track(recordings, title):
        try:
            check_closed(recording)
            work(recording)
        except EvdataError as error:
            if len(recordings) == 1:
                raise
            failed.append(f"{recording.name}: {one_line(error)}")
            progress.say(failed[-1])
    if failed:
        raise EvdataError(
            f"{len(failed)} of {len(recordings)} recordings failed, first {failed[0]}"
        )


def with_faults(record: RecordingRecord, keep: Callable[[BadInterval], bool]) -> RecordingRecord:
    if record.take is None:
        return record
    kept = tuple(filter(keep, record.take.bad_intervals))
    return record.with_entry("take", record.take.model_copy(update={"bad_intervals": kept}))


class Draft(Recording):
    """A recording as it would be with another record."""

    def __init__(self, recording: Recording, record: RecordingRecord) -> None:
        super().__init__(recording.dataset, recording.name)
        self._draft = record

    @property
    def record(self) -> RecordingRecord:
        return self._draft


def settled(recording: Recording, record: RecordingRecord) -> RecordingRecord:
    """A cut-down record that lists no faults of lost streams, and that no cut has made stale."""
    record = with_faults(record, lambda fault: fault.stream in record.streams)
    draft = Draft(recording, record)

    def carried(key: str, then: str) -> str:
        return draft.fingerprint(key) if recording.fingerprint(key) == then else then

    provenance = {
        key: made.model_copy(update={"inputs": {k: carried(k, v) for k, v in made.inputs.items()}})
        for key, made in record.provenance.items()
    }
    return record.model_copy(update={"provenance": provenance})
