"""Calibration targets, with the keys of Kalibr's target files.

A board's frame has x to the right, y up and z toward whoever looks at it. Lengths are metres.
"""

from functools import cached_property
from typing import Annotated, Any, NamedTuple, Self

import cv2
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
        return self.model_construct(**self.model_dump() | fields)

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
        return _grid(np.arange(self.target_cols), np.arange(self.target_rows)) * [*self._cell, 1]

    @property
    def pitch(self) -> float:
        return min(self._cell)

    @property
    def parity(self) -> Floats:
        return _alternating(self.target_cols, self.target_rows)

    @property
    def ink(self) -> Ink:
        cells = _grid(np.arange(-1, self.target_cols), np.arange(self.target_rows - 1, -2, -1))
        dark = cells[_alternating(self.target_cols + 1, self.target_rows + 1) > 0, :2]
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
        x, y, z = _grid(np.arange(self.target_cols), np.arange(self.target_rows)).T
        x = 2 * x + y % 2 if self.asymmetric_grid else x
        return np.c_[x, self.target_rows - 1 - y, z] * self.spacing_meters

    @property
    def pitch(self) -> float:
        return self.spacing_meters * (2**0.5 if self.asymmetric_grid else 1)

    @property
    def ink(self) -> Ink:
        radii = np.full(len(self.points), 0.27 * self.pitch)
        return Ink(np.empty((0, 4)), np.c_[self.points[:, :2], radii])


class AprilGrid(Board):
    tag_rows: Annotated[int, Field(ge=2, le=24)]
    tag_cols: Annotated[int, Field(ge=2, le=24)]
    tag_size: Length
    tag_spacing: Annotated[float, Field(ge=0.1, le=1)]
    """As a share of the size."""
    tag_border: Annotated[int, Field(ge=1, le=2)] = 2
    """In cells. Kalibr's is 2, and that of AprilTags elsewhere is 1."""

    @cached_property
    def points(self) -> Floats:
        x, y = (
            (np.arange(count)[:, None] * self.pitch + [0, self.tag_size]).ravel()
            for count in (self.tag_cols, self.tag_rows)
        )
        return _grid(x, y)

    @property
    def pitch(self) -> float:
        return self.tag_size * (1 + self.tag_spacing)

    @property
    def reach(self) -> float:
        return self.tag_size * min(
            1.3 * self.tag_border / self.tags.cells.shape[1], 0.87 * self.tag_spacing
        )

    @cached_property
    def parity(self) -> Floats:
        return _alternating(2 * self.tag_cols, 2 * self.tag_rows)

    @cached_property
    def tags(self) -> Tags:
        origins = _grid(np.arange(self.tag_cols), np.arange(self.tag_rows))[:, None, :2]
        corners = origins * self.pitch + np.array([[0, 1], [1, 1], [1, 0], [0, 0]]) * self.tag_size
        cells = _cells(_dictionary("DICT_APRILTAG_36H11"), len(corners), self.tag_border)
        return Tags(corners, cells[:, ::-1, ::-1], self.tag_border)

    @property
    def ink(self) -> Ink:
        ends = _grid(np.arange(self.tag_cols + 1), np.arange(self.tag_rows + 1))[:, :2] * self.pitch
        return Ink(np.r_[np.c_[ends - self.tag_size * self.tag_spacing, ends], _boxes(self.tags)])


class Charuco(Board):
    squares_x: Annotated[int, Field(ge=3, le=60)]
    squares_y: Annotated[int, Field(ge=3, le=60)]
    square_length: Length
    marker_length: Length
    dictionary: Annotated[str, Field(pattern=r"(?i)^(DICT_)?([4-7]X[4-7]_\d+|ARUCO_ORIGINAL)$")]
    legacy: bool = False
    """Printed by OpenCV before 4.6, whose boards with an even count of rows start with a marker."""

    @model_validator(mode="after")
    def _check_markers(self) -> Self:
        if self.marker_length >= self.square_length:
            raise ValueError("markerLength must be less than squareLength")
        if len(_dictionary(self.dictionary).bytesList) < self.squares_x * self.squares_y // 2:
            raise ValueError(f"{self.dictionary} has too few markers for this board")
        return self

    @cached_property
    def points(self) -> Floats:
        return _grid(np.arange(self.squares_x - 1), np.arange(self.squares_y - 1)) * self.pitch

    @property
    def pitch(self) -> float:
        return self.square_length

    @property
    def reach(self) -> float:
        """The black borders of the two markers beside a corner mirror each other too."""
        margin = (self.square_length - self.marker_length) / 2
        return 2**0.5 * (margin + self.marker_length / self.tags.cells.shape[1])

    @property
    def parity(self) -> Floats:
        return _alternating(self.squares_x - 1, self.squares_y - 1)

    @cached_property
    def tags(self) -> Tags:
        centres = (self._squares(dark=False)[:, None] + 0.5) * self.pitch
        corners = centres + np.array([[-1, 1], [1, 1], [1, -1], [-1, -1]]) * self.marker_length / 2
        return Tags(corners, _cells(_dictionary(self.dictionary), len(corners), border=1), border=1)

    @property
    def ink(self) -> Ink:
        dark = self._squares(dark=True)
        return Ink(np.r_[np.c_[dark, dark + 1] * self.pitch, _boxes(self.tags)])

    def _squares(self, dark: bool) -> Floats:
        cells = _grid(np.arange(-1, self.squares_x - 1), np.arange(self.squares_y - 2, -2, -1))
        is_swapped = self.legacy and self.squares_y % 2 == 0
        return cells[(_alternating(self.squares_x, self.squares_y) > 0) == (dark != is_swapped), :2]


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
        return _grid(np.cumsum([0, *self.marker_spacings]), np.zeros(1))


TARGETS: dict[str, type[Target]] = {
    kind.__name__.lower(): kind for kind in (AprilGrid, Checkerboard, CircleGrid, Charuco, Wand)
}


def _grid(x: NDArray[np.number], y: NDArray[np.number]) -> Floats:
    return np.stack([*np.meshgrid(x, y), np.zeros((len(y), len(x)))], -1).reshape(-1, 3)


def _alternating(cols: int, rows: int) -> Floats:
    return (-1.0) ** np.indices((rows, cols)).sum(axis=0).ravel()


def _dictionary(name: str) -> cv2.aruco.Dictionary:
    code = getattr(cv2.aruco, f"DICT_{name.upper().removeprefix('DICT_')}", None)
    if code is None:
        raise ValueError(f"OpenCV has no dictionary {name}; write it like DICT_5X5_100")
    return cv2.aruco.getPredefinedDictionary(code)


def _cells(dictionary: cv2.aruco.Dictionary, count: int, border: int) -> NDArray[np.bool_]:
    side = dictionary.markerSize + 2 * border
    return (
        np.array([dictionary.generateImageMarker(n, side, None, border) for n in range(count)]) > 0
    )


def _boxes(tags: Tags) -> Floats:
    tag, row, col = np.nonzero(~tags.cells)
    side = (tags.corners[0, 1, 0] - tags.corners[0, 0, 0]) / tags.cells.shape[1]
    lower_left = tags.corners[tag, 0] + np.c_[col, -1 - row] * side
    return np.c_[lower_left, lower_left + side]
