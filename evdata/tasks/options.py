"""The options that `train`, `deploy` and `predict` have for every task."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, field_validator

from evdata.core.stage import DatasetOptions, LocalPath, Options, Pairs, Text
from evdata.formats.hints import Hints


class NeedsTorch(Options):
    def extras(self) -> tuple[str, ...]:
        return ("train",)

    @field_validator("weights", check_fields=False)
    @classmethod
    def _is_no_export(cls, weights: Path | None) -> Path | None:
        if weights and weights.suffix.lower() == ".onnx":
            raise ValueError("an ONNX file can only be run; give its run's folder or model.pt")
        return weights


class TrainOptions(NeedsTorch, DatasetOptions):
    out: LocalPath
    """The folder for the checkpoint and its curves. A run that was stopped resumes there."""
    weights: LocalPath | None = None
    """Fine-tune from a checkpoint, or from the --out folder of an earlier run."""
    steps: int | None = Field(None, ge=1)
    """How many batches to learn from. By default, to suit the amount of data."""
    batch_size: int = Field(16, ge=2, le=4096)
    """Samples in a step. Under torchrun, the processes share them."""
    learning_rate: float = Field(0.003, gt=0)
    """AdamW's peak rate."""
    seed: int = Field(0, ge=0)
    """Seeds the weights, the order and the augmentation."""


class DeployOptions(NeedsTorch):
    weights: LocalPath
    """A checkpoint, or the --out folder of `train`."""
    out: LocalPath
    """The ONNX file to write."""
    int8: Text | None = None
    """Quantise to 8 bits, with the ranges that this dataset's training recordings give."""


class PredictOptions(Hints):
    source: Text
    """An event file, a dataset, or a device as `record` takes it, such as evk4 or replay:PATH."""
    recording: str | None = None
    """The dataset's recording."""
    weights: LocalPath | None = None
    """An ONNX file, a checkpoint, or the --out folder of `train`."""
    seconds: Annotated[float, Field(gt=0, le=1e6)] | None = None
    """Stop after this long. A device otherwise runs until Ctrl-C."""
    set: Pairs = {}
    """A device's setting, as KEY=VALUE, such as biases.diff_on=20."""

    def extras(self) -> tuple[str, ...]:
        return ("predict",)
