from typing import Annotated

from pydantic import BeforeValidator, Field

from evdata.core.stage import RecordingOptions, Scope, Stage, Texts
from evdata.label.detectors import BACKENDS, Choice, parse_choice


class LabelDetect(RecordingOptions):
    """Detect objects in frames, and link them into tracks."""

    detector: Annotated[Choice, BeforeValidator(parse_choice, json_schema_input_type=str)] = Field(
        "motion", validate_default=True
    )
    """motion (for a fixed camera), yolo:WEIGHTS or hf:MODEL."""
    classes: Texts = []
    """The classes to keep, as NAME or NAME=THEIRS,THEIRS. `drone` alone stands for airplane,
    kite and bird where the detector has no drones. By default all are kept."""
    on: str | None = None
    """The frame stream, if not the first."""
    min_score: float = Field(0.3, ge=0, le=1)
    """Drop detections that score lower."""
    every: int | None = Field(None, ge=1, le=100)
    """Detect on every Nth frame, and between them only where the boxes differ. By default 8 for
    hf: models and 1 for the others."""
    name: str | None = None
    """The label set to write. By default it is named after its stream."""

    def extras(self) -> tuple[str, ...]:
        return BACKENDS[self.detector.backend].extras


class LabelTransfer(RecordingOptions):
    """Carry boxes to another camera through the clocks and the rig, and fill short gaps."""

    source: str = Field("rgb", alias="from")
    """The label set to carry over."""
    to: str = "events"
    """The stream to put them on."""
    tighten: bool = True
    """Keep the carried boxes as they are, instead of fitting them to the events."""
    distance_m: float | None = Field(None, gt=0)
    """How far away the objects are. By default, too far for parallax."""
    max_gap_ms: float = Field(250, ge=0)
    """Fill gaps in a track up to this long."""
    name: str | None = None
    """The label set to write. By default it is named after its stream."""


_SELECTED = ("dataset", "recording")
STAGES = (
    Stage(
        "label detect",
        LabelDetect,
        "evdata.label.detect:detect",
        Scope.RECORDING,
        _SELECTED,
        skips_calibration=True,
    ),
    Stage(
        "label transfer",
        LabelTransfer,
        "evdata.label.transfer:transfer",
        Scope.RECORDING,
        _SELECTED,
        skips_calibration=True,
    ),
)
