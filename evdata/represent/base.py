"""What the store needs to know about a representation to render it without building `Events`."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evdata.core.events import Events
from evdata.core.model import Size


class Accumulator(ABC):
    """A representation that ignores timestamps, and so can be fed chunk by chunk."""

    @abstractmethod
    def start(self, size: Size) -> NDArray[Any]:
        """The state before any event."""

    @abstractmethod
    def add(
        self,
        state: NDArray[Any],
        x: NDArray[np.uint16],
        y: NDArray[np.uint16],
        p: NDArray[np.uint8],
    ) -> None: ...

    def finish(self, state: NDArray[Any]) -> NDArray[Any]:
        return state

    def __call__(self, events: Events) -> NDArray[Any]:
        state = self.start(events.size)
        self.add(state, events.x, events.y, events.p)
        return self.finish(state)
