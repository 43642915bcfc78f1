"""The `record` stage."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import Any

from evdata.capture.device import DeviceError
from evdata.capture.devices import KINDS
from evdata.capture.live import LiveView
from evdata.capture.recorder import Recorder, prepare
from evdata.capture.session import stop_signal
from evdata.capture.setup import Attached, attached
from evdata.capture.stages import Record
from evdata.core import progress
from evdata.core.errors import FormatError
from evdata.core.model import check_name
from evdata.core.samples import CAMERA_KINDS
from evdata.store.change import Change, Outcome
from evdata.store.dataset import Dataset
from evdata.store.history import TAKES_FOLDER
from evdata.store.recording import Recording
from evdata.store.takes.records import LOSSES, Take
from evdata.store.takes.sealing import local_root, seal_abandoned
from evdata.store.takes.writer import TakeWriter


def record(dataset: Dataset, options: Record) -> Outcome:
    local_root(dataset)
    seal_abandoned(dataset)
    if options.recording.partition("=")[2].partition(":")[0].lower() in KINDS:
        raise FormatError(f"{options.recording!r} is a device; put the take's name before it")
    next_name(options.recording, [])  # a wrong name is refused before any device is opened
    prepare()
    with attached(options) as rig:
        name = next_name(
            options.recording, [*dataset, *dataset.history.storage.names(TAKES_FOLDER)]
        )
        return record_take(dataset, name, rig, options)


def record_take(dataset: Dataset, name: str, rig: Sequence[Attached], options: Record) -> Outcome:
    with ExitStack() as stack:
        page = None
        if options.preview:
            from evdata.capture.preview import serving

            page = stack.enter_context(serving(rig, options.port))
        stop = stack.enter_context(stop_signal())
        streams = {name: stream for each in rig for name, stream in each.streams.items()}
        recorder = Recorder(rig, TakeWriter(dataset, name, streams, _entries(rig, options)))
        for reader in recorder.readers:
            reader.on_samples = page.offer if page else None
        with progress.listener.get().status() as show:
            view = LiveView(name, recorder.readers, show, recorder.spoolers, local_root(dataset))
            recorder.run(options.seconds, stop, view.update)
    if not (stored := dataset.record(name)).streams:
        dataset.commit(Change(records={name: None}), f"record: {name}, empty")
        reason = stored.take.reason if stored.take else ""
        raise DeviceError(f"nothing was recorded: {reason or 'no data came; run `evdata doctor`'}")
    cameras = [name for name, stream in streams.items() if stream.kind in CAMERA_KINDS]
    return verdict(dataset[name], cameras)


def next_name(wanted: str, taken: Iterable[str]) -> str:
    """`flight` is followed by `flight-02`, and `flight-07` by `flight-08`."""
    used = {name.casefold() for name in taken}
    head, placeholder, tail = wanted.partition("{n}")
    if placeholder:
        digits = "00"
    elif wanted.casefold() not in used:
        return check_name("recording", wanted)
    elif numbered := re.fullmatch(r"(.*?)(\d+)", wanted):
        head, digits = numbered.groups()
    else:
        head, digits = f"{wanted}-", "01"
    pattern = re.compile(rf"{re.escape(head)}(\d+){re.escape(tail)}", re.IGNORECASE)
    last = max([int(digits), *(int(match[1]) for match in map(pattern.fullmatch, used) if match)])
    return check_name("recording", f"{head}{last + 1:0{len(digits)}}{tail}")


def verdict(recording: Recording, cameras: Sequence[str]) -> Outcome:
    """Raises if the take was interrupted."""
    take, streams = recording.record.take, recording.record.streams
    assert take
    spans = [s.parts[-1].t_last - s.parts[0].t_first for s in streams.values()]
    seconds = round(max(spans, default=0) / 1e6, 1)
    counts = {name: stream.count for name, stream in streams.items()}
    kept = ", ".join([f"{seconds} s", *(f"{name} {count:,}" for name, count in counts.items())])
    if take.reason:
        raise DeviceError(f"{recording.name} was interrupted: {take.reason}; it keeps {kept}")
    silent = [name for name in cameras if name not in streams]
    faults = [f"no data from {name}" for name in silent]
    for (stream, cause), count in Counter((b.stream, b.cause) for b in take.bad_intervals).items():
        same = [bad for bad in take.bad_intervals if (bad.stream, bad.cause) == (stream, cause)]
        lost, total_ms = sum(b.lost or 0 for b in same), sum(b.t1 - b.t0 for b in same) / 1e3
        faults.append(
            f"{stream} {cause} ({count}x, {total_ms:,.0f} ms{f', {lost:,} lost' if lost else ''})"
        )
    has_losses = silent or any(bad.cause in LOSSES for bad in take.bad_intervals)
    word = "losses" if has_losses else "warnings" if faults else "good"
    judged = f"with {word}: {', '.join(faults)}" if faults else "good"
    facts = {
        "recording": recording.name,
        "verdict": word,
        "seconds": seconds,
        "streams": counts,
        "bad_intervals": [bad.model_dump() for bad in take.bad_intervals],
    }
    return Outcome(f"{recording.name}: {kept}; {judged}", facts)


def _entries(rig: Sequence[Attached], options: Record) -> dict[str, Any]:
    devices = {
        each.name: each.device.record.model_copy(update={"streams": tuple(each.names.values())})
        for each in rig
    }
    take = Take(started=datetime.now(UTC).isoformat(timespec="seconds"), devices=devices)
    entries: dict[str, Any] = {"take": take} | ({"rig": options.rig} if options.rig else {})
    for each in rig:
        if each.device.source.rig:
            entries[f"own_rigs/{each.name}"] = each.device.source.rig.renamed(each.names)
        if each.device.source.format == "simulated":
            entries["meta/simulated"] = "all"
    return entries | {f"meta/{key}": value for key, value in options.meta.items() if key}
