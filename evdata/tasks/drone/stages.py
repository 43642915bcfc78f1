from typing import Literal

from pydantic import Field

from evdata.core.stage import DatasetOptions, LocalPath, Options, Scope, Stage


class _NeedsTorch(Options):
    def extras(self) -> tuple[str, ...]:
        return ("train",)


class TrainDrone(_NeedsTorch, DatasetOptions):
    """Train a two-channel YOLO on event histograms, straight from the dataset."""

    out: LocalPath
    """The folder for the checkpoint and its curves."""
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
    batch_size: int = Field(16, ge=2, le=4096)
    """Crops in a step. Under torchrun, the processes share them."""
    crop: int | None = Field(None, ge=64, le=4096, multiple_of=32)
    """The side of a training crop in pixels. By default twice that of the large boxes."""
    learning_rate: float = Field(0.003, gt=0)
    """AdamW's peak rate."""
    workers: int = Field(0, ge=0, le=256)
    """Processes that load crops. A GPU needs a few."""
    seed: int = Field(0, ge=0)
    """Seeds the weights, the order and the augmentation."""


class EvalDrone(_NeedsTorch, DatasetOptions):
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
