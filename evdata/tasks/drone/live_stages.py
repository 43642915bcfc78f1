from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from evdata.core.stage import LocalPath, Scope, Stage
from evdata.tasks.drone.studies import stages as studies
from evdata.tasks.options import PredictOptions


def _label_file(path: Path) -> Path:
    if path.suffix not in (".npy", ".txt", ".json"):
        raise ValueError("end its name with .npy (Prophesee), .txt (MOT) or .json (COCO)")
    return path


class PredictDrone(PredictOptions):
    """Detect and track objects in an event file, a stored recording or a live device."""

    weights: LocalPath
    """An ONNX file, a checkpoint, or the --out folder of `train`."""
    min_score: float = Field(0.25, ge=0, le=1)
    """Drop detections that score lower."""
    boxes: Annotated[LocalPath, AfterValidator(_label_file)] | None = None
    """Write the boxes to this new file: .npy (Prophesee), .txt (MOT) or .json (COCO)."""
    video: LocalPath | None = None
    """Write the events with their boxes to this new MP4 file."""
    label_set: str | None = None
    """Store the boxes in the recording, as a label set of this name."""

    @model_validator(mode="after")
    def _has_somewhere_to_store(self) -> Self:
        if self.label_set and self.recording is None:
            raise ValueError(
                "--label-set needs DATASET RECORDING; for a file or device use --boxes"
            )
        return self


STAGES = (
    Stage(
        "predict drone",
        PredictDrone,
        "evdata.tasks.drone.predict:predict",
        Scope.NONE,
        ("source", "recording"),
    ),
    *studies.STAGES,
)
