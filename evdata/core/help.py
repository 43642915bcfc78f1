"""Help texts, from the docstrings under a model's fields.

pydantic can read these as it makes each class, but that adds a sixth to every command's start.
"""

import ast
import inspect
import textwrap
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic import BaseModel


def field_help(model: type[BaseModel]) -> dict[str, str]:
    """By field name, for the fields that have any."""
    texts = {name: field.description or "" for name, field in model.model_fields.items()}
    for ancestor in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        texts |= _docstrings(ancestor)
    return {name: text for name, text in texts.items() if text}


def described_schema(model: type[BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema()
    for name, text in field_help(model).items():
        schema["properties"][model.model_fields[name].alias or name]["description"] = text
    return schema


@cache
def _docstrings(model: type) -> dict[str, str]:
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(model))).body
    assert isinstance(definition, ast.ClassDef)
    return {
        ast.unparse(field.target): " ".join(ast.literal_eval(below.value).split())
        for field, below in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }
