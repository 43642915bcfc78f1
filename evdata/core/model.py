"""The base of every stored record and options model."""

import hashlib
import json
import re
from typing import Any

from pydantic import BaseModel, ConfigDict

from evdata.core.errors import FormatError

Size = tuple[int, int]
"""Width and height in pixels."""

_NAME = re.compile(r"\w([\w .+=,()-]{0,98}[\w+)-])?")


class Model(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
    )


def digest(value: Any) -> str:
    """A content digest of bytes, or of anything made of JSON values and models."""
    if not isinstance(value, bytes):
        value = json.dumps(value, sort_keys=True, default=_as_json).encode()
    return hashlib.sha256(value).hexdigest()[:32]


def _as_json(model: BaseModel) -> Any:
    return model.model_dump(mode="json")


def check_name(kind: str, name: str) -> str:
    """Names become folder names, so they must be safe on every file system."""
    if not _NAME.fullmatch(name):
        raise FormatError(
            f"{name!r} cannot name a {kind}; use up to 100 letters, digits, spaces and "
            "_-.+=,() and start and end with a letter or digit"
        )
    return name
