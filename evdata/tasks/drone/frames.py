"""What the detector sees, in training and after it."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple, Self

from numpy.typing import NDArray

from evdata import represent
from evdata.core.errors import FormatError, not_found
from evdata.formats.run_folder import Card
from evdata.represent import Representation, View

Frame = NDArray[Any]
"""(channels, h, w), and zero wherever there was no event."""
Scaling = Literal["log", "none", "byte"]
"""How a network takes a frame's values: as log(1 + v), as they are, or divided by 255."""

DEFAULT_WINDOW_US = 33_333

_ANY_SENSOR = 1, 1
# Most counts are 1 to 3, which ultralytics' division by 255 would erase.
_KINDS: dict[str, tuple[Callable[..., Representation], Scaling]] = {
    "histogram": (represent.Histogram, "log"),
    "stacked": (represent.StackedHistogram, "log"),
    "voxels": (represent.VoxelGrid, "none"),
    "time-surface": (represent.TimeSurface, "none"),
    "mask": (represent.EventMask, "none"),
    "intensity": (partial(represent.LeakyIntensity, _ANY_SENSOR), "none"),
    "eros": (partial(represent.Eros, _ANY_SENSOR), "byte"),
    "tos": (partial(represent.Tos, _ANY_SENSOR), "byte"),
}


class Framing(NamedTuple):
    """How events become a network's input. A checkpoint's card holds all of it."""

    name: str = "histogram"
    """A representation, with any of its parameters, as `stacked:bins=5,cutoff=4`."""
    window_us: int = DEFAULT_WINDOW_US
    """Centred on the frame's time, so that a moving object's box lies amid its smear."""
    scale: float = 1
    """The frame's size, as a share of the sensor's."""
    margin: int | None = None
    """The context that the network needs around activity. Without one, it sees whole frames."""
    stride: int = 32
    """The network takes multiples of this many pixels."""
    steady: bool = False
    """Whether camera shake is taken out, where there is a gyroscope."""

    @classmethod
    def of(cls, card: Card) -> Self:
        return cls(card.representation, card.window_us, **card.settings)

    def card_fields(self) -> dict[str, Any]:
        settings = self._asdict()
        name, window_us = settings.pop("name"), settings.pop("window_us")
        return {"representation": name, "window_us": window_us, "settings": settings}

    def representation(self) -> Representation:
        make, _ = self._kind()
        pairs = [pair.split("=") for pair in self.name.partition(":")[2].split(",") if pair]
        try:
            given = {key.strip(): _number(value) for key, value in pairs}
            return make(**given, view=View(scale=self.scale) if self.scale != 1 else None)
        except FormatError:
            raise
        except (TypeError, ValueError):
            raise FormatError(
                f"the representation {self.name!r} has a parameter that is unknown or no number; "
                "write it as stacked:bins=5,cutoff=4"
            ) from None

    def scaling(self) -> Scaling:
        return self._kind()[1]

    def _kind(self) -> tuple[Callable[..., Representation], Scaling]:
        if (kind := self.name.partition(":")[0]) not in _KINDS:
            raise not_found("representation", kind, _KINDS)
        return _KINDS[kind]


def _number(text: str) -> float:
    return int(number) if (number := float(text)).is_integer() else number
