"""Ultralytics, kept offline, and its checkpoint files."""

import importlib
import os
from pathlib import Path
from typing import Any

import torch  # noqa: F401 - first, because ultralytics would cap its threads at one

from evdata.core.errors import FormatError, one_line
from evdata.formats.files import existing

UPRIGHT_BOXES = "detect", "segment", "pose"

_ENVIRONMENT = {
    "YOLO_OFFLINE": "true",  # no analytics, update checks or font downloads
    "YOLO_AUTOINSTALL": "false",
    "YOLO_VERBOSE": "false",
    "ULTRALYTICS_SAFE_LOAD": "true",  # a checkpoint cannot run code
}


def ultralytics(module: str = "") -> Any:
    """Import ultralytics or a module of it. It reads its settings at its first import."""
    for key, value in _ENVIRONMENT.items():
        os.environ.setdefault(key, value)
    return importlib.import_module(f"ultralytics.{module}".rstrip("."))


def read_yolo(path: Path, tasks: tuple[str, ...] = UPRIGHT_BOXES) -> Any:
    """An `ultralytics.YOLO` that detects boxes."""
    try:
        model = ultralytics().YOLO(str(existing(path).absolute()))
    except (TypeError, RuntimeError, AssertionError, KeyError) as error:
        raise FormatError(
            f"{path} is not an ultralytics checkpoint: {one_line(error)[:200]}"
        ) from None
    if model.task not in tasks:
        raise FormatError(
            f"{path} is a model for {model.task}; give one that detects upright boxes"
        )
    return model
