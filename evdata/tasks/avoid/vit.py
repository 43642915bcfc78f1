"""The paper's other head: two SegFormer stages on 60x90 depth, then an LSTM."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from evdata.tasks.avoid.heads import SteeringHead

_INPUT, _MERGED = (60, 90), (16, 24)
_LAYERS, _HIDDEN = 3, 128
_EXPANSION = 8


class VitHead(SteeringHead):
    state_size = 2 * _LAYERS * _HIDDEN

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(nn.Conv2d(1, 32, 7, 4, 3), _Block(32, 8, 1), _Block(32, 8, 1))
        self.coarse = nn.Sequential(nn.Conv2d(32, 64, 3, 2, 1), _Block(64, 4, 2), _Block(64, 4, 2))
        self.merge = nn.Sequential(
            nn.Conv2d(32 + 64 // 4, 12, 3, padding=1),
            nn.Flatten(),
            nn.Linear(12 * _MERGED[0] * _MERGED[1], 512),
        )
        self.lstm = nn.LSTM(512, _HIDDEN, _LAYERS)
        self.last = nn.Linear(_HIDDEN, 1)

    def forward(self, depth: Tensor, drift: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        images = functional.interpolate(depth.flatten(0, 1)[:, None], _INPUT, mode="bilinear")
        fine = self.fine(images)
        coarse = functional.pixel_shuffle(self.coarse(fine), 2)
        fine = functional.interpolate(fine, _MERGED, mode="bilinear")
        features = self.merge(torch.cat([fine, coarse], 1)).reshape(len(depth), -1, 512)
        hidden, cell = state.reshape(-1, 2, _LAYERS, _HIDDEN).permute(1, 2, 0, 3).contiguous()
        with torch.autocast(state.device.type, enabled=False):
            features, after = self.lstm(features.float(), (hidden, cell))
        return self.last(features), torch.stack(after).permute(2, 0, 1, 3).flatten(1)


class _Block(nn.Module):
    """Attention to a shrunken copy of the image, then a feed-forward with a convolution in it."""

    def __init__(self, width: int, shrink: int, heads: int) -> None:
        super().__init__()
        wide, self._heads = _EXPANSION * width, heads
        self.query, self.mix = nn.Conv2d(width, width, 1), nn.Conv2d(width, width, 1)
        self.key_and_value = nn.Sequential(
            nn.Conv2d(width, width, shrink, shrink),
            nn.GroupNorm(1, width),
            nn.Conv2d(width, 2 * width, 1),
        )
        self.feed_forward = nn.Sequential(
            nn.Conv2d(width, wide, 1),
            nn.Conv2d(wide, wide, 3, padding=1, groups=width),
            nn.GELU(),
            nn.Conv2d(wide, width, 1),
        )
        self.norm = nn.GroupNorm(1, width)

    def forward(self, image: Tensor) -> Tensor:
        query, key, value = (
            each.reshape(len(image), self._heads, image.shape[1] // self._heads, -1).transpose(2, 3)
            for each in (self.query(image), *self.key_and_value(image).chunk(2, 1))
        )
        attended = functional.scaled_dot_product_attention(query, key, value)
        image = image + self.mix(attended.transpose(2, 3).reshape(image.shape))
        return self.norm(image + self.feed_forward(image))
