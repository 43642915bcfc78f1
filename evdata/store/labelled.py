"""How every labelling stage hands in its result, with people's bulk fixes applied."""

from typing import Any

from evdata.core.boxes import tracks
from evdata.core.labels import Labels
from evdata.core.model import Model
from evdata.core.words import counted
from evdata.store.change import Change, Outcome
from evdata.store.recording import Recording

FIXES = "fixes/"
"""The provenance of `fixes/1` and so on is a recording's log of bulk fixes."""


class Fix(Model):
    """A decision about a recording's labels that also holds for those computed later."""

    labels: str | None = None
    """The one set that it is for."""
    classes: dict[str, str | None] = {}
    """Each class's new name, or `None` to drop it."""
    on: str | None = None
    region: tuple[float, float, float, float] | None = None
    """Corners on the pixels of `on`. Boxes centred in it are dropped."""

    def concerns(self, recording: Recording, name: str, stream: str) -> bool:
        return self.labels in (None, name) and (
            self.on is None or (self.on in recording and recording.share_pixels(self.on, stream))
        )

    def applied(self, labels: Labels) -> Labels:
        labels = labels.renamed(self.classes)
        return labels.masked(self.region) if self.region else labels


def standing_fixes(recording: Recording) -> dict[int, Fix]:
    """By number, oldest first."""
    made = recording.record.provenance
    numbers = sorted(int(key.removeprefix(FIXES)) for key in made if key.startswith(FIXES))
    return {number: Fix.model_validate(made[f"{FIXES}{number}"].options) for number in numbers}


def labelled(
    recording: Recording, name: str | None, labels: Labels, inputs: list[str], **facts: Any
) -> Outcome:
    name = name or labels.stream
    # A set that is made from another has its classes, which were fixed there.
    inherits = any(key.startswith("labels/") for key in inputs)
    for fix in standing_fixes(recording).values():
        if fix.concerns(recording, name, labels.stream) and not (
            inherits and fix.classes and fix.labels is None
        ):
            labels = fix.applied(labels)
            facts["bulk_fixes_applied"] = facts.get("bulk_fixes_applied", 0) + 1
    counts = {
        "boxes": len(labels.boxes),
        "tracks": len(tracks(labels.boxes)),
        "frames": len(labels.times),
    }
    summary = "{} in {} over {}".format(*map(counted, counts.values(), ("box", "track", "frame")))
    notes = [f"{value:,} {key.replace('_', ' ')}" for key, value in facts.items() if value]
    change = Change({recording.name: {f"labels/{name}": recording.labels.store(name, labels)}})
    return Outcome(", ".join([summary, *notes]), counts | facts, change, tuple(inputs))
