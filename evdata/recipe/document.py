"""Recipe files: their shape, their parameters and the checks made before any work starts."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from evdata.core.errors import EvdataError, FormatError, not_found, suggest
from evdata.core.lazy import require_extra
from evdata.core.stage import Names, Options, Stage
from evdata.formats.yaml_file import read_yaml
from evdata.recipe.catalog import STAGES

PLACEHOLDER = re.compile(r"\$\{(\w+)\}")
CONDITIONS = {
    "when": "Run only if this parameter is set.",
    "unless": "Skip if this parameter is set.",
}

_PACKAGE = Path(__file__).parent.parent
# A wheel has the recipes inside the package, and a checkout beside it.
SHIPPED = _PACKAGE / "recipes" if (_PACKAGE / "recipes").is_dir() else _PACKAGE.parent / "recipes"


class Recipe(Options):
    description: str = ""
    """What the recipe does."""
    params: dict[str, str | int | float | bool | None] = {}
    """Parameters with their defaults. Steps use them as ${name}; null leaves an option out."""
    needs_one_of: Names = []
    """Parameters of which the user must set at least one."""
    dataset: str | None = None
    """The dataset of every step that does not name its own."""
    steps: list[str | dict[str, Any]] = Field(min_length=1)
    """Each a stage's name, alone or with its options."""


class Step(NamedTuple):
    stage: Stage
    options: Options


def load_steps(recipe: str, given: Mapping[str, Any]) -> list[Step]:
    """The steps to run. Those that a condition leaves out still have their keys checked."""
    path = _locate(recipe)
    values = read_yaml(path)
    try:
        document = Recipe.parse(values)
        params = _params(document, given)
        dataset = _fill(document.dataset, params)
    except EvdataError as error:
        raise FormatError(f"{path.name}: {error}") from None
    steps = []
    for number, entry in enumerate(document.steps, 1):
        try:
            if step := _step({entry: None} if isinstance(entry, str) else entry, params, dataset):
                steps.append(step)
        except EvdataError as error:
            raise FormatError(f"{path.name}, step {number}: {error}") from None
    return steps


def _locate(recipe: str) -> Path:
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}
    path = Path(recipe).expanduser()
    if path.is_file() or path.suffix:
        return path
    if recipe not in shipped:
        raise not_found("recipe", recipe, shipped)
    return shipped[recipe]


def _params(document: Recipe, given: Mapping[str, Any]) -> dict[str, Any]:
    params: dict[str, Any] = dict(document.params)
    for key, value in given.items():
        if key not in params:
            raise not_found("parameter", key, params)
        params[key] = None if value == "" else value
    needed = document.needs_one_of
    if needed and all(_param(key, params) is None for key in needed):
        raise FormatError(f"give {' or '.join(f'{key}=...' for key in needed)}")
    return params


def _step(entry: dict[str, Any], params: dict[str, Any], dataset: str | None) -> Step | None:
    names = [key for key in entry if key not in CONDITIONS]
    for name in names:
        if name not in STAGES:
            known = [*STAGES, *CONDITIONS]
            raise FormatError(f"unknown stage or key {name!r}; {suggest(name, known)}")
    if len(names) != 1:
        raise FormatError("a step names one stage; start each with '- '")
    stage, written = STAGES[names[0]], entry[names[0]] or {}
    if not isinstance(written, dict):
        raise FormatError(f"the options of {stage.name} must be KEY: VALUE lines")
    keys = [field.alias or key for key, field in stage.fields.items()]
    for key in written:
        if key not in keys:
            raise FormatError(f"{stage.name} has no option {key!r}; {suggest(str(key), keys)}")
    values = _fill(written, params)
    if any(
        _is_set(entry[word], params) != (word == "when") for word in CONDITIONS if word in entry
    ):
        return None
    if dataset is not None and (target := stage.arguments[0]) in ("dataset", "path"):
        values.setdefault(target, dataset)
    options = stage.options.parse(values)
    for extra in options.extras():
        require_extra(extra)
    return Step(stage, options)


def _is_set(name: Any, params: dict[str, Any]) -> bool:
    return str(_param(str(name), params)).lower() not in ("none", "false")


def _param(name: str, params: dict[str, Any]) -> Any:
    if name not in params:
        raise not_found("parameter", name, params)
    return params[name]


def _fill(value: Any, params: dict[str, Any]) -> Any:
    """Put parameters in. A value that uses an unset parameter is left out."""
    if isinstance(value, dict):
        filled = {key: _fill(item, params) for key, item in value.items()}
        return {key: item for key, item in filled.items() if item is not None}
    if isinstance(value, list):
        return [item for item in (_fill(item, params) for item in value) if item is not None]
    if not isinstance(value, str):
        return value
    if any(_param(name, params) is None for name in PLACEHOLDER.findall(value)):
        return None
    return PLACEHOLDER.sub(lambda match: str(params[match[1]]), value)
