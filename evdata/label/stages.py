from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from evdata.core.stage import RecordingOptions, Scope, Stage, Texts
from evdata.label.detectors import BACKENDS, Choice, parse_choice


def _as_region(value: Any) -> Any:
    numbers = value.replace(",", " ").split() if isinstance(value, str) else value
    if isinstance(numbers, list | tuple) and len(numbers) != 4:
        raise ValueError("write X,Y,W,H")
    return numbers


_ClassName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
_Region = Annotated[
    tuple[float, float, float, float],
    BeforeValidator(_as_region, json_schema_input_type=str | list[float]),
]


class LabelDetect(RecordingOptions):
    """Detect objects in frames or events, and link them into tracks."""

    detector: Annotated[Choice, BeforeValidator(parse_choice, json_schema_input_type=str)] = Field(
        "motion", validate_default=True
    )
    """motion (for a fixed or panning camera), text (finds --classes by their names), hf:MODEL,
    yolo:WEIGHTS, or events:WEIGHTS for a model from `train drone`."""
    classes: Texts = []
    """The classes to keep, as NAME or NAME=THEIRS,THEIRS. `drone` alone stands for airplane,
    kite and bird where the detector has no drones. By default all are kept. For an
    open-vocabulary detector, these are the prompts."""
    on: str | None = None
    """The stream to search, if not the first."""
    min_score: float = Field(0.3, ge=0, le=1)
    """Drop detections that score lower."""
    every: int | None = Field(None, ge=1, le=100)
    """Detect on every Nth frame, and follow the objects between them. By default 15 for text and
    hf: models, and 1 for the others."""
    tiles: int = Field(1, ge=1, le=8)
    """Also detect in N by N overlapping tiles, for objects that are tiny in a large frame."""
    name: str | None = None
    """The label set to write. By default it is named after its stream. An event model writes
    STREAM.model where other labels have that name, and in val and test."""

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
    """How far away the objects are. By default it is read from depth, or found from the events."""
    max_gap_ms: float = Field(250, ge=0)
    """Fill gaps in a track up to this long."""
    name: str | None = None
    """The label set to write. By default it is named after its stream."""


class LabelDepth(RecordingOptions):
    """Store metric depth as the event camera would have seen it, on its pixels and clock."""

    source: str | None = Field(None, alias="from")
    """The depth stream, if not the first."""
    to: str = "events"
    """The camera to see it from."""
    name: str | None = None
    """The stream to write. By default it is TO.depth."""


class FixOptions(RecordingOptions):
    labels: str | None = None
    """The one label set to change. By default all that it concerns."""


class LabelEmpty(FixOptions):
    """Declare that recordings, or a stretch of them, show no object to any camera."""

    start_s: float = Field(0, ge=0)
    """From this many seconds into the recording."""
    end_s: float | None = Field(None, gt=0)
    """Up to this many seconds into the recording. By default, to its end."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if "recording" not in self.model_fields_set and not self.where:
            raise ValueError("name the recordings that are empty, or give '*' for all of them")
        if self.end_s is not None and self.end_s <= self.start_s:
            raise ValueError("--end-s must come after --start-s")
        return self


class LabelRename(FixOptions):
    """Rename a class, now and in later auto-labelling. A name in use merges the two."""

    old: _ClassName
    """The class's name now."""
    new: _ClassName
    """Its new name."""


class LabelDrop(FixOptions):
    """Remove a class and its boxes, now and from later auto-labelling."""

    name: _ClassName
    """The class."""


class LabelMask(FixOptions):
    """Remove the boxes centred in a region, now and from later auto-labelling."""

    region: _Region
    """X,Y,W,H in pixels."""
    on: str | None = None
    """The camera whose pixels these are, if not the first with frames."""


class LabelUnfix(RecordingOptions):
    """Stop applying earlier renames, drops and masks to later auto-labelling."""


def _per_recording(word: str, options: type[RecordingOptions], function: str) -> Stage:
    function, arguments = f"evdata.label.{word}:{function}", ("dataset", "recording")
    return Stage(
        f"label {word}", options, function, Scope.RECORDING, arguments, skips_calibration=True
    )


def _fix(word: str, options: type[RecordingOptions], *arguments: str) -> Stage:
    """A fix is one commit, so it holds for all of its recordings or for none."""
    function = f"evdata.label.fixes:{word}"
    return Stage(
        f"label {word}", options, function, Scope.DATASET, ("dataset", *arguments, "recording")
    )


STAGES = (
    _per_recording("detect", LabelDetect, "detect"),
    _per_recording("transfer", LabelTransfer, "transfer"),
    _per_recording("depth", LabelDepth, "label_depth"),
    _fix("empty", LabelEmpty),
    _fix("rename", LabelRename, "old", "new"),
    _fix("drop", LabelDrop, "name"),
    _fix("mask", LabelMask, "region"),
    _fix("unfix", LabelUnfix),
)
