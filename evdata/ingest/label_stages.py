from collections.abc import Sequence
from pathlib import Path
from typing import Self

from evdata.core.stage import LocalPath, Names, Scope, Stage
from evdata.ingest.patterns import Fields, PatternOptions
from evdata.ingest.stages import PLANNER


class LabelImport(PatternOptions):
    """Import boxes from a MOT file, whose frame numbers count decoded frames from 1."""

    file: LocalPath
    """The MOT text file. The path may hold {fields} and wildcards."""
    on: str
    """The stream whose pixels the boxes are in."""
    names: Names = []
    """The names of classes 1, 2 and so on, as drone,bird."""
    allow_empty: bool = False
    """Take an empty file to mean that no frame shows anything."""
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
        planner=PLANNER,
    ),
)
