from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from evdata.core.stage import LocalPath, Names, RecordingOptions, Scope, Stage
from evdata.export.formats import FORMATS


def _not_a_url(value: Any) -> Any:
    if isinstance(value, str) and "://" in value:
        raise ValueError("exports go to a local folder")
    return value


class Export(RecordingOptions):
    """Write recordings as other tools' sensor files, as previews or as a training set."""

    dest: Annotated[LocalPath, BeforeValidator(_not_a_url)]
    """The folder to write into, or the name of a single file. Nothing is overwritten."""
    format: str = Field(description=f"One of {', '.join(each.name for each in FORMATS)}.")
    streams: Names = []
    """The streams to write, as events,rgb. By default, all that the format holds."""
    labels: str | None = None
    """The label set to write or draw. By default `events`, or the only one; of tracks, `ball`."""
    classes: Names = []
    """The classes to keep in a training set, in the order of their ids."""
    window_us: int = Field(33_333, gt=0, le=10_000_000)
    """The time that a picture of events shows, centred on its instant."""
    every: int = Field(1, ge=1)
    """Write only one in this many labelled instants as an image."""
    far_m: float | None = Field(None, gt=0)
    """The depth that evfly's files store as 1. By default 90 with commands, and else 30."""


STAGES = (Stage("export", Export, "evdata.export.run:export", Scope.DATASET, ("dataset", "dest")),)
