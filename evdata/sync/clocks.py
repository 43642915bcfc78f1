"""The sync stage."""

from typing import Any

from evdata.core.clock import Clock
from evdata.core.errors import FormatError, RefusedError
from evdata.store.change import Change, Outcome
from evdata.store.recording import Recording
from evdata.sync.devices import Devices
from evdata.sync.stages import Sync, parse_span

_WAYS_OUT = "give the offset with --offset-us, or declare a shared clock with --wired-to"


def sync(recording: Recording, options: Sync) -> Outcome:
    if options.offset_us is not None or options.wired_to is not None:
        return _declare(recording, options)
    devices = Devices(recording, parse_span(options.span) if options.span else None)
    found, refusals = devices.found, []
    for streams in _streams_by_device(recording, options.stream).values():
        clock, cameras = recording.clock(streams[0]), devices.cameras(streams)
        is_asked_for = bool(options.stream or options.span)
        if clock.method == "reference" or (
            clock.method in ("given", "board") and not options.stream
        ):
            devices.check(cameras, clock)
            continue
        try:
            devices.find([options.stream] if options.stream in cameras[1:] else streams)
        except RefusedError as error:
            name = (cameras or streams)[0]
            if clock.is_synced and not is_asked_for:
                found.lines.append(f"{name} keeps its clock, which cannot be found anew: {error}")
                continue
            wave = "name a stretch with a hand wave with --span, " if cameras else ""
            found.lines.append(f"cannot sync {name}: {error}; {wave}{_WAYS_OUT}")
            if cameras or is_asked_for:
                refusals.append(found.lines[-1])
    # One device's refusal does not cost the others their clocks.
    if refusals and not any(key.startswith("clocks/") for key in found.entries):
        raise RefusedError(refusals[0])
    summary = "; ".join(found.lines) or "all streams are on one clock"
    if not found.entries:
        return Outcome(summary)
    change = _change(recording, found.entries)
    clocks = {f"clocks/{stream.device}" for stream in recording.record.streams.values()}
    inputs = "streams", "rig", *sorted(clocks - set(change.recordings[recording.name]))
    return Outcome(summary, {"streams": found.facts}, change, inputs)


def _streams_by_device(recording: Recording, only: str | None) -> dict[str, list[str]]:
    devices: dict[str, list[str]] = {}
    for name, stream in recording.record.streams.items():
        devices.setdefault(stream.device, []).append(name)
    wanted = only and recording[only].record.device
    return {device: names for device, names in devices.items() if wanted in (None, device)}


def _declare(recording: Recording, options: Sync) -> Outcome:
    if options.wired_to is None:
        clock = Clock(method="given", offset_us=options.offset_us or 0)
        said = f"is offset by {clock.offset_us / 1000:+.2f} ms, as given"
    else:
        lead = recording.clock(options.wired_to)
        if not lead.is_synced:
            raise FormatError(f"{options.wired_to} is not synced itself; sync it first")
        clock = _following(lead, lead.wired_to or options.wired_to)
        said = f"shares the clock of {options.wired_to}, as given"
    free = {
        device: names
        for device, names in _streams_by_device(recording, options.stream).items()
        if recording.clock(names[0]).method != "reference" and clock.wired_to not in names
    }
    if len(free) != 1:
        choices = ", ".join(names[0] for names in free.values())
        raise FormatError(
            f"{recording.name} has several clocks to set; choose from {choices} with --stream"
            if free
            else f"{options.stream or 'every stream'} of {recording.name} is on that clock; "
            "name a stream of another device with --stream"
        )
    ((device, names),) = free.items()
    entries = {f"clocks/{device}": clock} | {f"syncs/{name}": None for name in names}
    facts = {"streams": {name: clock.model_dump() for name in names}}
    return Outcome(f"{options.stream or names[0]} {said}", facts, _change(recording, entries))


def _change(recording: Recording, entries: dict[str, Any]) -> Change:
    """With the clocks that are wired to those that change."""
    streams, followers = recording.record.streams, {}
    for device, clock in recording.record.clocks.items():
        if clock.wired_to and (lead := entries.get(f"clocks/{streams[clock.wired_to].device}")):
            followers[f"clocks/{device}"] = _following(lead, lead.wired_to or clock.wired_to)
    return Change({recording.name: followers | entries})


def _following(lead: Clock, stream: str) -> Clock:
    return lead.model_copy(update={"method": "given", "wired_to": stream})
