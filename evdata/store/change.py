"""What a stage returns."""

from dataclasses import dataclass, field
from typing import Any

from evdata.core.rig import Rig
from evdata.store.records import RecordingRecord


@dataclass(frozen=True)
class Change:
    """Entries to set in the next version."""

    recordings: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By recording, then by key, such as `labels/rgb`."""
    rigs: dict[str, Rig] = field(default_factory=dict)
    records: dict[str, RecordingRecord | None] = field(default_factory=dict)
    """Recordings to replace whole, or with `None` to remove."""


@dataclass(frozen=True)
class Outcome:
    summary: str
    """For people."""
    facts: dict[str, Any] = field(default_factory=dict)
    """For `--json` and Python callers."""
    change: Change | None = None
    inputs: tuple[str, ...] = ()
    """The keys of the recording's entries that the change was made from."""
    unchanged: bool = False
    """Set by a stage that found its output outside the dataset up to date."""
