from pathlib import Path

from pydantic import Field

from evdata.core.stage import LocalPath, RecordingOptions, Scope, Stage, Text
from evdata.formats.hints import Hints


class Info(Hints):
    """Describe any readable file, or a dataset."""

    path: Text
    """A sensor file, or a dataset's folder or URL."""


class Report(RecordingOptions):
    """Write one self-contained HTML page with sync curves, labels and training curves."""

    out: LocalPath = Path("report.html")
    """The page to write."""
    run: LocalPath | None = None
    """A folder from `evdata train`, whose curves and scores to show."""
    details: int = Field(12, ge=0)
    """How many recordings get pictures. The table lists them all."""


STAGES = (
    Stage(
        "report", Report, "evdata.quality.report:report", Scope.DATASET, ("dataset", "recording")
    ),
    Stage("info", Info, "evdata.quality.info:info", Scope.NONE, ("path",)),
)
