"""The pipeline on two threads, for a camera that does not wait.

One thread filters and updates EROS. The other takes all that has come, fits it, and searches the
latest surface. Where searches fall then depends on timing, so two runs can differ slightly.
"""

import threading
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from evdata.core.events import Events
from evdata.core.model import Size
from evdata.core.samples import Rows
from evdata.represent.selection import Keep, select
from evdata.tasks.ball.see.detector import SLICE_US, Detector, Follower, Judge
from evdata.tasks.ball.see.outlines import Bursts, Cleaner, Outlines

_LONGEST_BACKLOG_US = 100_000
_POLL_S = 0.1


class _Camera:
    def __init__(self, size: Size, judge: Judge | None, bursts: Bursts) -> None:
        self.clean, self.outlines = Cleaner(size, bursts), Outlines(size)
        self.follower = Follower(size, judge)
        self.waiting: list[tuple[Events, Keep]] = []


class LiveDetector:
    skipped = 0
    """How many events the fit has passed over, because it was more than 0.1 s behind."""

    def __init__(
        self, cameras: Mapping[str, Size], judge: Judge | None = None, bursts: Bursts = "trail"
    ) -> None:
        self._cameras = {name: _Camera(size, judge, bursts) for name, size in cameras.items()}
        self._shared = threading.Condition()
        self._has_ended = False
        self._failure: Exception | None = None
        # Loading the kernels takes longer than a camera can wait.
        Detector((1, 1))(Events([0, 1, 2 * SLICE_US], [0] * 3, [0] * 3, [1] * 3, (1, 1)))

    def run(self, packets: Iterable[tuple[str, Events]]) -> Iterator[tuple[str, Events, Rows]]:
        """A camera's name, its newest events and their detections, as soon as there are some."""
        threading.Thread(target=self._update, args=[packets], daemon=True).start()
        try:
            while not self._has_ended or self._due():
                with self._shared:
                    self._shared.wait_for(lambda: self._has_ended or self._due(), _POLL_S)
                for name in self._due():
                    yield name, *self._detect(self._cameras[name])
        finally:
            self._has_ended = True
        if self._failure:
            raise self._failure

    def _due(self) -> list[str]:
        return [name for name, camera in self._cameras.items() if camera.waiting]

    def _update(self, packets: Iterable[tuple[str, Events]]) -> None:
        try:
            for name, events in packets:
                if self._has_ended:
                    break
                if len(events):
                    self._add(self._cameras[name], events)
        except Exception as error:
            self._failure = error
        finally:
            with self._shared:
                self._has_ended = True
                self._shared.notify()

    def _add(self, camera: _Camera, events: Events) -> None:
        clean = select(events, marks := camera.clean(events))
        with self._shared:
            camera.outlines.update(clean)
            camera.waiting.append((events, marks))
            while events.t[0] - camera.waiting[0][0].t[-1] > _LONGEST_BACKLOG_US:
                self.skipped += len(camera.waiting.pop(0)[0])
            self._shared.notify()

    def _detect(self, camera: _Camera) -> tuple[Events, Rows]:
        follower = camera.follower
        with self._shared:
            waiting, camera.waiting = camera.waiting, []
            points = camera.outlines.lit(t := int(waiting[-1][0].t[-1]))
        events = Events.concatenate([packet for packet, _ in waiting], waiting[0][0].size)
        found = follower.follow(events, np.concatenate([marks for _, marks in waiting]), t)
        follower.consult(t)
        if search := follower.due(t):
            follower.search(points, search)
        return events, found
