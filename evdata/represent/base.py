"""The kinds of representation."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from numpy.typing import NDArray

from evdata.core.errors import FormatError
from evdata.core.events import Events, check_size
from evdata.core.model import Size
from evdata.core.words import dimensions
from evdata.represent.cells import blocks
from evdata.represent.checks import MAX_DURATION_US, check_order, check_whole
from evdata.represent.view import View


@dataclass(frozen=True)
class Representation(ABC):
    """Turns events into an array, after `view` has moved them."""

    view: View | None = field(default=None, kw_only=True)

    @abstractmethod
    def __call__(self, events: Events) -> NDArray[Any]: ...

    def size_for(self, sensor: Size) -> Size:
        """The width and height of the array."""
        return self.view.size_for(sensor) if self.view else sensor

    def planes(self, array: NDArray[Any]) -> NDArray[Any]:
        """A result as (channels, h, w)."""
        return array.reshape(-1, *array.shape[-2:])

    def _seen(self, events: Events) -> Events:
        return self.view(events) if self.view else events


@dataclass(frozen=True)
class Custom(Representation):
    """Any function from `Events` to an array that ends in (h, w)."""

    function: Callable[[Events], NDArray[Any]]

    def __call__(self, events: Events) -> NDArray[Any]:
        return self.function(self._seen(events))


class Accumulator(Representation):
    """Ignores timestamps, so the store feeds it chunk by chunk and never decodes them."""

    def __call__(self, events: Events) -> NDArray[Any]:
        state = self.start(events.size)
        for block in blocks(events):
            self.add(state, block)
        return self.finish(state)

    def start(self, sensor: Size) -> NDArray[Any]:
        return self._blank(*self.size_for(sensor))

    def add(self, state: NDArray[Any], events: Events) -> None:
        self._add(state, self._seen(events))

    def finish(self, state: NDArray[Any]) -> NDArray[Any]:
        return state

    @abstractmethod
    def _blank(self, width: int, height: int) -> NDArray[Any]: ...

    @abstractmethod
    def _add(self, state: NDArray[Any], events: Events) -> None: ...


class Timed(Representation):
    """Measures time by the first and last event before the view, so a crop changes no value."""

    def __call__(self, events: Events) -> NDArray[Any]:
        array = self._blank(*self.size_for(events.size))
        if len(events):
            first = latest = int(events.t[0])
            last = int(events.t[-1])
            check_whole("a window's length in us", abs(last - first), 0, MAX_DURATION_US)
            for block in blocks(events):
                check_order(block.t, latest)
                latest = int(block.t[-1])
                self._add(array, self._seen(block), first, max(last, latest))
        return array

    @abstractmethod
    def _blank(self, width: int, height: int) -> NDArray[Any]: ...

    @abstractmethod
    def _add(self, array: NDArray[Any], events: Events, first: int, last: int) -> None: ...


@dataclass(frozen=True)
class Surface(Representation):
    """Follows a stream through `update`. Called on events, it gives the surface of those alone."""

    size: Size
    """The sensor's."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", check_size(self.size))

    def __call__(self, events: Events) -> NDArray[Any]:
        return replace(self, size=events.size).update(events).surface()

    def update(self, events: Events) -> Self:
        if events.size != self.size:
            raise FormatError(
                f"the events are {dimensions(events.size)}, and the surface is for "
                f"{dimensions(self.size)}; make it with `events.size`"
            )
        if len(events):
            self._update(events)
        return self

    @abstractmethod
    def surface(self) -> NDArray[Any]: ...

    @abstractmethod
    def _update(self, events: Events) -> None: ...

    @cached_property
    def _shape(self) -> tuple[int, int]:
        return self.size_for(self.size)[::-1]
