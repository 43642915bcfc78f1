from typing import Literal

from pydantic import Field

from evdata.core.stage import DatasetOptions, LocalPath, Scope, Stage
from evdata.tasks.options import NeedsTorch, TrainOptions


class TrainDrone(TrainOptions):
    """Train a two-channel YOLO on event histograms, straight from the dataset."""

    weights: LocalPath | None = None
    """Fine-tune from an earlier run or an ultralytics checkpoint, instead of from scratch."""
    labels: str = "events"
    """The label set to learn."""
    model: str = Field("yolov5n", pattern=r"^yolo[\w-]+$")
    """The ultralytics architecture, when training from scratch."""
    window_ms: float | None = Field(None, ge=0.1, le=10_000)
    """The events of a frame, centred on its time. By default 33.333, or that of --weights."""
    steps: int | None = Field(None, ge=1)
    """By default 16 passes over the labelled frames, within 400 to 5000 steps and 200 passes."""
    crop: int | None = Field(None, ge=64, le=4096, multiple_of=32)
    """The side of a training crop in pixels. By default twice that of the large boxes."""


class EvalDrone(NeedsTorch, DatasetOptions):
    """Score a checkpoint with COCO's mean average precision, on whole frames."""

    weights: LocalPath
    """A checkpoint, or the --out folder of `train`."""
    split: Literal["train", "val", "test"] | None = None
    """By default test if there is one, else val."""
    labels: str | None = None
    """The label set to score against. By default the one that was learnt."""


STAGES = (
    Stage("train drone", TrainDrone, "evdata.tasks.drone.train:train", Scope.DATASET),
    Stage("eval drone", EvalDrone, "evdata.tasks.drone.evaluate:evaluate", Scope.DATASET),
)
