"""Undistorting, cropping and scaling, done to events so that no full-size frame is needed."""

from dataclasses import dataclass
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
from evdata.represent.cells import locate
from evdata.represent.checks import check_number, check_on_sensor, check_whole
from evdata.represent.selection import Keep, select

Coordinates = NDArray[np.uint16]

_ROUNDING = 1e-6
"""Puts a centre that lies exactly on an edge in the pixel after it."""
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
        return self._size(self.after.size_for(sensor) if self.after else sensor)

    def __call__(self, events: Events) -> Events:
        if self.after:
            events = self.after(events)
        check_on_sensor(events)
        (t, x, y, p), sensor = events.columns, events.size
        if self.undistort:
            places = locate(events)
            x, y = (table.take(places) for table in _lens_tables(self._camera(sensor)))
        region, size = self._region(sensor), self._size(sensor)
        p = p ^ 1 if self.swap_polarity else p
        moved = Events.unchecked(t, np.empty_like(x), np.empty_like(y), p, size)
        _move(x, region[0], region[2], size[0], moved.x)
        _move(y, region[1], region[3], size[1], moved.y)
        if not (self.crop or self.undistort):
            return moved
        inside = np.empty(len(t), np.bool_)
        _find_inside(x, y, *region, *sensor, inside)
        return select(moved, inside)

    def boxes(self, boxes: Rows, sensor: Size) -> Rows:
        """Boxes as they lie in the result: clipped to it, and without those outside it."""
        if self.after:
            boxes, sensor = self.after.boxes(boxes, sensor), self.after.size_for(sensor)
        edges = corners(boxes)
        if self.undistort:
            edges = _undistorted_edges(self._camera(sensor), clip(edges, sensor))
        (x, y, width, height), size = self._region(sensor), self._size(sensor)
        edges = clip((clip(edges, sensor) - (x, y) * 2) * (size * 2) / ((width, height) * 2), size)
        return with_corners(boxes, edges)[area(edges) > 0]

    def _region(self, sensor: Size) -> tuple[int, int, int, int]:
        return self.crop or (0, 0, *sensor)

    def _size(self, sensor: Size) -> Size:
        _, _, width, height = self._region(sensor)
        if self.scale:
            return check_size((round(width * self.scale) or 1, round(height * self.scale) or 1))
        return self.size or (width, height)

    def _camera(self, sensor: Size) -> Camera:
        assert self.undistort
        if self.undistort.size != sensor:
            raise FormatError(
                "the camera is calibrated at {}x{}, and the events are {}x{}; "
                "use their own camera".format(*self.undistort.size, *sensor)
            )
        return self.undistort


@lru_cache(16)
def _lens_tables(camera: Camera) -> Coordinates:
    """Each pixel's undistorted x, and then its y, or the sensor's size where that lies off it."""
    pixels = np.indices(camera.size[::-1])[::-1].reshape(2, -1).T
    ideal = np.rint(_undistorted(camera, pixels))
    ideal = np.where((ideal >= 0) & (ideal < camera.size), ideal, camera.size)
    return np.ascontiguousarray(ideal.T, np.uint16)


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
def _move(old: Coordinates, start: int, length: int, new_length: int, new: Coordinates) -> None:
    """Along one axis, the `length` pixels from `start` become `new_length` pixels."""
    if length == new_length:
        for i in range(len(old)):
            new[i] = old[i] - start
    else:
        scale = new_length / length
        offset = (0.5 - start) * scale + _ROUNDING
        for i in range(len(old)):
            new[i] = np.int32(old[i] * scale + offset)


@kernel
def _find_inside(
    x: Coordinates,
    y: Coordinates,
    left: int,
    top: int,
    w: int,
    h: int,
    width: int,
    height: int,
    inside: Keep,
) -> None:
    """In a region and on the sensor. 16-bit bounds put the most events in a vector."""
    x0, x1 = np.uint16(max(left, 0)), np.uint16(min(max(left + w, 0), width))
    y0, y1 = np.uint16(max(top, 0)), np.uint16(min(max(top + h, 0), height))
    for i in range(len(x)):
        inside[i] = (x0 <= x[i]) & (x[i] < x1) & (y0 <= y[i]) & (y[i] < y1)
