import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_serializer

from evdata.core.errors import EvdataError
from evdata.core.lazy import load
from evdata.core.model import Model, digest
from evdata.core.stage import LocalPath, Scope, Stage
from evdata.formats.hints import Hints
from evdata.ingest.patterns import Fields, NewRecordingOptions

PLANNER = "evdata.ingest.patterns:plan"


class NamedFile(Model):
    stream: str | None
    path: LocalPath

    @property
    def content(self) -> str:
        """One fingerprint of the file, with any others that are read with it."""
        each = [fingerprint for _, fingerprint in self._fingerprints]
        return digest(each) if len(each) > 1 else each[0]

    @cached_property
    def _fingerprints(self) -> list[tuple[Path, str]]:
        return load("evdata.formats.registry:fingerprints")(self.path)

    @field_serializer("path")
    def _for_provenance(self, path: Path) -> Any:
        """So that a change to a file that is read with this one is not skipped on a rerun."""
        try:
            return [f"{file.absolute().name}@{content}" for file, content in self._fingerprints]
        except (EvdataError, OSError):
            return [path]  # opening it reports the cause


def _as_named_files(value: Any) -> Any:
    items = [value] if isinstance(value, str | Path) else value
    return (
        [_as_named_file(str(item)) for item in items] if isinstance(items, list | tuple) else items
    )


def _as_named_file(text: str) -> NamedFile:
    named = None if Path(text).exists() else re.fullmatch(r"([\w.-]+)=(.+)", text)
    return NamedFile(stream=named[1] if named else None, path=Path(named[2] if named else text))


class Ingest(Hints, NewRecordingOptions):
    """Store sensor files as a recording, or many recordings through name patterns."""

    files: Annotated[
        list[NamedFile],
        Field(min_length=1),
        BeforeValidator(_as_named_files, json_schema_input_type=list[str] | str),
    ]
    """Each as [STREAM=]PATH. Paths may hold {fields} and wildcards."""

    @property
    def paths(self) -> list[Path]:
        return [file.path for file in self.files]

    def for_files(self, paths: Sequence[Path], fields: Fields) -> Self:
        files = [NamedFile(stream=f.stream, path=p) for f, p in zip(self.files, paths, strict=True)]
        return self.model_copy(update={"files": files, "meta": self.meta_with(fields)})


STAGES = (
    Stage(
        "ingest",
        Ingest,
        "evdata.ingest.files:ingest",
        Scope.RECORDING,
        ("dataset", "recording", "files"),
        creates=True,
        planner=PLANNER,
    ),
)
