from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from evdata.core.stage import DatasetOptions, LocalPath, Options, PngPath, Scope, Stage, Text
from evdata.simulate.forest.stages import SceneOptions, Speed
from evdata.tasks.avoid.architecture import Head, Preset
from evdata.tasks.options import DeployOptions, NeedsTorch, PredictOptions, TrainOptions

SHIPPED = Path(__file__).with_name("pretrained")
"""The run that `evdata run avoid-pretrain` makes."""

Learn = Literal["perception", "joint", "independent", "no-depth"]


class TrainAvoid(TrainOptions):
    """Fine-tune the shipped policy's depth on your recordings, or pre-train one with --preset."""

    weights: LocalPath | None = None
    """The checkpoint or run to fine-tune. By default the shipped one."""
    preset: Preset | None = None
    """Start from random weights: `small` for a CPU, or the `paper`'s network at 346x260."""
    head: Head | None = None
    """With --preset: `columns` scores directions, and `conv` and `vit` are the paper's heads."""
    learn: Learn | None = None
    """`perception` needs only depth, and is the default for fine-tuning. The others need commands:
    `joint`, the default with --preset, and the paper's two ablations."""
    dagger: int = Field(0, ge=0, le=100_000)
    """Also learn from this many simulated flights of the policy, which the expert corrects."""
    batch_size: int = Field(16, ge=2, le=4096)
    """Clips in a step. Under torchrun, the processes share them."""

    @property
    def learns(self) -> Learn:
        return self.learn or ("joint" if self.preset else "perception")

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.preset and self.weights:
            raise ValueError("--preset starts from random weights; leave it or --weights out")
        if self.head and not self.preset:
            raise ValueError("a checkpoint has its head already; give --preset with --head")
        if self.dagger and self.learns == "perception":
            raise ValueError("--dagger teaches steering; give --learn joint with it")
        return self


class _Trials(Options):
    seed: int = Field(0, ge=0)
    """Chooses the forests. No seed gives one that was trained in."""
    speed: Speed = 5
    """In m/s."""


class EvalAvoid(_Trials, SceneOptions):
    """Fly a policy in unseen forests beside blind flight and the expert, or score its depth."""

    dataset: Text | None = None
    """Score depth on this dataset. It then flies only if --forests is given."""
    weights: LocalPath | None = None
    """An ONNX file, a checkpoint, or the --out folder of `train`. By default the shipped policy."""
    split: Literal["train", "val", "test"] | None = None
    """By default test if there is one, else val, else every recording."""
    forests: Annotated[int, Field(ge=1, le=10_000)] | None = None
    """How many forests to fly through. By default 20, or none with a dataset."""
    distance: float = Field(60, ge=1, le=1000)
    """How far to fly from the forest's edge, in metres."""
    blank: bool = False
    """Hide the events from the policy."""
    plot: PngPath | None = None
    """Draw the paths through the first forests in this PNG."""
    video: LocalPath | None = None
    """Show the first flight in this MP4."""

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.dataset and not self.forests and (self.plot or self.video):
            raise ValueError("--plot and --video show flights; give --forests too")
        if self.blank and self.video:
            raise ValueError("a flight with --blank renders nothing; leave --video out")
        return self

    def extras(self) -> tuple[str, ...]:
        return ("predict",)


class PredictAvoid(PredictOptions):
    """Stream depth and velocity commands from an event file, a recording or a device."""

    weights: LocalPath | None = None
    """An ONNX file, a checkpoint, or the --out folder of `train`. By default the shipped policy."""
    speed: Speed = 5
    """The length of each velocity command, in m/s."""
    commands: LocalPath | None = None
    """Write each command to this new CSV file, as soon as it is known."""
    depth: LocalPath | None = None
    """Write each window's depth into this new folder, as 16-bit PNGs of millimetres."""
    video: LocalPath | None = None
    """Show the events, the depth and the commands in this MP4."""


class DeployAvoid(DeployOptions):
    """Write a policy as ONNX, with its recurrent state as an input and an output."""

    weights: LocalPath | None = None  # type: ignore[assignment]
    """A checkpoint, or the --out folder of `train`. By default the shipped policy."""


class _Study(NeedsTorch, DatasetOptions):
    out: LocalPath
    """The folder for each model's run, and for study.json."""
    steps: int | None = Field(None, ge=1)
    """How many batches each model learns from. By default, to suit the amount of data."""


class StudyAblation(_Trials, _Study):
    """Fly avoidance policies trained jointly, independently and without depth, and sweep speed."""

    forests: int = Field(30, ge=1, le=10_000)
    """How many forests each model flies through."""
    distance: float = Field(10, ge=1, le=1000)
    """How far to fly from the forest's edge, in metres."""


class StudyTransfer(_Study):
    """Compare an avoidance policy's depth as pre-trained, fine-tuned and trained from scratch."""

    weights: LocalPath | None = None
    """The pre-trained checkpoint or run. By default the shipped one."""


_HERE = "evdata.tasks.avoid"

STAGES = (
    Stage("train avoid", TrainAvoid, f"{_HERE}.train:train", Scope.DATASET),
    Stage("eval avoid", EvalAvoid, f"{_HERE}.evaluate:evaluate", Scope.NONE),
    Stage("deploy avoid", DeployAvoid, f"{_HERE}.deploy:deploy", Scope.NONE, ()),
    Stage(
        "predict avoid",
        PredictAvoid,
        f"{_HERE}.predict:predict",
        Scope.NONE,
        ("source", "recording"),
    ),
    Stage("study ablation", StudyAblation, f"{_HERE}.studies:ablation", Scope.DATASET),
    Stage("study transfer", StudyTransfer, f"{_HERE}.studies:transfer", Scope.DATASET),
)
