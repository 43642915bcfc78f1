"""Surfaces that fade with nearby events rather than with time, and so do not depend on speed."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evdata.core.events import Events
from evdata.represent.ages import Ages
from evdata.represent.base import Surface
from evdata.represent.checks import check_number, check_whole

_MAX_RADIUS = 100
_MAX_DECAY = 0.9999
"""The slowest that reaches black within the 65,535 events that an age can count."""


@dataclass(frozen=True)
class _Ordinal(Surface):
    radius: int

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("radius", self.radius, 1, _MAX_RADIUS)

    def surface(self) -> NDArray[np.uint8]:
        return self._ages.image()

    def at(self, x: ArrayLike, y: ArrayLike) -> NDArray[np.uint8]:
        """`surface()[y, x]`, without drawing the rest."""
        return self._ages.at(x, y)

    @abstractmethod
    def _levels(self) -> NDArray[np.floating]:
        """A pixel's value after 0, 1, 2... events around it, down to black."""

    @cached_property
    def _ages(self) -> Ages:
        return Ages(self._shape, self.radius, np.rint(self._levels()).astype(np.uint8))

    def _update(self, events: Events) -> None:
        self._ages.update(self._seen(events))


@dataclass(frozen=True)
class Eros(_Ordinal):
    """The exponential reduced ordinal surface, (h, w) uint8.

    An event multiplies the pixels within `radius` of it by `decay`, and sets its own to 255. The
    default decay is `0.3 ** (1 / radius)`, as in the table tennis paper.
    """

    radius: int = 10
    decay: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.decay is not None:
            check_number("decay", self.decay, 0.001, _MAX_DECAY)

    def _levels(self) -> NDArray[np.floating]:
        decay = self.decay or 0.3 ** (1 / self.radius)
        return 255 * decay ** np.arange(np.log(0.49 / 255) / np.log(decay) + 1)


@dataclass(frozen=True)
class Tos(_Ordinal):
    """The threshold-ordinal surface of Glover et al. (2021), (h, w) uint8.

    An event lowers the pixels within `radius` of it by 1, and sets its own to 255. A pixel more
    than `threshold` below 255 becomes 0. The default is twice the neighbourhood's width.
    """

    radius: int = 3
    threshold: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threshold is not None:
            check_whole("threshold", self.threshold, 1, 254)

    def _levels(self) -> NDArray[np.floating]:
        threshold = self.threshold or min(2 * (2 * self.radius + 1), 254)
        return np.r_[255.0 - np.arange(threshold + 1), 0]
