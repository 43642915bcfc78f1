from evdata.core.stage import DatasetOptions, Scope, Stage


class Tag(DatasetOptions):
    """Give the current version a name that never moves."""

    name: str | None = None
    """Such as v1. By default the next free vN, unless the version already has a tag."""


class Log(DatasetOptions):
    """List the dataset's versions, newest first."""


class Verify(DatasetOptions):
    """Check every stored file of a version against its checksum."""


STAGES = (
    Stage("tag", Tag, "evdata.store.versions:tag", Scope.DATASET, ("dataset", "name")),
    Stage("log", Log, "evdata.store.versions:log", Scope.DATASET),
    Stage("verify", Verify, "evdata.store.verify:verify", Scope.DATASET),
)
