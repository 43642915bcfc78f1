"""Depth: lossless uint16 frames with a scale, where 0 means unknown."""

import numpy as np
from numpy.typing import NDArray

from evdata.store.frame_stream import FrameStream

Depth = NDArray[np.float32]


class DepthStream(FrameStream):
    """`stream[i]` is (h, w) float32 metres along the optical axis, and NaN where unknown."""

    @property
    def scale(self) -> float:
        """Metres per stored unit."""
        assert self.record.depth_scale
        return self.record.depth_scale

    def raw(self, number: int) -> NDArray[np.uint16]:
        return super().__getitem__(number)

    def __getitem__(self, number: int) -> Depth:
        return in_metres(self.raw(number), self.scale)


def in_metres(units: NDArray[np.uint16], scale: float) -> Depth:
    return np.where(units > 0, units * np.float32(scale), np.float32(np.nan))
