"""Undistorting, cropping and scaling, done to events so that no full-size frame is needed."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from evdata.core.boxes import area, clip, corners, with_corners
from evdata.core.camera import Camera, Floats
from evdata.core.errors import FormatError
from evdata.core.events import MAX_SENSOR_SIDE, Events, check_size
from evdata.core.jit import kernel
from evdata.core.model import Size
from evdata.core.samples import Rows
from evdata.represent.cells import Columns, locate
from evdata.represent.checks import check_number, check_on_sensor, check_whole

Coordinates = NDArray[np.uint16]

_OUTSIDE = 0xFFFF
_POINTS_ON_A_SIDE = 9


@dataclass(frozen=True, kw_only=True)
class View:
    """Undistorts, then crops, then scales. An event moves to the pixel that holds its centre."""

    undistort: Camera | None = None
    """The result is what a pinhole camera with the same matrix would see."""
    crop: tuple[int, int, int, int] | None = None
    """x, y, w, h. What lies beyond the sensor stays empty."""
    scale: float | None = None
    size: Size | None = None
    """The width and height to scale to."""
    swap_polarity: bool = False
    after: "View | None" = None
    """A view that is applied first."""

    def __post_init__(self) -> None:
        if self.crop is not None:
            if len(self.crop) != 4:
                raise FormatError(f"the crop is {self.crop!r}; give x, y, w, h")
            for name, value in zip("xywh", self.crop, strict=True):
                least = 1 if name in "wh" else -MAX_SENSOR_SIDE
                check_whole(f"the crop's {name}", value, least, MAX_SENSOR_SIDE)
            object.__setattr__(self, "crop", tuple(map(int, self.crop)))
        if self.size is not None:
            object.__setattr__(self, "size", check_size(self.size))
        if self.scale is not None:
            check_number("scale", self.scale, 0.001, 8)
            if self.size:
                raise FormatError("a view has both a scale and a size; give one of them")

    def size_for(self, sensor: Size) -> Size:
        """The width and height of the result."""
        _, _, width, height = self._region(self.after.size_for(sensor) if self.after else sensor)
        if self.scale:
            return check_size(
                (max(round(width * self.scale), 1), max(round(height * self.scale), 1))
            )
        return self.size or (width, height)

    def __call__(self, events: Events) -> Events:
        if self.after:
            events = self.after(events)
        check_on_sensor(events)
        (t, x, y, p), sensor = events.columns, events.size
        if self.undistort:
            x, y = _lens_table(self._camera(sensor)).take(locate(events), axis=0).T
        size, columns, rows = _tables(self, sensor)
        moved, swap = Events.allocate(len(t), size), int(bool(self.swap_polarity))
        return moved[: _move((t, x, y, p), columns, rows, swap, moved.columns)]

    def boxes(self, boxes: Rows, sensor: Size) -> Rows:
        """Boxes as they lie in the result: clipped to it, and without those outside it."""
        if self.after:
            boxes, sensor = self.after.boxes(boxes, sensor), self.after.size_for(sensor)
        edges = corners(boxes)
        if self.undistort:
            edges = _undistorted_edges(self._camera(sensor), clip(edges, sensor))
        (x, y, width, height), size = self._region(sensor), _tables(self, sensor)[0]
        edges = clip((clip(edges, sensor) - (x, y) * 2) * (size * 2) / ((width, height) * 2), size)
        return with_corners(boxes, edges)[area(edges) > 0]

    def _region(self, sensor: Size) -> tuple[int, int, int, int]:
        return self.crop or (0, 0, *sensor)

    def _camera(self, sensor: Size) -> Camera:
        assert self.undistort
        if self.undistort.size != sensor:
            raise FormatError(
                "the camera is calibrated at {}x{}, and the events are {}x{}; "
                "use their own camera".format(*self.undistort.size, *sensor)
            )
        return self.undistort


@lru_cache(16)
def _tables(view: View, sensor: Size) -> tuple[Size, Coordinates, Coordinates]:
    """The result's size, and where each column and row goes. One more stands for off the sensor."""
    region, size = view._region(sensor), replace(view, after=None).size_for(sensor)
    tables = []
    for axis in (0, 1):
        twice_centre = 2 * (np.arange(sensor[axis] + 1) - region[axis]) + 1
        moved = twice_centre * size[axis] // (2 * region[2 + axis])
        moved[(moved < 0) | (moved >= size[axis])] = moved[-1] = _OUTSIDE
        tables.append(moved.astype(np.uint16))
    return size, tables[0], tables[1]


@lru_cache(16)
def _lens_table(camera: Camera) -> Coordinates:
    """Each pixel's undistorted x and y, or the sensor's size where that lies off it."""
    pixels = np.indices(camera.size[::-1])[::-1].reshape(2, -1).T
    ideal = np.rint(_undistorted(camera, pixels))
    return np.where((ideal >= 0) & (ideal < camera.size), ideal, camera.size).astype(np.uint16)


def _undistorted(camera: Camera, pixels: Floats) -> Floats:
    rays = camera.unproject(pixels)
    ahead = np.where(rays[..., 2:] > 0, rays[..., 2:], np.nan)
    return rays[..., :2] / ahead * camera.focal + camera.centre


def _undistorted_edges(camera: Camera, edges: Floats) -> Floats:
    """The hull of a grid over each box, because straight sides bend."""
    along = np.linspace(edges[:, :2], edges[:, 2:], _POINTS_ON_A_SIDE) - 0.5
    grid = np.stack(np.broadcast_arrays(along[None, ..., 0], along[:, None, :, 1]), -1)
    points = _undistorted(camera, grid) + 0.5
    return np.c_[np.fmin.reduce(points, (0, 1)), np.fmax.reduce(points, (0, 1))]


@kernel
def _move(
    events: Columns, columns: Coordinates, rows: Coordinates, swap: int, moved: Columns
) -> int:
    """Return how many stay. Each is written, and overwritten if it left: no branch to predict."""
    (t, x, y, p), (new_t, new_x, new_y, new_p), at = events, moved, np.uint64(0)
    for i in range(len(t)):
        column, row = columns[x[i]], rows[y[i]]
        new_t[at], new_x[at], new_y[at], new_p[at] = t[i], column, row, p[i] ^ swap
        at += np.uint64((column | row) < MAX_SENSOR_SIDE)
    return int(at)
