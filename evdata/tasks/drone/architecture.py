"""Networks in ultralytics' own notation: a list of `[inputs, repeats, layer, arguments]`."""

import copy
from typing import Any

from evdata.core.errors import NotFoundError
from evdata.formats.yolo_weights import ultralytics

Config = dict[str, Any]

COMPACT = "compact"

_BINS = 8
"""A box's edge is at most this many strides, less one, from the cell that predicts it."""
_MAX_STRIDE = 64
_SHARE_OF_REACH = 0.75


def named(name: str, box_side: float) -> Config:
    """`box_side` is that of the large boxes, in pixels."""
    if name == COMPACT:
        strides = [8, 16]
        while box_side > reach(strides[-1], _BINS) and strides[-1] < _MAX_STRIDE:
            strides.append(2 * strides[-1])
        return _compact(strides)
    try:
        return for_boxes(ultralytics("nn.tasks").yaml_model_load(f"{name}.yaml"))
    except FileNotFoundError:
        raise NotFoundError(
            f"ultralytics has no model {name!r}; try {COMPACT}, yolov5n, yolov8n or yolo11n"
        ) from None


def for_boxes(config: Config) -> Config:
    """With a plain detection head, whose weights a head for masks or poses holds too."""
    config = {key: copy.deepcopy(value) for key, value in config.items() if key != "yaml_file"}
    config["head"][-1][2:] = "Detect", ["nc"]
    return config | {"end2end": False}


def reach(stride: int, bins: int) -> float:
    """The side of the largest box that a head predicts with ease. One bin sets no limit."""
    return _SHARE_OF_REACH * 2 * (bins - 1) * stride if bins > 1 else float("inf")


def _compact(strides: list[int]) -> Config:
    """An event frame has edges and no texture, so it needs few filters and no fine scale."""
    layers: list[list[Any]] = [[-1, 1, "Conv", [16, 4, 4, 0]], [-1, 1, "Conv", [16, 3, 1]]]
    widths = [min(4 * stride, 128) for stride in strides]
    levels = []
    for number, width in enumerate(widths):
        layers += [[-1, 1, "Conv", [width, 3, 2]], [-1, min(number + 1, 2), "Bottleneck", [width]]]
        levels.append(len(layers) - 1)
    backbone, outputs = len(layers), [levels[-1]]
    for level, width in zip(levels[-2::-1], widths[-2::-1], strict=True):
        layers += [
            [-1, 1, "Conv", [width, 1]],
            [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
            [[-1, level], 1, "Concat", [1]],
            [-1, 1, "Conv", [width, 1]],
        ]
        outputs.insert(0, len(layers) - 1)
    return {
        "nc": 1,
        "activation": "nn.ReLU()",
        "reg_max": _BINS,
        "backbone": layers[:backbone],
        "head": [*layers[backbone:], [outputs, 1, "Detect", ["nc"]]],
    }
