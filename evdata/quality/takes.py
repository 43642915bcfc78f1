"""What the recorder and ingest noted as the data came in."""

from collections.abc import Iterator

import numpy as np

from evdata.quality.findings import Finding, accepting, command, cut_out, few, found
from evdata.quality.stages import Kind
from evdata.store.recording import Recording
from evdata.store.takes.records import Cause

_CAUSES: dict[Cause, tuple[Kind, str]] = {
    "dropped": ("drop", "the recorder could not keep up"),
    "skipped": ("drop", "the device or its driver lost data"),
    "stall": ("gap", "the device fell silent while recording"),
    "unplugged": ("gap", "the device failed while recording"),
    "burst": ("saturation", "the event rate leapt tenfold while recording"),
    "no pulses": ("sync", "trigger pulses were expected, and did not come"),
}


def noted(recording: Recording, name: str) -> Iterator[Finding]:
    record, stream = recording.record, recording[name]
    source, (start, stop) = stream.record.source, stream.span
    if source and source.cut_short and stream.record.size:
        message = f"{source.file} was cut short: {source.cut_short}"
        fix = accepting("partial", recording, "or remove it, and ingest a whole copy")
        yield found("partial", recording, name, message, fix, (stop - 1, stop))
    if not record.take:
        return
    if record.take.state == "interrupted" and name == next(iter(recording)):
        fix = accepting("partial", recording, "or record it again")
        message = f"the take was interrupted: {record.take.reason}"
        yield found("partial", recording, name, message, fix, (stop - 1, stop))
    if recording.clock(name).is_synced:
        # A device that failed has its interval after its last sample.
        stop = max(each.span[1] for each in recording.values() if each.clock.is_synced)
    for cause, (kind, message) in _CAUSES.items():
        own = [
            (i.t0, i.t1) for i in record.take.bad_intervals if (i.stream, i.cause) == (name, cause)
        ]
        spans = stream.clock.to_recording(np.reshape(sorted(own), (-1, 2)))
        # What a trim has cut away is no fault any more.
        for span, _ in few(spans[(spans[:, 1] > start) & (spans[:, 0] < stop)]):
            if kind != "sync":
                yield cut_out(kind, recording, name, message, span)
            elif any(c.method in ("host", "unsynced") for c in map(recording.clock, recording)):
                yield found(kind, recording, name, message, command("sync", recording), span)
