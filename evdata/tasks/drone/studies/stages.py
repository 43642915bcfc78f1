from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from evdata.core.stage import DatasetOptions, LocalPath, Scope, Stage, Text
from evdata.formats.hints import Hints
from evdata.tasks.options import NeedsTorch, PredictOptions


def _as_numbers(value: Any) -> Any:
    items = value if isinstance(value, list | tuple) else [value]
    return [number for item in items for number in str(item).split(",")]


_LISTED = BeforeValidator(_as_numbers, json_schema_input_type=list[float] | float | str)
_FEW = Field(min_length=1, max_length=16)
_SORTED = AfterValidator(lambda numbers: sorted(set(numbers)))


class StudyLight(NeedsTorch):
    """Compare an event camera with an RGB camera in low light and fast motion, by simulation."""

    out: LocalPath = Path("study-light")
    """The folder for the results and the plots."""
    lux: Annotated[list[Annotated[float, Field(ge=0.01, le=1e5)]], _FEW, _LISTED, _SORTED] = [
        1,
        10,
        100,
        10_000,
    ]
    """The light on the scene. By default 1,10,100,10000."""
    speeds: Annotated[list[Annotated[float, Field(ge=10, le=3000)]], _FEW, _LISTED, _SORTED] = [
        100,
        500,
        2000,
    ]
    """Of the drone, in pixels a second. By default 100,500,2000."""
    rgb_pixels_um: Annotated[
        list[Annotated[float, Field(ge=0.5, le=20)]], _FEW, _LISTED, _SORTED
    ] = [2.24, 4.86]
    """The RGB cameras' pixel pitches. By default 2.24, as the paper's at 720p, and 4.86, which
    gathers as much light as the event camera's."""
    passes: int = Field(100, ge=1, le=2000)
    """Scored passes at each speed. Both networks learn from twelve times as many others."""
    steps: int = Field(1000, ge=1)
    """How many batches each network learns from."""
    seed: int = Field(0, ge=0)
    """Seeds everything random."""


class StudyWindow(NeedsTorch, DatasetOptions):
    """Train and score a detector at each of several integration times."""

    out: LocalPath = Path("study-window")
    """The folder for the results, the plot and a run for each window."""
    windows_ms: Annotated[
        list[Annotated[float, Field(ge=0.1, le=10_000)]], _FEW, _LISTED, _SORTED
    ] = [10, 20, 33.333, 50]
    """By default 10,20,33.333,50."""
    weights: LocalPath | None = None
    """Fine-tune from this run, which is quicker but favours the window that it learnt."""
    steps: int | None = Field(None, ge=1)
    """How many batches each run learns from. By default as many as `train` takes."""
    labels: str = "events"
    """The label set to learn and to score against."""
    frames: int = Field(2000, ge=1)
    """The most frames to score, spread over the val split."""
    seed: int = Field(0, ge=0)
    """Seeds each run."""


class StudyBatch(PredictOptions):
    """Measure a detector's latency, throughput and energy at several batch sizes."""

    weights: LocalPath
    """An ONNX file, a checkpoint, or the --out folder of `train`."""
    out: LocalPath = Path("study-batch")
    """The folder for the results and the plot."""
    sizes: Annotated[list[Annotated[int, Field(ge=1, le=64)]], _FEW, _LISTED, _SORTED] = [
        1,
        2,
        4,
        8,
        16,
    ]
    """By default 1,2,4,8,16."""
    seconds_each: float = Field(5, gt=0, le=3600)
    """How long to run at each size. Power monitors need a few seconds."""


class StudyShake(Hints):
    """Show how much of a camera's shake its gyroscope takes out of the event frames."""

    source: Text
    """An event file that holds an IMU, or a dataset."""
    recording: str | None = None
    """The dataset's recording."""
    out: LocalPath = Path("study-shake")
    """The folder for the results and the plot."""


_HERE, _FED = "evdata.tasks.drone.studies", ("source", "recording")
STAGES = (
    Stage("study light", StudyLight, f"{_HERE}.light:study_light", Scope.NONE, ()),
    Stage("study window", StudyWindow, f"{_HERE}.window:study_window", Scope.DATASET),
    Stage("study batch", StudyBatch, f"{_HERE}.batch:study_batch", Scope.NONE, _FED),
    Stage("study shake", StudyShake, f"{_HERE}.shake:study_shake", Scope.NONE, _FED),
)
