"""Random changes to a sample, which its boxes follow."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evdata.core.boxes import area, centres, clip, corners, with_corners
from evdata.core.camera import Floats
from evdata.core.errors import FormatError
from evdata.core.events import check_size
from evdata.core.model import Size
from evdata.core.samples import Rows
from evdata.represent import Representation, View
from evdata.represent.checks import check_number

_MIN_SHARE_IN_CROP = 0.35
_MAX_SHARE_OFF_CENTRE = 0.35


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

    def __post_init__(self) -> None:
        if self.crop is not None:
            if np.shape(self.crop) != (2,):
                raise FormatError(f"the crop is {self.crop!r}; give its width and height")
            object.__setattr__(self, "crop", check_size(self.crop))
        check_number("on_object", self.on_object, 0, 1)
        check_number("zoom", self.zoom, 1, 8)
        check_number("stretch", self.stretch, 1, 100)

    def draw_stretch(self, random: np.random.Generator) -> float:
        return self.stretch ** random.uniform(-1, 1)

    def draw(self, random: np.random.Generator, size: Size, boxes: Rows) -> "Placement":
        *flips, swap = (random.random(3) < 0.5) & [self.flip_x, self.flip_y, self.swap_polarity]
        scale = self.zoom ** random.uniform(-1, 1) * np.where(flips, -1, 1)
        crop = np.array(self.crop or size)
        if len(boxes) and random.random() < self.on_object:
            target = random.choice(centres(corners(boxes)))
            shift = crop * (0.5 + _MAX_SHARE_OFF_CENTRE * random.uniform(-1, 1, 2)) - scale * target
        else:
            # The smaller of the image and the crop lies wholly within the other.
            extent = scale * size
            shift = random.random(2) * (crop - np.abs(extent)) - np.minimum(extent, 0)
        return Placement(self.crop or size, scale, np.rint(shift), bool(swap))


@dataclass(frozen=True)
class Placement:
    """A point goes to `scale * point + shift` in an image of `size`."""

    size: Size
    scale: Floats
    shift: Floats
    swap_polarity: bool

    def boxes(self, boxes: Rows) -> Rows:
        """Clipped, and without those of which little is left."""
        moved = corners(boxes).reshape(-1, 2, 2) * self.scale + self.shift
        whole = np.sort(moved, axis=1).reshape(-1, 4)
        seen = clip(whole, self.size)
        return with_corners(boxes, seen)[area(seen) > _MIN_SHARE_IN_CROP * area(whole)]

    def render(
        self, representation: Representation, sensor: Size, read: Callable[[Representation], Any]
    ) -> NDArray[Any]:
        """(channels, h, w). Only the part that shows is rendered.

        Zooming takes each pixel from the nearest one. Moving the events would leave a grid of
        holes or of doubled counts, which no sensor gives.
        """
        x, y = (
            np.floor((np.arange(side) + 0.5 - shift) / scale).astype(int)
            for side, scale, shift in zip(self.size, self.scale, self.shift, strict=True)
        )
        left, top = min(x[0], x[-1]), min(y[0], y[-1])
        region = left, top, abs(x[-1] - x[0]) + 1, abs(y[-1] - y[0]) + 1
        if self.swap_polarity or region != (0, 0, *representation.size_for(sensor)):
            view = View(crop=region, swap_polarity=self.swap_polarity, after=representation.view)
            representation = replace(representation, view=view)
        planes = representation.planes(read(representation))
        for axis, picks, scale in ((1, y - top, self.scale[1]), (2, x - left, self.scale[0])):
            planes = planes if scale == 1 else planes.take(picks, axis)
        return planes
