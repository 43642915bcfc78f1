"""The sync stage."""

from typing import Any

from evdata.core.clock import Clock
from evdata.core.errors import FormatError, RefusedError
from evdata.store.change import Change, Outcome
from evdata.store.recording import Recording
from evdata.sync.alignment import stored
from evdata.sync.estimate import estimate
from evdata.sync.stages import Sync
from evdata.sync.views import Views


def sync(recording: Recording, options: Sync) -> Outcome:
    if options.offset_us is not None:
        return _declare(recording, options.stream, options.offset_us)
    events = recording.events().name
    names = [recording.frames(options.stream).name] if options.stream else recording.names("frames")
    entries: dict[str, Any] = {}
    lines, facts = [], {}
    for name in names:
        device, before = recording.record.streams[name].device, recording.clock(name)
        # A clock that the hardware or the user vouches for is only checked.
        is_known = before.method in ("reference", "given") and not (
            options.stream and before.method == "given"
        )
        try:
            views = Views(recording, events, name)
            clock, curve, warp = estimate(views, before if is_known else None)
        except RefusedError as error:
            if not is_known:
                raise RefusedError(
                    f"cannot sync {name}: {error}; give the offset with --offset-us, or record "
                    "with a hand wave in view"
                ) from None
            entries[f"syncs/{name}"] = None
            lines.append(f"{name} keeps its clock, which ZNCC cannot check: {error}")
            continue
        entries[f"syncs/{name}"] = curve
        entries[f"alignments/{name}"] = None if views.is_aligned else stored(views, warp)
        quality = f"+- {curve.uncertainty_us / 1000:.2f} ms, ZNCC {curve.zncc:.2f}"
        if is_known:
            disagreement_ms = (curve.offset_us - before.offset_us) / 1000
            lines.append(
                f"{name} keeps its clock; ZNCC differs by {disagreement_ms:+.2f} ms {quality}"
            )
        else:
            entries.setdefault(f"clocks/{device}", clock)
            drift = f", drift {clock.drift_ppm:+.1f} ppm" if clock.drift_ppm else ""
            lines.append(f"{name} is offset by {clock.offset_us / 1000:+.2f} ms {quality}{drift}")
        facts[name] = (before if is_known else clock).model_dump() | {"zncc": curve.zncc}
    if not entries:
        return Outcome("no frames to sync")
    change = Change({recording.name: entries})
    return Outcome("; ".join(lines), {"streams": facts}, change, inputs=("streams", "rig"))


def _declare(recording: Recording, stream: str | None, offset_us: int) -> Outcome:
    streams = recording.record.streams
    free = [
        n for n in ([stream] if stream else streams) if recording.clock(n).method != "reference"
    ]
    devices = {streams[name].device for name in free}
    recording.events()
    if len(devices) != 1:
        raise FormatError(
            f"{recording.name} has {len(devices)} clocks that --offset-us could set; name a stream "
            "of one, other than the events, with --stream"
        )
    clock = Clock(method="given", offset_us=offset_us)
    entries = {f"clocks/{devices.pop()}": clock} | {f"syncs/{name}": None for name in free}
    facts = {"streams": {name: clock.model_dump() for name in free}}
    summary = f"{free[0]} is offset by {offset_us / 1000:+.2f} ms, as given"
    return Outcome(summary, facts, Change({recording.name: entries}))
