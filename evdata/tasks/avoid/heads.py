"""From depth to `steer`: the share of the speed that goes to the left, from -1 to 1."""

from abc import abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional

from evdata.core.model import Size

_DODGE, _DODGE_WEIGHT = 0.1, 5


class SteeringHead(nn.Module):
    """By default, the paper's: it gives one number, and learns it by squared error."""

    state_size = 0

    @abstractmethod
    def forward(self, depth: Tensor, drift: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """From (steps, n, h, w) and (steps, n) to (steps, n, k), and the next state.

        `drift` is the steering that earlier commands have led to.
        """

    def steer(self, output: Tensor) -> Tensor:
        return output[..., 0].tanh()

    def losses(self, output: Tensor, steer: Tensor) -> Tensor:
        weights = torch.where(steer.abs() > _DODGE, _DODGE_WEIGHT, 1)
        return weights * (self.steer(output) - steer).square()


class ConvHead(SteeringHead):
    """Two strided convolutions, each with a pooling that keeps the least, then dense layers."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList([nn.Conv2d(1, 8, 5, 2), nn.Conv2d(8, 32, 3, 2)])
        found = self._features(torch.zeros(1, 1, *size[::-1])).shape[1]
        hidden = (
            layer
            for sizes in ((found, 1024), (1024, 128), (128, 16))
            for layer in (nn.Linear(*sizes), nn.LeakyReLU())
        )
        self.dense = nn.Sequential(*hidden, nn.Linear(16, 1))

    def forward(self, depth: Tensor, drift: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        output = self.dense(self._features(depth.flatten(0, 1)[:, None]))
        return output.reshape(len(depth), -1, 1), state

    def _features(self, features: Tensor) -> Tensor:
        for convolution in self.convolutions:
            features = -functional.max_pool2d(-functional.leaky_relu(convolution(features)), 2)
        return features.flatten(1)


class ColumnHead(SteeringHead):
    """Convolutions along the image's columns, which score each as a direction to fly in.

    Where both sides of a trunk are good, one regressed number is their mean, which is the trunk.
    Scores keep the two apart.
    """

    _WIDTH, _DILATIONS = 48, (1, 2, 4, 8)
    _TARGET_SPREAD, _GAP_SPREAD = 0.04, 0.12
    _ENTROPY_SCALE = 0.006
    """Makes the loss about as large as a squared error. With more, the U-Net learns to pass hints
    to the head in the depth, and fine-tuning would erase them."""
    slopes: Tensor

    def __init__(self, size: Size) -> None:
        super().__init__()
        columns, rows = size
        self.register_buffer("slopes", 1 - (2 * torch.arange(columns) + 1) / columns)
        self.first = nn.Conv1d(2 * rows + 4, self._WIDTH, 3, padding=1)
        self.blocks = nn.ModuleList(
            nn.Conv1d(self._WIDTH, self._WIDTH, 3, padding=step, dilation=step)
            for step in self._DILATIONS
        )
        self.last = nn.Conv1d(self._WIDTH, 1, 1)

    def forward(self, depth: Tensor, drift: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        rows, turn = depth.flatten(0, 1), self.slopes - _slope(drift).reshape(-1, 1, 1)
        bearing = self.slopes.expand_as(turn)
        directions = 4 * torch.cat([bearing, bearing.abs(), turn, turn.abs()], 1)
        features = self.first(torch.cat([2 * rows - 1, 0.5 / (rows + 0.1) - 1, directions], 1))
        for block in self.blocks:
            features = features + block(features.relu())
        return self.last(features.relu()).reshape(len(depth), -1, len(self.slopes)), state

    def steer(self, output: Tensor) -> Tensor:
        """The middle of the likeliest gap."""
        shares, gaps = output.softmax(-1), self._around(self.slopes, self._GAP_SPREAD)
        within = shares * gaps[(shares @ gaps).argmax(-1)]
        slope = (within * self.slopes).sum(-1) / within.sum(-1)
        return slope / (1 + slope.square()).sqrt()

    def losses(self, output: Tensor, steer: Tensor) -> Tensor:
        target = self._around(_slope(steer).clamp(-1, 1), self._TARGET_SPREAD)
        entropy = -(target / target.sum(-1, keepdim=True) * output.log_softmax(-1)).sum(-1)
        return self._ENTROPY_SCALE * entropy

    def _around(self, slope: Tensor, spread: float) -> Tensor:
        return (-((self.slopes - slope[..., None]) / spread).square() / 2).exp()


def _slope(steer: Tensor) -> Tensor:
    return steer / (1 - steer.square()).clamp(min=0.01).sqrt()
