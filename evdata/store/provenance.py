"""Records what an entry was made from, and finds work that need not be done again."""

import json
from pathlib import Path
from typing import Any

from evdata.core.stage import Options
from evdata.formats.files import fingerprint
from evdata.store.change import Change, Outcome
from evdata.store.recording import Recording
from evdata.store.records import Provenance

_SELECTION = {"dataset", "recording", "where", "dry_run"}


def identity(options: Options, exclude: tuple[str, ...] = ()) -> dict[str, Any]:
    """The options that shape a result, with each file as its name and content."""

    def describe(path: Path) -> str:
        return f"{path.absolute().name}@{fingerprint(path)}"

    values = options.model_dump(exclude=_SELECTION | set(exclude))
    return json.loads(json.dumps(values, default=describe))


def already_made(recording: Recording, stage: str, options: dict[str, Any]) -> Provenance | None:
    """An earlier run with the same options, whose inputs and outputs have not changed since."""
    provenance = recording.record.provenance
    for key, made in provenance.items():
        if (
            (made.stage, made.options) == (stage, options)
            and all(provenance.get(output) == made for output in made.outputs)
            and not recording.changed_inputs(key)
        ):
            return made
    return None


def stamped(recording: Recording, stage: str, options: dict[str, Any], outcome: Outcome) -> Change:
    """The outcome's change, with provenance beside each of the recording's new entries."""
    assert outcome.change
    entries = outcome.change.recordings[recording.name]
    made = Provenance(
        stage=stage,
        options=options,
        inputs={key: recording.fingerprint(key) for key in outcome.inputs},
        outputs=tuple(entries),
        summary=outcome.summary,
        facts=outcome.facts,
    )
    stamps = {f"provenance/{key}": made for key in entries}
    return Change({recording.name: entries | stamps}, outcome.change.rigs)
