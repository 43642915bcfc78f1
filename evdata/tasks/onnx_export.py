"""Networks as ONNX files that carry their card."""

import io
import logging
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
from numpy.typing import NDArray
from onnxruntime import quantization

from evdata.core.errors import ConflictError, FormatError
from evdata.formats.run_folder import Card
from evdata.store.change import Outcome
from evdata.tasks.runtime import CARD_KEY

_OPSET = 17
"""The newest that TensorRT 8.5, and so JetPack 5, reads."""


def to_onnx(
    network: torch.nn.Module,
    card: Card,
    inputs: Mapping[str, torch.Tensor],
    outputs: Sequence[str],
    free_axes: Mapping[str, Mapping[int, str]] | None = None,
) -> bytes:
    """Trace a network on example `inputs`. `free_axes` names the axes whose length may vary."""
    traced = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # Unlike torch.export, the tracer needs no further package and writes no source paths.
        torch.onnx.export(
            network.eval(),
            tuple(inputs.values()),
            traced,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=free_axes,
            opset_version=_OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(traced.getvalue())
    onnx.helper.set_model_props(model, {CARD_KEY: card.model_dump_json(exclude={"history"})})
    return model.SerializeToString()


def to_int8(model: bytes, examples: Iterable[dict[str, NDArray[Any]]], **options: Any) -> bytes:
    """Quantise the convolutions, with ranges from `examples`. Options go to `quantize_static`."""

    class Examples(quantization.CalibrationDataReader):  # type: ignore[misc]
        remaining = iter(examples)

        def get_next(self) -> dict[str, NDArray[Any]] | None:
            return next(self.remaining, None)

    defaults = {"op_types_to_quantize": ["Conv"], "per_channel": True}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        logging.disable(logging.WARNING)  # it advises on the root logger
        try:
            source = onnx.load_from_string(model)
            quantization.quantize_static(source, path, Examples(), **defaults | options)
        finally:
            logging.disable(logging.NOTSET)
        return path.read_bytes()


def deployed(model: bytes, out: Path) -> Outcome:
    """Write what `deploy` has made."""
    if out.suffix.lower() != ".onnx":
        raise FormatError(f"{out} does not end in .onnx; give --out a name such as model.onnx")
    if (is_there := out.exists()) and out.read_bytes() != model:
        raise ConflictError(f"{out} holds another model; delete it, or give --out another name")
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_bytes(model)
    facts = {"model": str(out), "bytes": len(model)}
    return Outcome(f"{out}: {len(model) / 1e6:.1f} MB", facts, unchanged=is_there)
