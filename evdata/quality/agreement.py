"""Whether two cameras see the same change at the same place and time.

Patches of one camera's activity are carried through the rig and sought in the event camera's. A
patch fits if it is found about as well where parallax could put it as anywhere else.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.core.camera import pixel_grid
from evdata.represent import Histogram
from evdata.represent.brightness import log_image
from evdata.store.events.stream import EventStream
from evdata.store.recording import Recording

_Picture = NDArray[np.float32]

_MAX_WIDTH = 480
_INSTANTS, _CANDIDATES, _PATCHES = 12, 4, 3
_EVENT_STEP_US = 20_000
_NOISE_LEVEL = 0.1
"""Of log brightness. Smaller changes between frames fire no events."""
_NEAREST_M, _TOLERANCE_CELLS = 0.3, 2
_MIN_SCORE, _FITTING_SHARE = 0.55, 0.8


class _Patch(NamedTuple):
    pixels: _Picture
    corner: tuple[int, int]
    allowed: NDArray[np.bool_]
    """The shifts that parallax explains."""


class Glance(NamedTuple):
    """How one interval's patches match. Scores are correlations."""

    span: tuple[int, int]
    in_place: float
    anywhere: float
    miss_px: float

    @property
    def is_clear(self) -> bool:
        return self.anywhere >= _MIN_SCORE

    @property
    def fits(self) -> bool:
        return self.is_clear and self.in_place >= _FITTING_SHARE * self.anywhere


class Agreement:
    """Of a stream of frames or events with the first event stream, whose pixels it must map to."""

    def __init__(self, recording: Recording, name: str) -> None:
        self._source, self._events = recording[name], recording.events()
        width, height = self._events.size
        self._scale = min(_MAX_WIDTH / width, 1)
        self._size = max(round(width * self._scale), 1), max(round(height * self._scale), 1)
        self._side, self._reach = max(self._size[0] // 14, 4), max(self._size[0] // 5, 4)
        self._rig = None if recording.share_pixels(name, self._events.name) else recording.rig
        self._names = self._events.name, name
        lookup = (pixel_grid(self._size) + 0.5) / self._scale - 0.5
        if self._rig:
            lookup = self._rig.warp(*self._names, lookup)
        self._lookup = np.nan_to_num(lookup, nan=-9).astype(np.float32)
        self._patches = {span: self._patches_of(change) for span, change in self._changes()}

    def glances(self, lag_us: int = 0) -> list[Glance]:
        """With the events taken that much later."""
        glances = []
        for (t0, t1), patches in self._patches.items():
            if patches:
                counts = _counts(self._events, t0 + lag_us, t1 + lag_us)
                seen = _soft(cv2.resize(counts, self._size, interpolation=cv2.INTER_AREA))
                padded = np.pad(seen, self._reach)
                scores = np.array([self._match(padded, patch) for patch in patches])
                clear = scores[scores[:, 1] >= min(_MIN_SCORE, scores[:, 1].max())]
                glances.append(Glance((t0, t1), *np.median(clear, axis=0).tolist()))
        return glances

    def _changes(self) -> list[tuple[tuple[int, int], _Picture]]:
        """What the source saw change, in busy intervals spread over the time that both cover."""
        source, is_events = self._source, isinstance(self._source, EventStream)
        start, stop = np.clip(self._events.span, *source.span).tolist()
        if is_events:
            starts = (
                np.linspace(0, stop - start, _INSTANTS * _CANDIDATES, False).astype(int) + start
            )
            ends, numbers = starts + _EVENT_STEP_US, np.arange(len(starts))
        else:
            starts, ends = source.times[:-1], source.times[1:]
            numbers = np.flatnonzero((starts >= start) & (ends <= stop))
        changes = []
        for stretch in filter(len, np.array_split(numbers, _INSTANTS)):
            candidates = stretch[:: -(-len(stretch) // _CANDIDATES)]
            n = max(candidates, key=lambda n: self._events.count(starts[n], ends[n]))
            span = int(starts[n]), int(ends[n])
            if is_events:
                change = _counts(source, *span)
            else:
                before, after = log_image(source[n]), log_image(source[n + 1])
                change = np.maximum(np.abs(after - before) - _NOISE_LEVEL, 0)
            changes.append((span, change))
        return changes

    def _patches_of(self, change: _Picture) -> list[_Patch]:
        blur = max(round(change.shape[1] / self._size[0]), 1) | 1
        seen = _soft(
            cv2.remap(cv2.blur(change, (blur, blur)), self._lookup, None, cv2.INTER_LINEAR)
        )
        side = self._side
        patches: list[_Patch] = []
        detail = np.square(seen - cv2.blur(seen, (side, side)))
        energy = cv2.blur(detail, (2 * side, 2 * side))[side:-side, side:-side]
        faint = max(0.1 * energy.max(initial=0), 1e-4)
        while len(patches) < _PATCHES and energy.max(initial=0) > faint:
            top, left = map(int, np.unravel_index(energy.argmax(), energy.shape))
            pixels = seen[top : top + 2 * side, left : left + 2 * side]
            patches.append(_Patch(pixels, (left, top), self._parallax(left + side, top + side)))
            energy[
                max(top - 2 * side, 0) : top + 2 * side, max(left - 2 * side, 0) : left + 2 * side
            ] = 0
        return patches

    def _parallax(self, x: int, y: int) -> NDArray[np.bool_]:
        shifts, reach = np.zeros((1, 2)), self._reach
        if self._rig:
            rig, there = self._rig, self._lookup[y, x]
            distances = _NEAREST_M / np.linspace(1e-6, 1, 4)
            path = np.array([rig.warp(*self._names[::-1], there, d) for d in distances])
            shifts = np.nan_to_num(path - path[0]) * self._scale
        canvas = np.zeros((2 * reach + 1,) * 2, np.uint8)
        points = np.rint(np.r_[shifts, shifts[-1:]] + reach).clip(-1e4, 1e4).astype(np.int32)
        cv2.polylines(canvas, [points], False, 1, 2 * _TOLERANCE_CELLS)
        return canvas > 0

    def _match(self, padded: _Picture, patch: _Patch) -> tuple[float, float, float]:
        (left, top), extent = patch.corner, 2 * (self._side + self._reach)
        around = padded[top : top + extent, left : left + extent]
        scores = cv2.matchTemplate(around, patch.pixels, cv2.TM_CCOEFF_NORMED)
        best = np.unravel_index(scores.argmax(), scores.shape)
        miss = np.linalg.norm(np.argwhere(patch.allowed) - best, axis=1).min()
        return scores[patch.allowed].max(), scores.max(), (miss + _TOLERANCE_CELLS) / self._scale


def _counts(stream: EventStream, t0: int, t1: int) -> _Picture:
    """Capped, so that hot pixels weigh little."""
    return np.minimum(stream.render(Histogram(), t0, t1).sum(axis=0, dtype=np.float32), 8)


def _soft(activity: _Picture) -> _Picture:
    return np.sqrt(cv2.GaussianBlur(activity, (0, 0), 1.2))
