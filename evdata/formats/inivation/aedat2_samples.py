"""Frames and IMU readings, which AEDAT2 spreads over one address for each value."""

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from evdata.core.errors import FormatError
from evdata.core.jit import kernel
from evdata.core.model import Size
from evdata.core.samples import Frame, Rows, Times
from evdata.core.words import counted, dimensions
from evdata.formats.inivation.common import imu_rows

_Addresses = NDArray[np.uint32]

_IMU_VALUES = 7
_FULL_SCALE = 1 << 15
_DEFAULT_G, _DEFAULT_DEGREES_PER_S = 8, 1000
_UNREAD, _RESET, _DONE = range(3)
_MAX_SIZE = 1024, 512


class ImuAssembler:
    """A reading is seven values in a row: acceleration, temperature and angular velocity."""

    def __init__(self, header: str) -> None:
        self._stated = [
            re.search(pattern, header)
            for pattern in (r'"ImuAccelScaleG(\d{1,4})"', r'"GyroFullScaleDegPerSec(\d{1,4})"')
        ]
        self._addresses, self._t = np.empty(0, np.uint32), np.empty(0, np.int64)
        self.notes: list[str] = []

    def feed(self, addresses: _Addresses, t: Times) -> Rows:
        addresses, t = np.r_[self._addresses, addresses], np.r_[self._t, t]
        self._addresses, self._t = addresses[1 - _IMU_VALUES :], t[1 - _IMU_VALUES :]
        runs = np.arange(len(t) - _IMU_VALUES + 1)[:, None] + np.arange(_IMU_VALUES)
        runs = runs[(addresses[runs] >> 28 & 7 == np.arange(_IMU_VALUES)).all(axis=1)]
        shares = (addresses[runs] >> 12).astype(np.int16) / _FULL_SCALE
        defaults = _DEFAULT_G, _DEFAULT_DEGREES_PER_S
        g, degrees = (int(s[1]) if s else d for s, d in zip(self._stated, defaults, strict=True))
        if len(runs) and not all(self._stated):
            self.notes = [f"no IMU range is stated, so {g} g and {degrees} degrees/s are assumed"]
        return imu_rows(t[runs[:, 0]], shares[:, :3] * g, shares[:, 4:] * degrees)


class FrameAssembler:
    """A pixel is read after its reset and after its exposure. Its brightness is the drop."""

    def __init__(self, size: Size) -> None:
        if size[0] > _MAX_SIZE[0] or size[1] > _MAX_SIZE[1]:
            raise FormatError(
                f"AEDAT2 holds sensors of up to {dimensions(_MAX_SIZE)}; check --size"
            )
        self._levels, self._stages = np.zeros((2, *size[::-1]), np.int16)
        self._tally = np.zeros(4, np.int64)
        self.notes: list[str] = []

    def feed(self, addresses: _Addresses, t: Times) -> Iterator[Frame]:
        while len(t):
            used = _read_pixels(addresses, t, self._levels, self._stages, self._tally)
            addresses, t = addresses[used:], t[used:]
            reads, first_t, elapsed, _ = self._tally.tolist()
            if reads == 2 * self._levels.size:
                self._stages[:] = self._tally[:3] = 0
                # Exposure lies between a pixel's two reads, with either kind of shutter.
                yield Frame(
                    first_t + elapsed // reads, (self._levels[::-1].clip(0) >> 2).astype("u1")
                )
        dropped = self._tally[-1]
        self.notes = [f"left out {counted(dropped, 'incomplete frame')}"] if dropped else []


@kernel
def _read_pixels(
    addresses: _Addresses,
    t: Times,
    levels: NDArray[np.int16],
    stages: NDArray[np.int16],
    tally: NDArray[np.int64],
) -> int:
    """Stop after a frame's last read. `tally` is its reads, first time, time since, and drops."""
    for i, address in enumerate(addresses):
        x, y, cycle = address >> 12 & 0x3FF, address >> 22 & 0x1FF, address >> 10 & 3
        if y >= levels.shape[0] or x >= levels.shape[1]:
            continue
        if cycle == 0:
            if stages[y, x] != _UNREAD:
                # Samples were lost. Clearing costs a frame's worth, so it waits for as much.
                if tally[0] < levels.size // 64:
                    continue
                stages[:], tally[:3], tally[3] = _UNREAD, 0, tally[3] + 1
            levels[y, x], stages[y, x] = address & 0x3FF, _RESET
        elif cycle == 1 and stages[y, x] == _RESET:
            levels[y, x], stages[y, x] = levels[y, x] - (address & 0x3FF), _DONE
        else:
            continue
        tally[1] = tally[1] if tally[0] else t[i]
        tally[0], tally[2] = tally[0] + 1, tally[2] + t[i] - tally[1]
        if tally[0] == 2 * levels.size:
            return i + 1
    return len(addresses)
