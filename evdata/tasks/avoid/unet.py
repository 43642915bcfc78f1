"""The perception part: a U-Net from event masks to depth, with a ConvLSTM in the middle."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from evdata.tasks.avoid.architecture import Architecture


class UNet(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self._patch, widths, padding = architecture.patch, architecture.widths, architecture.padding
        levels = zip(pairwise((self._patch**2, *widths)), architecture.down, strict=True)
        self.down = nn.ModuleList(_convolutions(*pair, count, padding) for pair, count in levels)
        self.gates = nn.Conv2d(2 * widths[-1], 4 * widths[-1], 1)
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(*w, 2, 2) for w in pairwise(widths[::-1]))
        self.up = nn.ModuleList(
            _convolutions(2 * width, width, architecture.up, padding) for width in widths[-2::-1]
        )
        self.out = nn.Conv2d(widths[0], 1, 1)
        self.eval()
        with torch.no_grad():
            self._middle = self._encode(torch.zeros(1, 1, *architecture.mask_size[::-1]))[-1].shape
        self.state_size = 2 * self._middle.numel()

    def forward(self, masks: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """From (steps, n, h, w) to depth in the same order, as a share of `FAR_M`."""
        *skips, middle = self._encode(masks.flatten(0, 1)[:, None])
        features, state = self._remember(middle, state)
        for enlarge, up, skip in zip(self.enlarge, self.up, skips[::-1], strict=True):
            features = enlarge(features)
            if skip.shape != features.shape:
                skip = functional.interpolate(skip, features.shape[-2:], mode="bilinear")
            features = up(torch.cat([features, skip], 1))
        depth = self.out(features).float().sigmoid()
        return depth.reshape(len(masks), -1, *depth.shape[-2:]), state

    def _encode(self, masks: Tensor) -> list[Tensor]:
        features = functional.pixel_unshuffle(masks, self._patch) if self._patch > 1 else masks
        levels = [self.down[0](features.contiguous(memory_format=torch.channels_last))]
        for down in self.down[1:]:
            levels.append(down(functional.max_pool2d(levels[-1], 2)))
        return levels

    def _remember(self, middle: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        _, channels, height, width = self._middle
        hidden, cell = (
            state.reshape(-1, height, width, 2 * channels).permute(0, 3, 1, 2).chunk(2, 1)
        )
        outputs = []
        for features in middle.split(int(state.shape[0])):
            gates = self.gates(torch.cat([features, hidden.to(features.dtype)], 1))
            let_in, keep, let_out, news = gates.chunk(4, 1)
            cell = keep.sigmoid() * cell + let_in.sigmoid() * news.tanh()
            hidden = let_out.sigmoid() * cell.tanh()
            # Added to the features, so that depth is learnt before the gates are.
            outputs.append(features + hidden.to(features.dtype))
        return torch.cat(outputs), torch.cat([hidden, cell], 1).permute(0, 2, 3, 1).flatten(1)


def _convolutions(inputs: int, outputs: int, count: int, padding: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width in [inputs, *[outputs] * (count - 1)]:
        convolution = nn.Conv2d(width, outputs, 3, padding=padding, bias=False)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)
