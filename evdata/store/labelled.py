"""How every labelling stage hands in its result."""

from typing import Any

from evdata.core.boxes import tracks
from evdata.core.labels import Labels
from evdata.store.change import Change, Outcome
from evdata.store.recording import Recording


def labelled(
    recording: Recording, name: str | None, labels: Labels, inputs: list[str], **facts: Any
) -> Outcome:
    name = name or labels.stream
    counts = {
        "boxes": len(labels.boxes),
        "tracks": len(tracks(labels.boxes)),
        "frames": len(labels.times),
    }
    summary = "{boxes:,} boxes in {tracks:,} tracks over {frames:,} frames".format(**counts)
    notes = [f"{value:,} {key.replace('_', ' ')}" for key, value in facts.items() if value]
    change = Change({recording.name: {f"labels/{name}": recording.labels.store(name, labels)}})
    return Outcome(", ".join([summary, *notes]), counts | facts, change, tuple(inputs))
