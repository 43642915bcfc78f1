"""A small network that tells the ball from other rings, and corrects its centre and radius."""

import math
from typing import Any

import torch
from torch import nn

from evdata.core.errors import FormatError
from evdata.tasks.ball.see.judge import MEASURES, OPEN_MEASURES
from evdata.tasks.ball.see.ring import KINDS, PATTERN
from evdata.tasks.checkpoint import Checkpoint
from evdata.tasks.onnx_export import to_onnx

_LARGEST_CORRECTION_PX = 4.0
_FAMILIAR_SHARE, _LEAST_VARIANCE = 0.9, 1e-3


class RingNetwork(nn.Module):
    """The pattern turns with the ring's motion and scales with it, so dense layers suffice."""

    usual: torch.Tensor
    whitening: torch.Tensor

    def __init__(self, width: int = 48) -> None:
        super().__init__()
        self.architecture: dict[str, Any] = {"width": width}
        cells = math.prod(PATTERN)
        self.tell = _layers(cells // KINDS * (KINDS - 1) + OPEN_MEASURES, width, 1)
        self.refine = _layers(cells + MEASURES, width, 3)
        self.usual = nn.Buffer(torch.zeros(MEASURES))
        self.whitening = nn.Buffer(torch.zeros(MEASURES, MEASURES))

    def get_used_to(self, measures: torch.Tensor) -> None:
        """Corrections belong to a sensor, so they fade for rings unlike these."""
        spread = torch.cov(measures.T) + _LEAST_VARIANCE * torch.eye(MEASURES)
        self.usual = measures.mean(0)
        self.whitening = torch.linalg.inv(torch.linalg.cholesky(spread)).T.contiguous()
        self.whitening /= self._strangeness(measures).quantile(_FAMILIAR_SHARE).sqrt()

    def _strangeness(self, measures: torch.Tensor) -> torch.Tensor:
        return ((measures - self.usual) @ self.whitening).square().sum(1, keepdim=True)

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "RingNetwork":
        if not checkpoint.state:
            raise FormatError(
                "this run tuned only the filter, and has no network; use its folder as --weights, "
                "or train on recordings with events and labels"
            )
        network = cls(**checkpoint.architecture)
        network.load_state_dict(checkpoint.state)
        return network

    def forward(
        self, pattern: torch.Tensor, measures: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The logit of being the ball, and pixels to add ahead, aside and to the radius."""
        # What only confirmed rings have would give the answer away.
        open_to_all = torch.cat([pattern[:, :-1].flatten(1), measures[:, :OPEN_MEASURES]], 1)
        correction = self.refine(torch.cat([pattern.flatten(1), measures], 1))
        if not self.training:
            correction = correction * (2 - self._strangeness(measures)).clamp(0, 1)
        limit = _LARGEST_CORRECTION_PX
        return self.tell(open_to_all)[:, 0], correction.clamp(-limit, limit)


def _layers(inputs: int, width: int, outputs: int) -> nn.Sequential:
    last = nn.Linear(width, outputs)
    # An untrained network then leaves the pipeline as it is.
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(
        nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), last
    )


def export(checkpoint: Checkpoint) -> bytes:
    inputs = {"pattern": torch.zeros(2, *PATTERN), "measures": torch.zeros(2, MEASURES)}
    outputs = "logit", "correction"
    free = {name: {0: "rings"} for name in (*inputs, *outputs)}
    return to_onnx(RingNetwork.of(checkpoint), checkpoint.card, inputs, outputs, free)
