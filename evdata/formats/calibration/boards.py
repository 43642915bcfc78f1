"""Calibration targets, with the keys of Kalibr's target files.

A board's frame has x to the right, y up and z toward whoever looks at it. Lengths are metres.
"""

from functools import cached_property
from typing import Annotated, Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from evdata.core.camera import Floats
from evdata.core.model import Model

Count = Annotated[int, Field(ge=2, le=60)]
Length = Annotated[float, Field(ge=1e-5)]


class Tags(NamedTuple):
    corners: Floats
    """(tags, 4, 2), clockwise from the top left."""
    cells: NDArray[np.bool_]
    """(tags, n, n) from the top left, with the black border. True is white."""
    border: int


class Ink(NamedTuple):
    """What is printed in black."""

    boxes: Floats
    """(n, 4): left, bottom, right, top."""
    discs: Floats = np.empty((0, 3))
    """(n, 3): x, y, radius."""

    @property
    def bounds(self) -> Floats:
        """The lower left and upper right corners."""
        centres, radii = self.discs[:, :2], self.discs[:, 2:]
        corners = np.r_[self.boxes.reshape(-1, 2), centres - radii, centres + radii]
        return np.array([corners.min(axis=0), corners.max(axis=0)])


class Target(Model):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)

    @property
    def points(self) -> Floats:
        """(n, 3): what is measured in images."""
        raise NotImplementedError

    @property
    def symmetries(self) -> list[NDArray[np.intp]]:
        """The orders of the points that a turn of the target could be mistaken for."""
        return [np.arange(len(self.points))]

    def changed(self, **fields: Any) -> Self:
        """An unchecked variant, to try out. `model_copy` would keep the cached geometry."""
        return cast(Self, self.model_construct(**self.model_dump() | fields))

    @property
    def span(self) -> float:
        return float(np.ptp(self.points, axis=0).max())


class Board(Target):
    @property
    def ink(self) -> Ink:
        raise NotImplementedError

    @property
    def pitch(self) -> float:
        """The distance over which the pattern repeats."""
        raise NotImplementedError

    @property
    def reach(self) -> float:
        """The radius within which the pattern is symmetric about each point."""
        return self.pitch / 2

    @property
    def parity(self) -> Floats:
        """For each point, 1 or -1: opposite where black and white are swapped around it."""
        return np.ones(len(self.points))

    @property
    def tags(self) -> Tags | None:
        return None

    @cached_property
    def symmetries(self) -> list[NDArray[np.intp]]:
        flat = (self.points - self.points.mean(axis=0)) @ [1, 1j, 0]
        gaps = (np.abs(flat[:, None] * 1j**turn - flat) for turn in range(1 if self.tags else 4))
        return [gap.argmin(axis=1) for gap in gaps if gap.min(axis=1).max() < self.pitch / 100]


class Checkerboard(Board):
    target_rows: Count
    target_cols: Count
    """Inner corners, as are the rows."""
    row_spacing_meters: Length
    col_spacing_meters: Length

    @cached_property
    def points(self) -> Floats:
        return grid(np.arange(self.target_cols), np.arange(self.target_rows)) * [*self._cell, 1]

    @property
    def pitch(self) -> float:
        return min(self._cell)

    @property
    def parity(self) -> Floats:
        return alternating(self.target_cols, self.target_rows)

    @property
    def ink(self) -> Ink:
        cells = grid(np.arange(-1, self.target_cols), np.arange(self.target_rows - 1, -2, -1))
        dark = cells[alternating(self.target_cols + 1, self.target_rows + 1) > 0, :2]
        return Ink(np.c_[dark * self._cell, (dark + 1) * self._cell])

    @property
    def _cell(self) -> tuple[float, float]:
        return self.col_spacing_meters, self.row_spacing_meters


class CircleGrid(Board):
    target_rows: Count
    target_cols: Count
    spacing_meters: Length
    """Between rows. In an asymmetric grid, the circles of a row are twice as far apart."""
    asymmetric_grid: bool = False

    @cached_property
    def points(self) -> Floats:
        """Row by row from the top, as OpenCV finds them."""
        x, y, z = grid(np.arange(self.target_cols), np.arange(self.target_rows)).T
        x = 2 * x + y % 2 if self.asymmetric_grid else x
        return np.c_[x, self.target_rows - 1 - y, z] * self.spacing_meters

    @property
    def pitch(self) -> float:
        return self.spacing_meters * (2**0.5 if self.asymmetric_grid else 1)

    @property
    def ink(self) -> Ink:
        radii = np.full(len(self.points), 0.27 * self.pitch)
        return Ink(np.empty((0, 4)), np.c_[self.points[:, :2], radii])


class Wand(Target):
    """Three markers in line."""

    marker_spacings: tuple[Length, Length] = (0.13, 0.26)
    """From the first marker to the middle one, and from there to the last."""
    frequency_hz: Annotated[float, Field(ge=50, le=5000)] = 500

    @model_validator(mode="after")
    def _check_ends_differ(self) -> Self:
        if max(self.marker_spacings) < 1.3 * min(self.marker_spacings):
            raise ValueError(
                "the markerSpacings must differ by 30% or more, to tell the ends apart"
            )
        return self

    @property
    def points(self) -> Floats:
        return grid(np.cumsum([0, *self.marker_spacings]), np.zeros(1))


def grid(x: NDArray[np.number], y: NDArray[np.number]) -> Floats:
    return np.stack([*np.meshgrid(x, y), np.zeros((len(y), len(x)))], -1).reshape(-1, 3)


def alternating(cols: int, rows: int) -> Floats:
    return (-1.0) ** np.indices((rows, cols)).sum(axis=0).ravel()
