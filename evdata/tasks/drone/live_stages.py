from pydantic import Field

from evdata.core.stage import LocalPath, Scope, Stage, Text
from evdata.formats.hints import Hints


class PredictDrone(Hints):
    """Detect objects in an event file or a stored recording."""

    source: Text
    """An event file, or a dataset."""
    recording: str | None = None
    """The dataset's recording."""
    weights: LocalPath
    """A checkpoint, or the --out folder of `train`."""
    min_score: float = Field(0.25, ge=0, le=1)
    """Drop detections that score lower."""

    def extras(self) -> tuple[str, ...]:
        return ("train",)


STAGES = (
    Stage(
        "predict drone",
        PredictDrone,
        "evdata.tasks.drone.predict:predict",
        Scope.NONE,
        ("source", "recording"),
    ),
)
