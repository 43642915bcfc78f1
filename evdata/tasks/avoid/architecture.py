"""What a network is, as plain data. Checkpoints and ONNX files both carry it."""

from typing import Literal

from evdata.core.model import Model, Size

Preset = Literal["small", "paper"]
Head = Literal["columns", "conv", "vit"]

FAR_M = 12.0
"""Depth is predicted as a share of this, and anything farther counts as this far."""
DRIFT_RATE = 0.14
"""The share of the way to a command that the quadrotor's direction moves in one window."""


class Architecture(Model):
    mask_size: Size
    depth_size: Size
    """What the U-Net makes of `mask_size`."""
    patch: int
    """The side of the squares of pixels that enter the U-Net as channels."""
    widths: tuple[int, ...]
    down: tuple[int, ...]
    """The convolutions of each level, on the way down."""
    up: int
    padding: int
    head: Head
    half_width: float = 1
    """The tangent of half the field of view of the camera that the U-Net learnt from."""
    steers: bool = True
    """Whether the head has been trained."""


PRESETS: dict[Preset, Architecture] = {
    "small": Architecture(
        mask_size=(160, 128),
        depth_size=(40, 32),
        patch=4,
        widths=(16, 32, 64, 64),
        down=(1, 2, 2, 2),
        up=1,
        padding=1,
        head="columns",
    ),
    "paper": Architecture(
        mask_size=(346, 260),
        depth_size=(148, 68),
        patch=1,
        widths=(32, 64, 128, 256, 512),
        down=(2, 2, 2, 2, 2),
        up=2,
        padding=0,
        head="conv",
    ),
}
