from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from evdata.core.stage import DatasetOptions, LocalPath, PngPath, Scope, Stage, matching
from evdata.tasks.options import DeployOptions, TrainOptions

_PAPER = {"model": "yolov5n", "batch_size": 16, "learning_rate": 0.01}
_Model = Annotated[
    str,
    matching(r"compact|yolo[\w-]+", "give compact or a name like yolo11n; files go to --weights"),
]


class TrainDrone(TrainOptions):
    """Train a YOLO detector on event frames, straight from the dataset."""

    weights: LocalPath | None = None
    """Fine-tune from an earlier run or an ultralytics checkpoint, instead of from scratch."""
    labels: str = "events"
    """The label set to learn."""
    preset: Literal["default", "paper"] = "default"
    """`paper` is F-UAV-D's recipe: yolov5n on whole frames, in batches of 16, by SGD at 0.01."""
    model: _Model = "compact"
    """The network, when training from scratch: compact, or one of ultralytics', such as yolo11n."""
    representation: str | None = Field(None, max_length=200)
    """histogram, stacked, voxels, time-surface, mask, intensity, eros or tos, with any parameters,
    as stacked:bins=5. By default histogram, or that of --weights."""
    window_ms: float | None = Field(None, ge=0.1, le=10_000)
    """The events of a frame, centred on its time. By default 33.333, or that of --weights."""
    scale: float | None = Field(None, ge=0.01, le=1)
    """Shrink the frames by this factor. By default only if the boxes are too large to predict."""
    steady: bool = False
    """Take camera shake out of the frames, in recordings that have a gyroscope."""
    steps: int | None = Field(None, ge=1)
    """By default 16 passes over the labelled frames, within 1500 to 10000 steps. Under 240
    frames get fewer, down to 400."""
    batch_size: int = Field(32, ge=2, le=4096)
    """Crops in a step. Under torchrun, the processes share them."""
    learning_rate: float = Field(0.004, gt=0)
    """The peak rate."""
    workers: int = Field(0, ge=0, le=256)
    """Processes that load crops. A GPU needs a few."""
    crop: int | None = Field(None, ge=64, le=4096, multiple_of=32)
    """The side of a training crop in pixels. By default twice that of the large boxes."""

    @model_validator(mode="before")
    @classmethod
    def _with_preset(cls, given: Any) -> Any:
        is_paper = isinstance(given, dict) and given.get("preset") == "paper"
        return _PAPER | given if is_paper else given


class EvalDrone(DatasetOptions):
    """Score a detector with COCO's mean average precision, and picture its worst errors."""

    weights: LocalPath
    """A checkpoint, an ONNX file, or the --out folder of `train`."""
    split: Literal["train", "val", "test"] | None = None
    """By default test if there is one, else val, or everything in a dataset with no split."""
    labels: str | None = None
    """The label set to score against. By default the one that was learnt."""
    skip_empty: bool = True
    """Run the network on whole frames, and not only where there is more than noise."""
    gallery: PngPath | None = None
    """The PNG file for the worst errors. By default errors.png in a run's folder."""

    def extras(self) -> tuple[str, ...]:
        return ("predict",)


class DeployDrone(DeployOptions):
    """Write a detector as an ONNX file, in 32-bit floats or in 8 bits."""


STAGES = (
    Stage("train drone", TrainDrone, "evdata.tasks.drone.train:train", Scope.DATASET),
    Stage("eval drone", EvalDrone, "evdata.tasks.drone.evaluate:evaluate", Scope.DATASET),
    Stage("deploy drone", DeployDrone, "evdata.tasks.drone.deploy:deploy", Scope.NONE, ()),
)
