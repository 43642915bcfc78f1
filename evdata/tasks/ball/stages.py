from pathlib import Path
from typing import Literal

from pydantic import Field, field_serializer

from evdata.core.lazy import load
from evdata.core.stage import LocalPath, Names, RecordingOptions, Scope, Stage
from evdata.tasks.options import TrainOptions


class LabelBall(RecordingOptions):
    """Label a ball as circles on each camera and, where two see it, as a smoothed 3D track."""

    on: Names = []
    """The streams, as left,right, or their kind: events, frames or positions. By default the
    first of these kinds that the recording has."""
    weights: LocalPath | None = None
    """The --out folder of `train ball`, its checkpoint or its ONNX file."""
    name: str | None = None
    """Call the tracks NAME and the circles NAME.STREAM. By default they are ball and STREAM."""
    rate_hz: float = Field(200, ge=1, le=1000)
    """Circles a second on events. Frame cameras get one for each frame."""

    def extras(self) -> tuple[str, ...]:
        return ("predict",) if self.weights else ()

    @field_serializer("weights")
    def _model_alone(self, weights: Path | None) -> Path | None:
        """Scores that are written into a run's folder are no reason to label again."""
        return weights and load("evdata.formats.run_folder:runnable_path")(weights)


class TrainBall(TrainOptions):
    """Train the network that vets detections, and tune the 3D filter to the dataset's flights."""

    labels: str | None = None
    """The circles that the network learns: reviewed, or a --name of `label ball`. By default a
    simulator's truth, or else each event camera's own."""
    only: Literal["network", "filter"] | None = None
    """Train just one of the two, and keep the other as in --weights."""
    steps: int | None = Field(None, ge=1)
    """How many batches the network learns from. By default 3000."""
    batch_size: int = Field(256, ge=2, le=4096)
    """Rings in a step. Under torchrun, the processes share them."""


STAGES = (
    Stage(
        "label ball",
        LabelBall,
        "evdata.tasks.ball.label:label_ball",
        Scope.RECORDING,
        ("dataset", "recording"),
        skips_calibration=True,
    ),
    Stage("train ball", TrainBall, "evdata.tasks.ball.train:train", Scope.DATASET),
)
