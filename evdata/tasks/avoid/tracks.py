"""Flights at the network's sizes, in a scratch file, since training reads each many times."""

from collections.abc import Iterable
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from evdata.store.depth_stream import Depth
from evdata.tasks.avoid.architecture import DRIFT_RATE, Architecture
from evdata.tasks.avoid.images import Mask, small_depth, small_mask
from evdata.tasks.avoid.takes import Take

Step = tuple[Mask, Depth | float, float, float]
"""A small mask, small depth, the command to learn, and the one that was flown. NaN is unknown."""


class Tracks:
    """`steps` has the fields mask, depth, steer and drift. Track n begins at `edges[n]`."""

    def __init__(self, architecture: Architecture, file: IO[bytes]) -> None:
        self.architecture, self._file, self.edges = architecture, file, [0]
        self._dtype = np.dtype(
            [
                ("mask", "u1", architecture.mask_size[::-1]),
                ("depth", "f4", architecture.depth_size[::-1]),
                ("steer", "f4"),
                ("drift", "f4"),
            ]
        )
        self.steps: NDArray[Any] = np.empty(0, self._dtype)

    def add(self, track: Iterable[Step]) -> None:
        count, drift = self.edges[-1], 0.0
        self._file.seek(count * self._dtype.itemsize)
        for mask, depth, steer, flown in track:
            self._file.write(np.array((mask, depth, steer, drift), self._dtype).data)
            count, drift = count + 1, drift + DRIFT_RATE * np.nan_to_num(flown - drift)
        if count > self.edges[-1]:
            self._file.flush()
            self.edges.append(count)
            self.steps = np.asarray(np.memmap(self._file, self._dtype, "r", shape=count))

    def add_take(self, take: Take, with_commands: bool) -> None:
        sizes = self.architecture
        self.add(
            (
                small_mask(mask, sizes.mask_size),
                np.nan if depth is None else small_depth(depth, sizes.depth_size),
                steer,
                steer,
            )
            for mask, depth, steer in take.moments(with_commands)
        )
