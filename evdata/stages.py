"""Every stage as a function: `evdata label detect DATASET` is `label_detect(dataset)`.

Arguments and keywords are those of the command, with underscores for hyphens (and `source` for
`--from`). Each returns a `Result`, or raises an `EvdataError`.
"""

import inspect
from collections.abc import Callable
from typing import Any

from evdata.core.stage import Stage
from evdata.recipe.catalog import STAGES
from evdata.recipe.cluster import connected
from evdata.recipe.result import Result
from evdata.recipe.runner import run_stage
from evdata.store.dataset import Dataset

_BY_FUNCTION_NAME = {name.replace(" ", "_"): stage for name, stage in STAGES.items()}


def __getattr__(name: str) -> Callable[..., Result]:
    if name not in _BY_FUNCTION_NAME:
        raise AttributeError(f"no stage {name!r}; choose from {', '.join(_BY_FUNCTION_NAME)}")
    return _as_function(name, _BY_FUNCTION_NAME[name])


def __dir__() -> list[str]:
    return list(_BY_FUNCTION_NAME)


def _as_function(name: str, stage: Stage) -> Callable[..., Result]:
    def function(*arguments: Any, scheduler: str | None = None, **keywords: Any) -> Result:
        values = signature.bind(
            *arguments, **{aliases.get(k, k): v for k, v in keywords.items()}
        ).arguments
        if isinstance(dataset := values.get("dataset"), Dataset):
            values["dataset"] = dataset.location + (f"@{dataset.pin}" if dataset.pin else "")
        options = stage.options.parse(values)
        with connected(scheduler) as cluster:
            return run_stage(stage, options, cluster).checked()

    aliases = {field.alias: key for key, field in stage.fields.items() if field.alias}
    signature = inspect.Signature(
        [
            inspect.Parameter(
                key,
                inspect.Parameter.POSITIONAL_OR_KEYWORD
                if key in stage.arguments
                else inspect.Parameter.KEYWORD_ONLY,
                default=inspect.Parameter.empty if field.is_required() else field.default,
            )
            for key, field in stage.fields.items()
        ]
    )
    vars(function)["__signature__"] = signature
    function.__name__, function.__doc__ = name, stage.description
    return function
