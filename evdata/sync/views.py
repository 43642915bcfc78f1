"""Frames and events brought to one small pixel grid, where they can be compared."""

import math
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.core.events import Events
from evdata.represent.brightness import log_image
from evdata.store.recording import Recording

Picture = NDArray[np.float32]

_MAX_WIDTH = 640


class Views:
    """With a calibration or a shared lens, the frames are also aligned up to parallax."""

    def __init__(self, recording: Recording, events: str, frames: str) -> None:
        self.events, self.frames = recording.events(events), recording.frames(frames)
        self.cell = math.ceil(self.events.size[0] / _MAX_WIDTH)
        self.shape = tuple(math.ceil(side / self.cell) for side in self.events.size[::-1])
        self.shares_lens = recording.share_pixels(events, frames)
        calibrated = not self.shares_lens and recording.is_calibrated(events, frames)
        self.is_aligned = self.shares_lens or calibrated
        self._rig = recording.rig if calibrated else None
        self._changes: dict[int, Picture] = {}

    @cached_property
    def period_us(self) -> int:
        return int(np.median(np.diff(self.frames.own_times)))

    def log_frame(self, number: int) -> Picture:
        (height, width), scale = self.shape, self.shape[1] / self.frames.size[0]
        size = width, height if self.shares_lens else max(round(self.frames.size[1] * scale), 1)
        small = cv2.resize(log_image(self.frames[number]), size, interpolation=cv2.INTER_AREA)
        if self._rig is None:
            return small
        lookup = (self._frame_pixels + 0.5) * np.divide(size, self.frames.size, dtype="f4") - 0.5
        return cv2.remap(small, lookup, None, cv2.INTER_LINEAR)

    def change(self, number: int) -> Picture:
        """The change in log brightness from a frame to the next."""
        if number not in self._changes:
            self._changes[number] = difference(self.log_frame(number), self.log_frame(number + 1))
        return self._changes[number]

    def cells(self, events: Events) -> NDArray[np.int32]:
        """Each event's flat index in the grid."""
        return events.y.astype(np.int32) // self.cell * self.shape[1] + events.x // self.cell

    def picture(
        self, cells: NDArray[np.int32], weights: NDArray[np.float32] | None = None
    ) -> Picture:
        return np.bincount(cells, weights, math.prod(self.shape)).reshape(self.shape).astype("f4")

    @cached_property
    def _frame_pixels(self) -> Picture:
        assert self._rig
        grid = (np.moveaxis(np.indices(self.shape)[::-1], 0, -1) + 0.5) * self.cell - 0.5
        pixels = self._rig.warp(self.events.name, self.frames.name, grid)
        return np.nan_to_num(pixels, nan=-1e4).astype("f4")


def difference(before: Picture, after: Picture) -> Picture:
    """Less its median, which is auto-exposure: the event camera does not see that."""
    change = after - before
    seen = change[::4, ::4][after[::4, ::4] != 0]
    return np.where(after != 0, change - np.median(seen), 0) if len(seen) else change


def blur(picture: Picture, sigma: float) -> Picture:
    return cv2.GaussianBlur(picture, (0, 0), sigma)
