"""The text and JSON that label files are made of."""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from evdata.core.errors import FormatError, one_line
from evdata.formats.files import existing
from evdata.formats.labels.label_file import MAX_CLASSES

MAX_BYTES = 1 << 29

_Shape = TypeVar("_Shape")


class Foreign(BaseModel):
    """A part of another tool's document, whose other keys are its own business."""

    model_config = ConfigDict(
        allow_inf_nan=False, coerce_numbers_to_str=True, str_strip_whitespace=True, defer_build=True
    )


def read_text(path: Path) -> str:
    if existing(path).stat().st_size > MAX_BYTES:
        raise FormatError(f"{path} is over {MAX_BYTES >> 20} MB; split it by recording")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise FormatError(f"{path} is not UTF-8 text; save it as that") from None


def read_json(path: Path) -> Any:
    text = read_text(path)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path} is not valid JSON: {one_line(error)}") from None


def parse(source: Path | str, shape: type[_Shape], value: Any) -> _Shape:
    try:
        return _adapter(shape).validate_python(value)  # type: ignore[arg-type]
    except ValidationError as error:
        problem = error.errors(include_url=False)[0]
        place = ".".join(map(str, problem["loc"])) or "the whole"
        found = "missing" if problem["type"] == "missing" else repr(problem["input"])[:60]
        raise FormatError(f"{source}: {place} is {found} ({problem['msg']}); correct it") from None


def read_class_list(path: Path) -> tuple[str, ...]:
    """One name a line."""
    return tuple(filter(None, map(str.strip, read_text(path).splitlines())))


def write_class_list(path: Path, classes: Sequence[str]) -> None:
    path.write_text("".join(" ".join(name.split()) + "\n" for name in classes), encoding="utf-8")


def numbered_classes(path: Path, names: Mapping[int, str]) -> tuple[str, ...]:
    if wrong := [number for number in names if not 0 <= number < MAX_CLASSES]:
        raise FormatError(f"{path} has class {wrong[0]}; number them 0 to {MAX_CLASSES - 1}")
    return tuple(names.get(n, f"class-{n}") for n in range(max(names, default=-1) + 1))


@cache
def _adapter(shape: type) -> TypeAdapter[Any]:
    return TypeAdapter(shape)
