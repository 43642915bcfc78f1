from pydantic import Field

from evdata.core.stage import DatasetOptions, Scope, Stage, Texts


class Split(DatasetOptions):
    """Put new recordings in train, val or test. A recording never moves afterwards."""

    val: Texts = []
    """A recording for validation: a name, a glob, or a value of the --group-by key."""
    test: Texts = []
    """A recording for testing, named in the same way."""
    group_by: str | None = None
    """Keep recordings with the same value of this metadata key together."""
    val_share: float | None = Field(None, ge=0, lt=1)
    """The share for validation. By default 0.2, or none if recordings are named."""
    test_share: float = Field(0, ge=0, lt=1)
    """The share for testing."""


STAGES = (Stage("split", Split, "evdata.tasks.split:split", Scope.DATASET),)
