"""Runs an exported network, without torch."""

from pathlib import Path
from typing import Any, Self

import onnxruntime
from numpy.typing import NDArray
from onnxruntime.capi import onnxruntime_pybind11_state as failures

from evdata.core.errors import FormatError
from evdata.core.lazy import load, require_extra
from evdata.core.threads import thread_count
from evdata.formats.run_folder import Card, runnable_path

CARD_KEY = "evdata"

_PROVIDERS = "CUDAExecutionProvider", "CPUExecutionProvider"
_ERRORS_ONLY = 3


class OnnxModel:
    def __init__(self, model: bytes, threads: int | None = None) -> None:
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = threads or thread_count()
        settings.log_severity_level = _ERRORS_ONLY
        # Threads that spin between frames would take the cores from reading and rendering.
        settings.add_session_config_entry("session.force_spinning_stop", "1")
        providers = [name for name in _PROVIDERS if name in onnxruntime.get_available_providers()]
        self._session = onnxruntime.InferenceSession(model, settings, providers)
        self.card = Card.model_validate_json(
            self._session.get_modelmeta().custom_metadata_map[CARD_KEY]
        )
        self.input_shapes = {each.name: each.shape for each in self._session.get_inputs()}

    @classmethod
    def open(cls, weights: Path, task: str, exporter: str, threads: int | None = None) -> Self:
        """From an ONNX file or a run's folder.

        A checkpoint is exported first, which needs torch: `exporter` is a `"module:function"`
        from a `Checkpoint` to the bytes of its ONNX file.
        """
        path = runnable_path(weights)
        if path.suffix.lower() != ".onnx":
            require_extra("train")
            checkpoint = load("evdata.tasks.checkpoint:Checkpoint").load(path, task)
            return cls(load(exporter)(checkpoint), threads)
        try:
            model = cls(path.read_bytes(), threads)
        except (KeyError, failures.InvalidProtobuf, failures.InvalidArgument, failures.Fail):
            raise FormatError(
                f"{path} is damaged or was not written by evdata; write it with `evdata deploy`"
            ) from None
        model.card.require_task(task, path)
        return model

    def __call__(self, **inputs: NDArray[Any]) -> list[NDArray[Any]]:
        return self._session.run(None, inputs)
