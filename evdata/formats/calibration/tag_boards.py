"""Boards with tags, which tell their corners apart."""

from functools import cached_property
from typing import Annotated, Self

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from evdata.core.camera import Floats
from evdata.formats.calibration.boards import Board, Ink, Length, Tags, alternating, grid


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
        return grid(x, y)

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
        return alternating(2 * self.tag_cols, 2 * self.tag_rows)

    @cached_property
    def tags(self) -> Tags:
        origins = grid(np.arange(self.tag_cols), np.arange(self.tag_rows))[:, None, :2]
        corners = origins * self.pitch + np.array([[0, 1], [1, 1], [1, 0], [0, 0]]) * self.tag_size
        cells = _cells(_dictionary("DICT_APRILTAG_36H11"), len(corners), self.tag_border)
        return Tags(corners, cells[:, ::-1, ::-1], self.tag_border)

    @property
    def ink(self) -> Ink:
        ends = grid(np.arange(self.tag_cols + 1), np.arange(self.tag_rows + 1))[:, :2] * self.pitch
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
        return grid(np.arange(self.squares_x - 1), np.arange(self.squares_y - 1)) * self.pitch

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
        return alternating(self.squares_x - 1, self.squares_y - 1)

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
        cells = grid(np.arange(-1, self.squares_x - 1), np.arange(self.squares_y - 2, -2, -1))
        is_swapped = self.legacy and self.squares_y % 2 == 0
        return cells[(alternating(self.squares_x, self.squares_y) > 0) == (dark != is_swapped), :2]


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
