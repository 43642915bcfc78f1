from typing import Self

from pydantic import NonNegativeFloat, PositiveInt, model_validator

from evdata.core.stage import DatasetOptions, Pairs, RecordingOptions, Scope, Stage, Text


class Tag(DatasetOptions):
    """Give the current version a name that never moves."""

    name: str | None = None
    """Such as v1. By default the next free vN, unless the version already has a tag."""


class Log(DatasetOptions):
    """List the dataset's versions, newest first."""

    last: PositiveInt | None = None
    """List only this many."""


class Diff(DatasetOptions):
    """Show what changed between two versions: recordings, calibrations and boxes."""

    old: Text | None = None
    """A tag or version. By default DATASET's @tag, or else the version before the latest."""
    new: Text | None = None
    """A tag or version. By default the latest."""


class Revert(DatasetOptions):
    """Go back to an earlier version, by adding a new one that holds the same."""

    to: str
    """A tag or version."""


class Remove(DatasetOptions):
    """Remove recordings. Earlier versions and tags keep them."""

    recording: str
    """A recording's name, or a glob."""
    where: Pairs = {}
    """Take only recordings with this metadata, as KEY=VALUE."""


class Trim(DatasetOptions):
    """Cut a recording down to one stretch. Times stay as they are, and so do earlier versions."""

    recording: str
    """A recording's name, or a glob."""
    start: NonNegativeFloat = 0
    """Keep from this many seconds after the recording's start."""
    end: NonNegativeFloat | None = None
    """Keep up to this many seconds after the recording's start."""

    @model_validator(mode="after")
    def _check_span(self) -> Self:
        if self.start >= self.end if self.end is not None else not self.start:
            raise ValueError("give --start, --end or both, in seconds, with the start first")
        return self


class Copy(RecordingOptions):
    """Add recordings to another dataset, checking every file. Run it again to resume."""

    dest: Text
    """The folder or URL of the dataset to add to. It is made if it does not exist."""


class Verify(DatasetOptions):
    """Check every stored file of a version against its checksum."""


class Gc(DatasetOptions):
    """Delete the data that no version uses. Others may go on writing meanwhile."""

    expire_days: NonNegativeFloat | None = None
    """Also give up, for good, the untagged versions that were replaced this many days ago."""
    grace_hours: NonNegativeFloat = 24
    """Spare recordings written to this recently. Lower it only while nothing else writes."""
    dry_run: bool = False
    """Only say what would be deleted."""


def _stage(name: str, options: type[DatasetOptions], module: str, *arguments: str) -> Stage:
    function = f"evdata.store.{module}:{name}"
    return Stage(name, options, function, Scope.DATASET, ("dataset", *arguments))


STAGES = (
    _stage("tag", Tag, "versions", "name"),
    _stage("log", Log, "versions"),
    _stage("diff", Diff, "diff", "old", "new"),
    _stage("revert", Revert, "versions", "to"),
    _stage("remove", Remove, "versions", "recording"),
    _stage("trim", Trim, "trim", "recording"),
    _stage("copy", Copy, "copying", "dest", "recording"),
    _stage("verify", Verify, "verify"),
    _stage("gc", Gc, "gc"),
)
