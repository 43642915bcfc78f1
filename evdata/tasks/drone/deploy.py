"""Writes the detector as ONNX, in floats or in 8 bits."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnxruntime.quantization import QuantType

from evdata.store.change import Outcome
from evdata.store.dataset import open as open_dataset
from evdata.store.events.windows import Cut
from evdata.tasks.checkpoint import Checkpoint
from evdata.tasks.drone.detector import Detector
from evdata.tasks.drone.model import Network
from evdata.tasks.drone.regions import cut_out
from evdata.tasks.drone.stages import DeployDrone
from evdata.tasks.onnx_export import deployed, to_int8, to_onnx
from evdata.tasks.samples import Samples

_FREE_AXES = {"frames": {0: "n", 2: "height", 3: "width"}, "boxes": {0: "n", 2: "candidates"}}
_CALIBRATION_FRAMES = 128


def deploy(options: DeployDrone) -> Outcome:
    checkpoint = Checkpoint.load(options.weights, "drone")
    model = exported(checkpoint)
    if options.int8:
        detector = Detector.of(Network.of(checkpoint).infer, checkpoint.card)
        model = to_int8(
            model,
            _examples(detector, options.int8),
            nodes_to_exclude=_last_layers(model),
            op_types_to_quantize=["Conv", "Relu"],
            activation_type=QuantType.QUInt8,
            reduce_range=True,  # without VNNI, x86 overflows on weights of 8 whole bits
        )
    return deployed(model, options.out)


def exported(checkpoint: Checkpoint) -> bytes:
    network = Network.of(checkpoint).cpu()
    shape = 1, checkpoint.architecture["channels"], 2 * network.stride, 2 * network.stride
    return to_onnx(network, checkpoint.card, {"frames": torch.zeros(shape)}, ["boxes"], _FREE_AXES)


def _examples(detector: Detector, location: str) -> Iterator[dict[str, NDArray[Any]]]:
    """What the network is given in frames from all over the training recordings."""
    window_us, stride = detector.framing.window_us, detector.framing.stride
    samples = Samples(open_dataset(location), "train", None, every_us=window_us).require_some()
    for number in np.unique(np.linspace(0, len(samples) - 1, _CALIBRATION_FRAMES).astype(int)):
        frame = detector.render(Cut(window_us).at(samples[number].events, samples[number].t))
        for region in detector.regions(frame) or [(0, 0, stride, stride)]:
            yield {"frames": cut_out(frame, region)[None]}


def _last_layers(model: bytes) -> list[str]:
    """Those that give scores and edges stay in floats, since rounding there ties the ranking."""
    names = [
        node.name for node in onnx.load_from_string(model).graph.node if node.op_type == "Conv"
    ]
    return [name for name in names if name.endswith(".2/Conv")]
