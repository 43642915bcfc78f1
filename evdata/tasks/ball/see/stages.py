from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from evdata.core.errors import suggest
from evdata.core.stage import LocalPath, Names, PngPath, RecordingOptions, Scope, Stage, matching
from evdata.tasks.options import DeployOptions, PredictOptions

METHODS = "events", "frames", "median", "particles", "hough"

_Plane = Annotated[str, matching(r"[xyz]=-?\d+(\.\d+)?", "give an axis and metres, as x=1.2")]


def _known_methods(names: list[str]) -> list[str]:
    if unknown := [name for name in names if name not in METHODS]:
        raise ValueError(suggest(unknown[0], METHODS))
    return list(dict.fromkeys(names))


class PredictBall(PredictOptions):
    """Follow a ball in an event file, a recording or a live device, and in 3D with two cameras."""

    video: LocalPath | None = None
    """Write the events with the ball's circle to this new MP4 file."""
    slowed: float | None = Field(None, ge=1, le=1000)
    """How many times slower the video runs. By default 10, or 1 for a device."""
    csv: LocalPath | None = None
    """Write every camera's detections to this new CSV file."""
    plane: _Plane | None = None
    """Predict where the ball crosses this plane, as x=1.2. By default the table's end ahead."""
    bursts: Literal["trail", "stc"] = "trail"
    """Keep the first event of a pixel's burst, or with stc the second, which drops more noise."""

    def extras(self) -> tuple[str, ...]:
        return ("predict",) if self.weights else ()


class EvalBall(RecordingOptions):
    """Score ball detection beside four baselines, and the 3D track's errors and uncertainties."""

    weights: LocalPath | None = None
    """The --out folder of `train ball`, its checkpoint or its ONNX file."""
    split: Literal["train", "val", "test"] | None = None
    """By default test if there is one, else val, or everything in a dataset with no split."""
    labels: str | None = None
    """The circles to score against: reviewed, or a --name of `label ball`. By default a
    simulator's truth, else each camera's own set."""
    methods: Annotated[Names, AfterValidator(_known_methods)] = Field(list(METHODS), min_length=1)
    """Some of events (the pipeline), frames, median, particles and hough (OpenCV's)."""
    plot: PngPath | None = None
    """Write the 3D errors and uncertainties to this PNG file. A run's folder gets it anyway."""

    def extras(self) -> tuple[str, ...]:
        return ("predict",) if self.weights else ()


class DeployBall(DeployOptions):
    """Write a ball checkpoint as one ONNX file, with the network and the filter's tuning."""


STAGES = (
    Stage("eval ball", EvalBall, "evdata.tasks.ball.see.evaluate:evaluate", Scope.DATASET),
    Stage("deploy ball", DeployBall, "evdata.tasks.ball.see.deploy:deploy", Scope.NONE, ()),
    Stage(
        "predict ball",
        PredictBall,
        "evdata.tasks.ball.see.predict:predict",
        Scope.NONE,
        ("source", "recording"),
    ),
)
