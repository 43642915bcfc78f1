from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import Field

from evdata.core.stage import LocalPath, Names, Scope, Stage
from evdata.ingest.patterns import Fields, PatternOptions


class LabelImport(PatternOptions):
    """Import boxes from MOT, YOLO, COCO, Label Studio, Prophesee, DSEC or FRED files."""

    file: LocalPath
    """The label file, or YOLO's folder. The path may hold {fields} and wildcards."""
    on: str
    """The stream whose pixels the boxes are in."""
    names: Names = []
    """The classes' names in the file's order, as drone,bird."""
    allow_empty: bool = False
    """Take an empty file to mean that no frame shows anything."""
    all_frames: bool = False
    """Take the frames that the file does not mention as empty, not as unlabelled."""
    first_frame: int | None = Field(None, ge=0)
    """The number in the first frame's file name, where images are numbered."""
    offset_us: int = Field(0, gt=-(2**61), lt=2**61)
    """Added to a time-stamped file's times to give the stream's own."""
    name: str | None = None
    """The label set to write. By default it is named after its stream."""

    @property
    def paths(self) -> list[Path]:
        return [self.file]

    def for_files(self, paths: Sequence[Path], fields: Fields) -> Self:
        return self.model_copy(update={"file": paths[0]})


STAGES = (
    Stage(
        "label import",
        LabelImport,
        "evdata.ingest.labels:import_labels",
        Scope.RECORDING,
        ("dataset", "recording", "file"),
        planner="evdata.ingest.labels:plan",
    ),
)
