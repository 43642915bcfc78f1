"""JSON Schemas for editors and other tools, from the same models that check a recipe."""

from typing import Any

from evdata.core.help import described_schema
from evdata.core.stage import Stage
from evdata.recipe.catalog import STAGES
from evdata.recipe.document import CONDITIONS, PLACEHOLDER, Recipe

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def schemas() -> dict[str, dict[str, Any]]:
    """By file name: one for each stage's options, and one for recipes."""
    stages = {
        f"{name.replace(' ', '-')}.json": _DIALECT | described_schema(stage.options)
        for name, stage in STAGES.items()
    }
    return stages | {"recipe.json": _DIALECT | _recipe()}


def _recipe() -> dict[str, Any]:
    conditions = {
        word: {"type": "string", "description": text} for word, text in CONDITIONS.items()
    }
    step = {
        "type": "object",
        "properties": {name: _step_options(stage) for name, stage in STAGES.items()} | conditions,
        "additionalProperties": False,
        "oneOf": [{"required": [name]} for name in STAGES],
    }
    schema = described_schema(Recipe)
    schema["properties"]["steps"]["items"] = {"anyOf": [{"enum": list(STAGES)}, step]}
    parameter = {"type": "string", "pattern": PLACEHOLDER.pattern}
    return schema | {"$defs": {"parameter": parameter}}


def _step_options(stage: Stage) -> dict[str, Any]:
    properties = described_schema(stage.options)["properties"]
    return {
        "description": stage.description,
        "type": ["object", "null"],
        "properties": {
            key: {
                "description": option.pop("description"),
                "anyOf": [option, {"$ref": "#/$defs/parameter"}],
            }
            for key, option in properties.items()
        },
        "additionalProperties": False,
    }
