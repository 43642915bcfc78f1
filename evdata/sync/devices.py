"""Finds or checks one device's clock, from its pictures and any trigger pulses."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evdata.core.clock import UNSYNCED, Clock
from evdata.core.errors import RefusedError
from evdata.core.samples import Times
from evdata.store.recording import Recording
from evdata.sync import triggers
from evdata.sync.estimate import Estimate, estimate
from evdata.sync.films import Span, film_of, timeline_of

_LATENCY_US = 3000
"""How far events may trail a trigger input, which has no latency."""


@dataclass
class Findings:
    entries: dict[str, Any] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)


class Devices:
    """Syncs devices to the first camera that is on the recording's clock."""

    def __init__(self, recording: Recording, span: Span | None) -> None:
        self._recording, self._span, self.found = recording, span, Findings()
        cameras = recording.names("events") + recording.names("frames")
        synced = [name for name in cameras if recording.clock(name).is_synced]
        self.onto = min(synced, key=lambda n: recording.clock(n).method != "reference", default="")

    def cameras(self, streams: list[str]) -> list[str]:
        """The best to sync by first. Depth says least, so it serves only on its own."""
        frames, events, depth = (
            [name for name in self._recording.names(kind) if name in streams]
            for kind in ("frames", "events", "depth")
        )
        return [name for name in frames + events or depth if name != self.onto]

    def find(self, streams: list[str]) -> None:
        recording, cameras = self._recording, self.cameras(streams)
        name, before = (cameras or streams)[0], recording.clock(streams[0])
        seen, refusal = None, "it has no camera, and no pulses that match"
        if cameras:
            try:
                seen = self._estimate(name, before if before.method == "host" else UNSYNCED)
            except RefusedError as error:
                refusal = str(error)
        pulsed = self._by_triggers(streams, seen)
        if (clock := pulsed or (seen and seen.clock)) is None:
            if any(self._pairings(streams)):
                refusal += ", and the trigger pulses fit its times in no one way"
            raise RefusedError(refusal)

        self.found.entries[f"clocks/{recording.record.streams[name].device}"] = clock
        self._keep(name, clock, seen)
        assert clock.uncertainty_us
        line = f"{name} is offset by {clock.offset_us / 1000:+.2f} ms"
        line += f" +- {clock.uncertainty_us / 1000:.2f} ms"
        line += f", drift {clock.drift_ppm:+.1f} ppm" if clock.drift_ppm else ""
        if pulsed:
            line += ", by triggers" + (f"; {_disagreement(seen, clock)}" if seen else "")
        elif seen:
            line += f", ZNCC {seen.curve.zncc:.2f}"
        self.found.lines.append(line)
        self.check(cameras[1:], clock)

    def check(self, cameras: list[str], clock: Clock) -> None:
        """A clock that the hardware or the user vouches for stays as it is."""
        for name in cameras:
            try:
                seen = self._estimate(name, clock)
                self.found.lines.append(f"{name} keeps its clock; {_disagreement(seen, clock)}")
            except RefusedError as error:
                seen = None
                self.found.lines.append(f"{name} keeps its clock, which ZNCC cannot check: {error}")
            self._keep(name, clock, seen)

    def _estimate(self, name: str, before: Clock) -> Estimate:
        if not self.onto:
            raise RefusedError("no events or frames are on the recording's clock")
        film = film_of(self._recording, name, self.onto, self._span)
        return estimate(timeline_of(self._recording, self.onto), film, before)

    def _keep(self, name: str, clock: Clock, seen: Estimate | None) -> None:
        self.found.entries[f"syncs/{name}"] = seen and seen.curve
        self.found.facts[name] = clock.model_dump() | {"zncc": seen and seen.curve.zncc}
        if seen:
            self.found.entries[f"alignments/{name}"] = seen.alignment

    def _by_triggers(self, streams: list[str], seen: Estimate | None) -> Clock | None:
        """The pictures say which pulse is which frame's, and else the pulses' pattern has to."""
        for own, train, listened, is_frames in self._pairings(streams):
            if seen is None:
                if clock := triggers.match_pattern(own, train.starts, listened):
                    return clock
                continue
            reach = max(3 * seen.curve.uncertainty_us, _LATENCY_US)
            # A pulse that lasts as long as the exposure has the frame's time at its middle.
            fits = []
            for into in (0, train.width_us // 2) if is_frames else (0,):
                if clock := triggers.match_near(
                    own, train.starts + into, seen.clock, seen.middle_us
                ):
                    miss = abs(_lead(seen, clock))
                    if miss <= reach:
                        fits.append((miss + (seen.curve.uncertainty_us if into else 0), clock))
            if fits:
                return min(fits, key=lambda fit: fit[0])[1]
        return None

    def _pairings(
        self, streams: list[str]
    ) -> Iterator[tuple[Times, triggers.Train, tuple[int, int], bool]]:
        """The device's own pulses or frames, each with every train on the recording's clock."""
        recording, own = self._recording, []
        for name in streams:
            stream = recording[name]
            if stream.record.kind == "triggers":
                pulses = triggers.trains(stream.rows)
                own += [(stream.clock.to_device(train.starts), False) for train in pulses]
            elif stream.record.kind in ("frames", "depth") and len(stream) >= triggers.MIN_PULSES:
                own.append((stream.own_times, True))
        for name in recording.names("triggers"):
            if name not in streams and recording.clock(name).is_synced:
                device = recording[name].record.device
                spans = [each.span for each in recording.values() if each.record.device == device]
                listened = int(np.min(spans)), int(np.max(spans))
                for train in triggers.trains(recording[name].rows):
                    yield from ((times, train, listened, is_frames) for times, is_frames in own)


def _lead(seen: Estimate, clock: Clock) -> int:
    return int(seen.clock.to_recording(seen.middle_us) - clock.to_recording(seen.middle_us))


def _disagreement(seen: Estimate, clock: Clock) -> str:
    return (
        f"ZNCC differs by {_lead(seen, clock) / 1000:+.2f} ms "
        f"+- {seen.curve.uncertainty_us / 1000:.2f} ms, at {seen.curve.zncc:.2f}"
    )
