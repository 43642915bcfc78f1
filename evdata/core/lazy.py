"""Late imports, so that listing stages, formats and detectors loads nothing heavy."""

import importlib
import importlib.util
from typing import Any

from evdata.core.errors import NotReadyError

_EXTRA_MODULES = {
    "train": ("torch", "torchvision", "ultralytics", "transformers", "onnx", "onnxruntime"),
    "predict": ("onnxruntime",),
    "capture": ("neuromorphic_drivers",),
    "publish": ("huggingface_hub", "s3fs"),
    "scale": ("distributed",),
    "view": ("rerun",),
    "review": ("label_studio_sdk", "filelock", "platformdirs", "psutil", "uv"),
}


def load(reference: str) -> Any:
    """The object that a `"module:name"` string points to."""
    module, _, name = reference.partition(":")
    return getattr(importlib.import_module(module), name)


def has_extra(extra: str) -> bool:
    return all(map(importlib.util.find_spec, _EXTRA_MODULES[extra]))


def require_extra(extra: str) -> None:
    for module in _EXTRA_MODULES[extra]:
        if importlib.util.find_spec(module) is None:
            raise NotReadyError(f"{module} is not installed; run: pip install 'evdata[{extra}]'")
