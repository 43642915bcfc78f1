"""Random changes to a sample, which its boxes follow."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evdata.core.boxes import area, clip, corners, with_corners
from evdata.core.camera import Floats
from evdata.core.errors import FormatError
from evdata.core.events import Events, check_size
from evdata.core.jit import kernel
from evdata.core.model import Size
from evdata.core.samples import Rows
from evdata.represent import Representation, View
from evdata.represent.checks import check_number
from evdata.represent.selection import select

_MIN_SHARE_IN_CROP = 0.35
_MAX_SHARE_OFF_CENTRE = 0.35
_NOWHERE = np.empty((0, 2))


@dataclass(frozen=True, kw_only=True)
class Augment:
    """Each change is off unless it is asked for."""

    crop: Size | None = None
    """The width and height of a random crop."""
    on_object: float = 0
    """The share of crops that are placed on a box, where there is one."""
    zoom: float = 1
    """The largest factor to zoom in or out by."""
    stretch: float = 1
    """The largest factor to lengthen or shorten the window by, as another speed would."""
    flip_x: bool = False
    flip_y: bool = False
    swap_polarity: bool = False
    """Turns a dark object on a bright ground into its opposite."""
    drop: float = 0
    """The largest share of events to leave out, as a less sensitive sensor would."""
    noise_hz: float = 0
    """The most noise to add, in events per pixel and second."""

    def __post_init__(self) -> None:
        if self.crop is not None:
            if np.shape(self.crop) != (2,):
                raise FormatError(f"the crop is {self.crop!r}; give its width and height")
            object.__setattr__(self, "crop", check_size(self.crop))
        check_number("on_object", self.on_object, 0, 1)
        check_number("zoom", self.zoom, 1, 8)
        check_number("stretch", self.stretch, 1, 100)
        check_number("drop", self.drop, 0, 1)
        check_number("noise_hz", self.noise_hz, 0, 100)

    def draw_sensor(self, random: np.random.Generator) -> "Sensor":
        """Half of the samples lose no events, and half gain no noise."""
        stretch, swap, drop, noise = random.uniform(-1, 1, 4).tolist()
        return Sensor(
            self.stretch**stretch,
            self.swap_polarity and swap > 0,
            self.drop * max(drop, 0),
            self.noise_hz * max(noise, 0),
        )

    def draw_placements(
        self,
        random: np.random.Generator,
        size: Size,
        objects: Floats,
        clutter: Floats = _NOWHERE,
        count: int = 1,
    ) -> "Placements":
        """Crops that are not on one of `objects` go on `clutter`, or without any, anywhere."""
        (flip, place), (zoom, aim, pick) = random.random((2, count, 2)), random.random((3, count))
        signs = np.where(flip < (self.flip_x / 2, self.flip_y / 2), -1, 1)
        scale = self.zoom ** (2 * zoom[:, None] - 1) * signs
        crop, extent = np.array(self.crop or size), scale * size
        # The smaller of the image and the crop lies wholly within the other.
        shift = place * (crop - np.abs(extent)) - np.minimum(extent, 0)
        off_centre = crop * (0.5 + _MAX_SHARE_OFF_CENTRE * (2 * place - 1))
        for points, share in ((clutter, 1), (objects, self.on_object)):
            if len(points):
                aimed = off_centre - scale * points[(pick * len(points)).astype(int)]
                shift = np.where(aim[:, None] < share, aimed, shift)
        return Placements(self.crop or size, scale, np.rint(shift))


@dataclass(frozen=True)
class Sensor:
    """How another sensor, before a faster or slower scene, would have given the same instant."""

    stretch: float = 1
    swap_polarity: bool = False
    drop: float = 0
    noise_hz: float = 0

    def __call__(self, events: Events, random: np.random.Generator) -> Events:
        if self.drop:
            events = select(events, random.random(len(events), np.float32) >= self.drop)
        if self.noise_hz and len(events):
            events = _with_noise(events, self.noise_hz, random)
        t, x, y, p = events.columns
        return Events.unchecked(t, x, y, p ^ 1, events.size) if self.swap_polarity else events


@dataclass(frozen=True)
class Placements:
    """In the nth image of `size`, a point goes to `scale[n] * point + shift[n]`."""

    size: Size
    scale: Floats
    shift: Floats

    def edges(self, edges: Floats) -> tuple[Floats, Floats]:
        """(images, boxes, 4) corners, clipped to each image, and the share of each that is left."""
        moved = edges.reshape(-1, 2, 2) * self.scale[:, None, None] + self.shift[:, None, None]
        whole = np.sort(moved, axis=2).reshape(len(moved), -1, 4)
        seen = clip(whole, self.size)
        return seen, area(seen) / np.maximum(area(whole), 1e-12)

    def boxes(self, boxes: Rows) -> Rows:
        """In the first image: clipped, and without those of which little is left."""
        seen, share = self.edges(corners(boxes))
        return with_corners(boxes, seen[0])[share[0] > _MIN_SHARE_IN_CROP]

    def render(self, representation: Representation, events: Events) -> NDArray[Any]:
        """The first image, as (channels, h, w). Only the part that shows is rendered."""
        ends = (np.array([(0, 0), self.size]) - self.shift[0]) / self.scale[0]
        corner = np.floor(ends.min(0)).astype(int)
        region = *corner.tolist(), *(np.ceil(ends.max(0)).astype(int) - corner).tolist()
        part = replace(representation, view=View(crop=region, after=representation.view))
        within = replace(self, shift=self.shift + self.scale * corner)
        return within.cut(part.planes(part(events)))[0]

    def cut(self, planes: NDArray[Any]) -> NDArray[Any]:
        """(images, channels, h, w), from one (channels, h, w) frame.

        Zooming takes each pixel from the nearest one. Moving the events would leave a grid of
        holes or of doubled counts, which no sensor gives.
        """
        images = np.zeros((len(self.scale), len(planes), *self.size[::-1]), planes.dtype)
        _take_nearest(np.ascontiguousarray(planes), self.scale, self.shift, images)
        return images


def _with_noise(events: Events, rate_hz: float, random: np.random.Generator) -> Events:
    (width, height), first, last = events.size, events.t[0], events.t[-1]
    count = random.poisson(rate_hz * width * height * (last - first) / 1e6)
    # Each takes the time of an event, which keeps the order at the cost of a copy.
    repeats = 1 + np.bincount(random.integers(0, len(events), count), minlength=len(events))
    t = np.repeat(events.t, repeats)
    x, y = (random.integers(0, side, len(t), np.uint16) for side in events.size)
    p, places = random.integers(0, 2, len(t), np.uint8), np.cumsum(repeats) - 1
    x[places], y[places], p[places] = events.x, events.y, events.p
    return Events.unchecked(t, x, y, p, events.size)


@kernel
def _take_nearest(planes: NDArray[Any], scale: Floats, shift: Floats, images: NDArray[Any]) -> None:
    _, channels, height, width = images.shape
    for n in range(len(images)):
        xs = np.floor((np.arange(width) + 0.5 - shift[n, 0]) / scale[n, 0])
        (inside,) = np.nonzero((xs >= 0) & (xs < planes.shape[2]))
        picks, first = xs[inside].astype(np.uint32), inside[0] if len(inside) else 0
        for row in range(height):
            y = int(np.floor((row + 0.5 - shift[n, 1]) / scale[n, 1]))
            for channel in range(channels if 0 <= y < planes.shape[1] else 0):
                source, target = planes[channel, y], images[n, channel, row, first:]
                for i in range(len(picks)):
                    target[i] = source[picks[i]]
