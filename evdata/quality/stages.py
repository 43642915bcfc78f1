from pathlib import Path
from typing import Literal, get_args

from pydantic import Field, field_validator

from evdata.core.errors import suggest
from evdata.core.stage import LocalPath, Names, RecordingOptions, Scope, Stage, Text
from evdata.formats.hints import Hints

Kind = Literal[
    "gap",
    "drop",
    "partial",
    "saturation",
    "hot-pixels",
    "flicker",
    "sync",
    "calibration",
    "stale-labels",
    "empty-boxes",
    "class-balance",
    "duplicate",
    "leak",
]


class Check(RecordingOptions):
    """Look for faults in sensor data, sync, calibration, labels and splits. Fails on any."""

    allow: Names = []
    """Kinds of finding to accept, such as hot-pixels,flicker."""

    @field_validator("allow")
    @classmethod
    def _known(cls, kinds: list[str]) -> list[str]:
        for kind in kinds:
            if kind not in get_args(Kind):
                raise ValueError(f"no such kind of finding; {suggest(kind, get_args(Kind))}")
        return kinds


class Info(Hints):
    """Describe any readable file, a dataset or a training run."""

    path: Text
    """A sensor file, a dataset's folder or URL, or the --out folder of `train`."""


class Report(RecordingOptions):
    """Write one self-contained HTML page with findings, timelines, pictures and statistics."""

    out: LocalPath = Path("report.html")
    """The page to write."""
    run: LocalPath | None = None
    """A folder from `evdata train`, whose curves and scores to show."""
    details: int = Field(12, ge=0)
    """How many recordings get pictures and a full check. The table lists them all."""


class View(RecordingOptions):
    """Show streams, labels and cameras on one timeline in Rerun, or write them as an .rrd file."""

    out: LocalPath | None = None
    """Write this .rrd file instead of opening the viewer."""
    start: float = Field(0, ge=0)
    """From this many seconds after the recording's start."""
    end: float | None = Field(None, gt=0)
    """Up to this many seconds after the recording's start."""
    window_ms: float = Field(33.333, ge=0.1, le=10_000)
    """The events of one picture."""
    overwrite: bool = False
    """Replace an earlier .rrd file."""

    def extras(self) -> tuple[str, ...]:
        return ("view",)


_SELECTED = ("dataset", "recording")
STAGES = (
    Stage(
        "check",
        Check,
        "evdata.quality.check:check",
        Scope.RECORDING,
        _SELECTED,
        verdict="evdata.quality.check:verdict",
    ),
    Stage("report", Report, "evdata.quality.report:report", Scope.DATASET, _SELECTED),
    Stage("view", View, "evdata.quality.view:view", Scope.DATASET, _SELECTED),
    Stage("info", Info, "evdata.quality.info:info", Scope.NONE, ("path",)),
)
