"""Labelled circles, as the truth that detections are scored against and learnt from."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evdata.core.boxes import Origin
from evdata.core.circles import circles
from evdata.core.errors import NotReadyError
from evdata.core.events import Events
from evdata.core.labels import Labels
from evdata.core.samples import Rows, Times
from evdata.store.recording import Recording
from evdata.tasks.ball.fly.triangulation import circles_at

CLASS = "ball"

_GAP_IN_STEPS = 1.75


class Labelled(NamedTuple):
    """A label set within a stretch of its recording. `None` is the recording's start or end."""

    recording: Recording
    name: str
    t0: int | None = None
    t1: int | None = None

    @property
    def stream(self) -> str:
        return self.recording.labels[self.name].stream

    @property
    def span(self) -> tuple[int, int]:
        start, stop = self.recording[self.stream].span
        return start if self.t0 is None else self.t0, stop if self.t1 is None else self.t1

    def blocks(self) -> Iterator[Events]:
        windows = self.recording[self.stream].windows(count=1 << 19, span=self.span)
        return (window.events() for window in windows)

    def truth(self) -> "Truth":
        if changed := self.recording.labels.stale(self.name):
            raise NotReadyError(
                f"the labels {self.name!r} of {self.recording.name} are stale, since {changed[0]} "
                "changed; run `evdata label ball` again"
            )
        return Truth(self.recording.labels[self.name])


def labelled_in(
    recording: Recording, kind: str, split: str | None, name: str | None = None
) -> list[Labelled]:
    """For each camera of a kind: the set NAME.STREAM or NAME, by default the truth or its own."""
    block, found = recording.block(split), []
    for stream in (n for n, each in recording.record.streams.items() if each.kind == kind):
        names = (f"{name}.{stream}", name) if name else (f"truth.{stream}", stream)
        known = [n for n in names if n in recording.labels and recording.labels[n].stream == stream]
        found += [Labelled(recording, known[0], block.t0, block.t1)] if block and known else []
    return found


class Truth:
    def __init__(self, labels: Labels) -> None:
        self.labels = labels = labels.with_classes([CLASS]) if len(labels.classes) > 1 else labels
        self.circles = circles(labels.boxes)
        self.is_detected = bool((labels.boxes["origin"] == Origin.DETECTED).any())
        self.step_us = float(np.median(np.diff(labels.times))) if len(labels.times) > 1 else 1.0

    def at(self, t: Times) -> tuple[Rows, NDArray[np.bool_]]:
        """The circles, NaN where there is no ball, and where the labels settle that at all.

        Between an instant with the ball and one without, they do not.
        """
        found, times = (
            circles_at(self.circles, t, int(_GAP_IN_STEPS * self.step_us)),
            self.labels.times,
        )
        if not len(times):
            return found, np.zeros(len(t), bool)
        around = np.stack([times.searchsorted(t, "right") - 1, times.searchsorted(t)])
        has_ball = np.isin(times, self.circles["t"])[around.clip(0, len(times) - 1)].any(0)
        return found, self.labels.covers(t) & (np.isfinite(found["x"]) | ~has_ball)
