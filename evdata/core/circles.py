"""Circles, which are stored, reviewed and exported as the squares around them."""

import numpy as np
from numpy.typing import ArrayLike

from evdata.core.boxes import centres, corners, make_boxes
from evdata.core.samples import Rows, make_rows

CIRCLE = np.dtype([("t", "<i8"), ("x", "<f8"), ("y", "<f8"), ("radius", "<f8")])
"""The centre is a point, so pixel centres are on integers, where a box has pixel edges there."""


def from_circles(x: ArrayLike, y: ArrayLike, radius: ArrayLike, **fields: ArrayLike) -> Rows:
    """Boxes. `fields` are those of `make_boxes`, among them `t`."""
    radius = np.asarray(radius, float)
    left, top = (np.asarray(centre, float) + 0.5 - radius for centre in (x, y))
    return make_boxes(x=left, y=top, w=2 * radius, h=2 * radius, **fields)


def circles(boxes: Rows) -> Rows:
    """A box that is no square stands for a blurred ball, whose size is the shorter side."""
    x, y = centres(corners(boxes)).T - 0.5
    return make_rows(CIRCLE, boxes["t"], x, y, np.minimum(boxes["w"], boxes["h"]) / 2)
