"""A stage is one function with one options model.

Its command, Python function, recipe step, JSON Schema and reference entry all derive from the
`Stage` that declares it. Declarations import nothing heavy: the function is named by a string.
"""

import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, ValidationError
from pydantic.fields import FieldInfo

from evdata.core.errors import FormatError, suggest
from evdata.core.model import Model, check_name


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | Path) else value


def _as_texts(value: Any) -> Any:
    items = _as_list(value)
    if isinstance(items, list | tuple):
        return [_as_text(item) for item in items]
    return items


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value


def _as_names(value: Any) -> Any:
    items = _as_list(value)
    if isinstance(items, list | tuple):
        return [name.strip() for item in items for name in str(item).split(",")]
    return items


def _as_pairs(value: Any) -> Any:
    items = _as_list(value)
    if not isinstance(items, list | tuple):
        return items
    if wrong := [item for item in items if "=" not in str(item)]:
        raise ValueError(f"write KEY=VALUE, not {wrong[0]!r}")
    return dict(item.split("=", 1) for item in items)


def _check_png(path: Path) -> Path:
    if path.suffix.lower() != ".png":
        raise ValueError("it will be a PNG; end its name with .png")
    return path


def matching(pattern: str, advice: str) -> AfterValidator:
    """Refuses other text with `advice`, which tells people more than a pattern does."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


SCHEDULER_HELP = "The address of a Dask scheduler, whose workers then take one recording each."

Text = Annotated[str, BeforeValidator(_as_text)]
"""A string, for which Python callers may pass a `Path`."""
Texts = Annotated[list[str], BeforeValidator(_as_texts, json_schema_input_type=list[str] | str)]
Names = Annotated[list[str], BeforeValidator(_as_names, json_schema_input_type=list[str] | str)]
"""A list, or `a,b,c`."""
Pairs = Annotated[
    dict[str, str],
    BeforeValidator(_as_pairs, json_schema_input_type=dict[str, str] | list[str] | str),
]
"""A mapping, or `KEY=VALUE` strings."""
LocalPath = Annotated[Path, AfterValidator(Path.expanduser)]
"""Provenance records such a file's name and content, never its folder."""
PngPath = Annotated[LocalPath, AfterValidator(_check_png)]
RigName = Annotated[str, AfterValidator(partial(check_name, "rig"))]


class Options(Model):
    """What a user can say to a stage. Each field's docstring is its help text."""

    model_config = ConfigDict(coerce_numbers_to_str=True, populate_by_name=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise FormatError(explain(error, cls)) from None

    def extras(self) -> tuple[str, ...]:
        """The optional installs that running with these options needs."""
        return ()


class DatasetOptions(Options):
    dataset: Text
    """The dataset's folder or URL, optionally with @tag."""


class RecordingOptions(DatasetOptions):
    recording: str = "*"
    """A recording's name, or a glob."""
    where: Pairs = {}
    """Take only recordings with this metadata, as KEY=VALUE."""


class Scope(Enum):
    """What the stage's function is called with, before its options."""

    RECORDING = "a recording, once for each"
    DATASET = "the dataset"
    NONE = "nothing"


@dataclass(frozen=True)
class Stage:
    name: str
    """Its words on the command line. The options model's docstring is its description."""
    options: type[Options]
    function: str
    scope: Scope
    arguments: tuple[str, ...] = ("dataset",)
    """The fields that are positional, in order."""
    creates: bool = False
    """Whether it may start a dataset that does not exist yet."""
    planner: str | None = None
    """A function from options to a `Plan`, for stages that do not just select recordings."""
    skips_calibration: bool = False
    """Whether calibration takes are left out unless they are named."""
    verdict: str | None = None
    """A function from the dataset, the options and each recording's facts to one `Outcome`, and
    the reason why the stage fails, if it does."""

    @property
    def description(self) -> str:
        return " ".join((self.options.__doc__ or "").split())

    @property
    def fields(self) -> dict[str, FieldInfo]:
        """The positional fields, then the stage's own, then those it inherits."""
        fields = self.options.model_fields
        own = inspect.get_annotations(self.options)
        return {name: fields[name] for name in (*self.arguments, *own, *fields)}


@dataclass(frozen=True)
class Plan:
    """The recordings that a stage will work on, each with options of its own."""

    jobs: Mapping[str, Options]
    orphans: list[str] = field(default_factory=list)
    """Files that match a pattern but lack a partner."""
    previews: Mapping[str, str] | None = None
    """For a dry run: what each job would read, to be shown in place of running it."""


def explain(error: ValidationError, model: type[Model]) -> str:
    """The most telling of a validation's problems, in one line."""
    # A misspelt key also shows up as a missing one, and the misspelling is the cause.
    problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        hint = f"; {suggest(key, model.model_fields)}" if len(problem["loc"]) == 1 else ""
        return f"unknown key {key!r}{hint}"
    if problem["type"] == "missing":
        return f"{key} is required"
    reason = problem["msg"].removeprefix("Value error, ")
    given = problem["input"]
    shown = " ".join(map(str, given)) if isinstance(given, tuple) else given  # words of a command
    return f"{key} is {shown!r}: {reason}" if key else reason
