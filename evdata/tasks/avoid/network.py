"""The policy: event masks to depth, and depth to steering."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from evdata.tasks.avoid.architecture import DRIFT_RATE, FAR_M, Architecture
from evdata.tasks.avoid.heads import ColumnHead, ConvHead, SteeringHead
from evdata.tasks.avoid.unet import UNet
from evdata.tasks.avoid.vit import VitHead
from evdata.tasks.checkpoint import Checkpoint
from evdata.tasks.onnx_export import to_onnx


class Network(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture, self.perception = architecture, UNet(architecture)
        self.head: SteeringHead = (
            VitHead()
            if architecture.head == "vit"
            else {"columns": ColumnHead, "conv": ConvHead}[architecture.head](
                architecture.depth_size
            )
        )
        self.state_sizes = [self.perception.state_size, self.head.state_size]

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> Self:
        network = cls(Architecture.model_validate(checkpoint.architecture))
        network.load_state_dict(checkpoint.state)
        return network

    def forward(self, mask: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """One window, as it is exported: depth in metres, steering, and the next state."""
        seen, steered = self.state_sizes
        depth, memory = self.perception(mask[None] / 255, state[:, :seen])
        drift, plans = state[:, -1], state[:, seen : seen + steered]
        output, plans = self.head(self.as_in_flight(depth), drift[None], plans)
        steer = self.head.steer(output)[0]
        drift = drift + DRIFT_RATE * (steer - drift)
        kept = [memory, plans, drift[:, None]] if steered else [memory, drift[:, None]]
        return FAR_M * depth[0], steer, torch.cat(kept, 1)

    def as_in_flight(self, depth: Tensor) -> Tensor:
        """The head knows a view of 90 degrees. Past a narrower one, its edge is repeated."""
        if (half_width := self.architecture.half_width) == 1:
            return depth
        x, y = (
            (torch.arange(1, 2 * side, 2, device=depth.device) / side - 1) / half_width
            for side in self.architecture.depth_size
        )
        grid = torch.stack(torch.meshgrid(x, y, indexing="xy"), -1).expand(len(depth), -1, -1, -1)
        return functional.grid_sample(depth, grid, padding_mode="border", align_corners=False)


def export(checkpoint: Checkpoint) -> bytes:
    network = Network.of(checkpoint)
    inputs = {
        "mask": torch.zeros(1, *network.architecture.mask_size[::-1], dtype=torch.uint8),
        "state": torch.zeros(1, sum(network.state_sizes) + 1),
    }
    return to_onnx(network, checkpoint.card, inputs, ["depth", "steer", "next_state"])
