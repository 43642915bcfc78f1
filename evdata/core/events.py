"""Events as four columns."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evdata.core.errors import FormatError
from evdata.core.model import Size

MAX_SENSOR_SIDE = 1 << 15

_TONIC = np.dtype([("x", "<i2"), ("y", "<i2"), ("t", "<i8"), ("p", "i1")])
"""tonic's field order. Its voxel grid writes -1 into `p`, which its own booleans turn into +1."""


class Events:
    """Events of one sensor: `t` in microseconds, `x`, `y`, and `p` (1 brighter, 0 darker).

    Every coordinate lies on the sensor. Polarity may be given as 0/1, -1/1 or booleans.
    """

    __slots__ = ("p", "size", "t", "x", "y")
    t: NDArray[np.int64]
    x: NDArray[np.uint16]
    y: NDArray[np.uint16]
    p: NDArray[np.uint8]
    size: Size

    def __init__(self, t: ArrayLike, x: ArrayLike, y: ArrayLike, p: ArrayLike, size: Size) -> None:
        t, x, y, p = (np.asarray(column) for column in (t, x, y, p))
        if not (t.ndim == 1 and t.shape == x.shape == y.shape == p.shape):
            raise FormatError(
                f"t, x, y and p have shapes {t.shape}, {x.shape}, {y.shape} and {p.shape}; "
                "give four columns of one length"
            )
        self.size = width, height = check_size(size)
        self.t = _whole("t", t, -(2**63), 2**63 - 1, "whole microseconds", np.int64)
        self.x = _whole("x", x, 0, width - 1, f"columns 0 to {width - 1}", np.uint16)
        self.y = _whole("y", y, 0, height - 1, f"rows 0 to {height - 1}", np.uint16)
        self.p = (_whole("p", p, -1, 1, "polarity 0/1 or -1/1", np.int8) > 0).view(np.uint8)

    @classmethod
    def unchecked(
        cls, t: NDArray[Any], x: NDArray[Any], y: NDArray[Any], p: NDArray[Any], size: Size
    ) -> Self:
        """Wrap columns that already have the right types, without a pass over them."""
        events = cls.__new__(cls)
        events.t, events.x, events.y, events.p, events.size = t, x, y, p, size
        return events

    @classmethod
    def allocate(cls, count: int, size: Size) -> Self:
        """Uninitialised columns for a decoder to fill."""
        t, x, y, p = (np.empty(count, dtype) for dtype in ("i8", "u2", "u2", "u1"))
        return cls.unchecked(t, x, y, p, size)

    @classmethod
    def concatenate(cls, blocks: Sequence["Events"], size: Size) -> Self:
        if not blocks:
            return cls.allocate(0, size)
        columns = zip(*(block.columns for block in blocks), strict=True)
        t, x, y, p = (np.concatenate(column) for column in columns)
        return cls.unchecked(t, x, y, p, size)

    @classmethod
    def from_tonic(cls, rows: NDArray[Any], size: Sequence[int]) -> Self:
        """From a structured array. `size` may be tonic's `sensor_size`, with its third number."""
        names = getattr(getattr(rows, "dtype", None), "names", None) or ()
        if missing := [name for name in "txyp" if name not in names]:
            raise FormatError(
                f"the events have no field {missing[0]!r}; give a structured array of t, x, y and p"
            )
        return cls(rows["t"], rows["x"], rows["y"], rows["p"], (size[0], size[1]))

    def to_tonic(self) -> NDArray[Any]:
        """A structured array for tonic's transforms, whose `sensor_size` is `(*size, 2)`."""
        rows = np.empty(len(self), _TONIC)
        rows["t"], rows["x"], rows["y"], rows["p"] = self.columns
        return rows

    @property
    def columns(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any]]:
        return self.t, self.x, self.y, self.p

    def in_time_order(self) -> Self:
        """Sorted by time; equal times keep their order."""
        if not len(self):
            return self
        elapsed = self.t - self.t.min()
        # numpy radix-sorts keys of 16 bits or fewer, several times faster than wider ones.
        return self[np.argsort(elapsed.astype(np.min_scalar_type(elapsed.max())), kind="stable")]

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Self:
        return self.unchecked(self.t[rows], self.x[rows], self.y[rows], self.p[rows], self.size)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Events)
            and self.size == other.size
            and all(map(np.array_equal, self.columns, other.columns))
        )

    def __repr__(self) -> str:
        span = f", {self.t[0]} to {self.t[-1]} us" if len(self) else ""
        return f"<Events: {len(self):,} on {self.size[0]}x{self.size[1]}{span}>"


def check_size(size: Size) -> Size:
    width, height = map(int, size)
    if not (0 < width <= MAX_SENSOR_SIDE and 0 < height <= MAX_SENSOR_SIDE):
        raise FormatError(f"a sensor is 1 to {MAX_SENSOR_SIDE} pixels a side, not {width}x{height}")
    return width, height


def _whole(
    name: str, column: NDArray[Any], low: int, high: int, expected: str, dtype: type
) -> NDArray[Any]:
    if len(column):
        if column.dtype.kind == "f" and (fractional := column != np.rint(column)).any():
            raise FormatError(f"{name} holds {column[fractional][0]}; give {expected}")
        for extreme in (column.min().item(), column.max().item()):
            if not low <= extreme <= high:
                raise FormatError(f"{name} holds {extreme}; give {expected}")
    return np.ascontiguousarray(column, dtype)
