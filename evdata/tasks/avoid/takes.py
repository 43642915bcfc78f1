"""The recordings of a split that have depth on their events' pixels, a window at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evdata.core.errors import NotReadyError
from evdata.core.model import digest
from evdata.core.samples import Times, nearest_index
from evdata.represent import EventMask
from evdata.simulate.forest.flight import PERIOD_US
from evdata.store.dataset import Dataset
from evdata.store.depth_stream import Depth, DepthStream
from evdata.store.recording import Recording
from evdata.tasks.avoid.images import Mask, half_width
from evdata.tasks.samples import Samples
from evdata.tasks.timeline import regular_times

_HOVERING_M_PER_S = 0.1


class Moment(NamedTuple):
    mask: Mask
    """Of the window that ends now, at the sensor's size."""
    depth: Depth | None
    steer: float
    """The command, or NaN where there is none."""


@dataclass(frozen=True)
class Take:
    recording: Recording
    depth: DepthStream
    times: Times
    """A window apart, and on the depth's own times where it has any."""

    def moments(self, with_commands: bool = False) -> Iterator[Moment]:
        events, numbers = self.recording.events(), self.depth.numbers_at(self.times, 0)
        for t, number in zip(self.times.tolist(), numbers, strict=True):
            mask = events.render(EventMask(), t - PERIOD_US, t)
            steer = self._steer(t) if with_commands else np.nan
            yield Moment(mask, self.depth[number] if number >= 0 else None, steer)

    def _steer(self, t: int) -> float:
        commands = self.recording[self.recording.names("commands")[0]]
        command = commands[nearest_index(commands.times, t)]
        speed = np.hypot(*command["velocity"][:2])
        is_usable = abs(command["t"] - t) <= PERIOD_US and speed > _HOVERING_M_PER_S
        return float(command["velocity"][1] / speed) if is_usable else np.nan


class Takes:
    def __init__(self, dataset: Dataset, split: str | None) -> None:
        self._samples = samples = Samples(dataset, split, None, every_us=PERIOD_US)
        self.split = split
        self.all: list[Take] = []
        self.left_out: list[str] = []
        for run in samples.runs:
            first, last = samples[run[0]], samples[run[-1]]
            recording = dataset[first.recording]
            if (depth := _depth_on_events(recording)) is None:
                self.left_out.append(recording.name)
                continue
            span = first.t + PERIOD_US // 4, last.t + PERIOD_US
            times = regular_times(depth.times, span, PERIOD_US)
            times = times[(times >= span[0]) & (times < span[1])]
            if np.isin(times, depth.times).any():
                self.all.append(Take(recording, depth, times))
            else:
                self.left_out.append(recording.name)

    @property
    def contents(self) -> dict[str, str]:
        return {k: v for k, v in self._samples.contents.items() if k not in self.left_out}

    @property
    def fingerprint(self) -> str:
        clocks = [take.recording.record.clocks for take in self.all]
        return digest([self._samples.fingerprint, clocks, self.half_width])

    @property
    def half_width(self) -> float | None:
        """Of the typical event camera, if any is calibrated."""
        lenses = ((take.recording.known_rig, take.recording.events().name) for take in self.all)
        known = [half_width(rig[name]) for rig, name in lenses if rig and name in rig]
        return float(np.median(known)) if known else None

    @property
    def notes(self) -> list[str]:
        names = ", ".join(self.left_out)
        return [f"left out for having no depth on the events' pixels: {names}"] if names else []

    def require_some(self) -> "Takes":
        self._samples.require_some()
        if not self.all:
            raise NotReadyError(
                f"{self.left_out[0]} has no depth on its events' pixels; run `evdata label depth`"
            )
        return self

    def require_commands(self) -> None:
        for take in self.all:
            if not (names := take.recording.names("commands")):
                raise NotReadyError(
                    f"{take.recording.name} has no commands to learn steering from; give "
                    "--learn perception, or recordings from `evdata simulate forest`"
                )
            take.recording.clocks_between(take.recording.events().name, names[0])


def _depth_on_events(recording: Recording) -> DepthStream | None:
    events = recording.events().name
    for name in recording.names("depth"):
        if recording.share_pixels(name, events):
            if changed := recording.changed_inputs(f"streams/{name}"):
                raise NotReadyError(
                    f"{name} of {recording.name} is stale, since {changed[0]} changed; run "
                    "`evdata label depth` again"
                )
            return recording.depth(name)
    return None
