"""Event frames without camera shake, for training, scoring and prediction alike."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from evdata.core import progress
from evdata.core.camera import Camera
from evdata.core.errors import FormatError, RefusedError
from evdata.core.events import Events
from evdata.core.model import Size
from evdata.core.rig import Rig
from evdata.represent.steadying import Gyroscope, steadied
from evdata.store.events.stream import EventStream
from evdata.store.events.windows import Rendered
from evdata.store.recording import Recording
from evdata.tasks.drone.gyro_fit import Fit, fit_mount
from evdata.tasks.samples import Sample, Samples

_STRETCH_US = 30_000_000
"""Short enough for a gyroscope's bias and clock to hold."""
_MAX_HOURS = 12


class Stretch(NamedTuple):
    span: tuple[int, int]
    fit: Fit | None
    refusal: str = ""


class Steadier:
    """For one camera of a recording. Where no fit is sure, the events stay as they are."""

    def __init__(self, recording: Recording, stream: str | None = None) -> None:
        events = recording.events(stream)
        self._gyroscope: Gyroscope | None = None
        try:
            self._gyroscope, delay_us = _gyroscope_of(recording, events)
        except (FormatError, RefusedError) as refusal:
            self.stretches = [Stretch(events.span, None, str(refusal))]
            return
        camera = lens_of(recording.known_rig, events.name, events.size)
        (start, stop), self.stretches = events.span, []
        count = -((start - stop) // _STRETCH_US)
        for span in pairwise(start + (stop - start) * n // count for n in range(count + 1)):
            try:
                fit = fit_mount(events, span, self._gyroscope, camera, delay_us)
            except RefusedError as refusal:
                self.stretches.append(Stretch(span, None, str(refusal)))
            else:
                self.stretches.append(Stretch(span, fit))
                # The next stretch starts from here, and so follows a clock that drifts.
                delay_us = fit.mount.delay_us

    def __call__(self, events: Events, t: int) -> Events:
        """A window's events, as seen with the camera's pose at `t`."""
        fit = self.fit_at(t)
        return (
            steadied(events, t, self._gyroscope, fit.mount) if fit and self._gyroscope else events
        )

    def fit_at(self, t: int) -> Fit | None:
        after = bisect_right(self.stretches, t, key=lambda stretch: stretch.span[0])
        return self.stretches[max(after - 1, 0)].fit

    @property
    def note(self) -> str:
        gains = [each.fit.gain for each in self.stretches if each.fit]
        reason = next((each.refusal for each in self.stretches if each.refusal), "")
        if not gains:
            return f"not steadied, since {reason}"
        rest = f", over {len(gains) / len(self.stretches):.0%} of its length; elsewhere {reason}"
        return f"steadied, {np.mean(gains):.0%} sharper{rest * bool(reason)}"


class SteadySamples(Samples):
    """Each sample's events are turned to the camera's pose at its instant."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        pairs = zip(self._recordings, self._labels, strict=True)
        self._steadiers = {
            recording.name: Steadier(recording, labels.stream)
            for recording, labels in progress.track(pairs, "steady", len(self._recordings))
        }

    @property
    def notes(self) -> list[str]:
        by_note: dict[str, list[str]] = {}
        for name, steadier in self._steadiers.items():
            by_note.setdefault(steadier.note, []).append(name)
        return [f"{', '.join(names)}: {note}" for note, names in by_note.items()]

    def __getitem__(self, number: int) -> Sample:  # type: ignore[override]
        sample = super().__getitem__(number)
        if not (steadier := self._steadiers[sample.recording]).fit_at(sample.t):
            return sample
        return replace(sample, events=_Changed(sample.events, partial(steadier, t=sample.t)))


class _Changed(EventStream):
    """Another stream, with a function applied to whatever is read."""

    def __init__(self, stream: EventStream, change: Callable[[Events], Events]) -> None:
        self.name, self.record, self.clock = stream.name, stream.record, stream.clock
        self._stream, self._change = stream, change

    def count_before(self, t: int) -> int:
        return self._stream.count_before(t)

    def rows(self, start: int, stop: int) -> Events:
        return self._change(self._stream.rows(start, stop))

    def render_rows(
        self, representation: Callable[[Events], Rendered], start: int, stop: int
    ) -> Rendered:
        return representation(self.rows(start, stop))


def _gyroscope_of(recording: Recording, events: EventStream) -> tuple[Gyroscope, int | None]:
    """The camera's own if it has one, and its likely delay where the clocks tell."""
    streams, device = recording.record.streams, events.record.device
    if not (imus := recording.names("imu")):
        raise RefusedError("it has no gyroscope")
    name = next((each for each in imus if streams[each].device == device), imus[0])
    if any(
        stop - start > _MAX_HOURS * 3.6e9 for start, stop in (events.span, recording[name].span)
    ):
        raise RefusedError(f"its times span over {_MAX_HOURS} hours")
    is_timed = streams[name].device == device or all(
        recording.clock(each).method != "unsynced" for each in (name, events.name)
    )
    return Gyroscope(recording[name].rows), 0 if is_timed else None


def lens_of(rig: Rig | None, stream: str, size: Size) -> Camera | None:
    return rig[stream] if rig and stream in rig and rig[stream].size == size else None
