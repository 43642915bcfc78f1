"""Stores metric depth on another camera's pixels and clock."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from evdata.core import progress
from evdata.core.errors import ConflictError, NotFoundError, NotReadyError, not_found
from evdata.core.labels import within
from evdata.core.model import check_name
from evdata.core.rig import Rig
from evdata.core.samples import Frame
from evdata.formats.source import Source, StreamInfo
from evdata.label.geometry.mapping import cameras
from evdata.label.stages import LabelDepth
from evdata.represent.reprojection import Reprojection
from evdata.store.change import Change, Outcome
from evdata.store.recording import Recording
from evdata.store.writing import write_streams

_Units = NDArray[np.uint16]


def label_depth(recording: Recording, options: LabelDepth) -> Outcome:
    name = check_name("stream", options.name or f"{options.to}.depth")
    if options.to not in (known := recording.names("events") + recording.names("frames")):
        raise not_found("camera stream", options.to, known, recording.name)
    if name in recording and name not in _derived(recording):
        raise ConflictError(f"{name} of {recording.name} is sensor data; give another --name")
    if not (measured := measured_depths(recording)):
        raise NotFoundError(f"{recording.name} has no depth; add it with `evdata ingest`")
    depth, target = recording.depth(options.source or measured[0]), recording[options.to]
    inputs = [f"streams/{depth.name}", *recording.clocks_between(depth.name, target.name)]
    if not recording.share_pixels(depth.name, target.name):
        inputs.append("rig")
    seen = seen_from(recording, depth.name, target.name)
    numbers = np.arange(len(depth))
    if depth.record.device != target.record.device:
        numbers = numbers[within(depth.times, np.array([target.span]))]
    if not len(numbers):
        raise NotReadyError(
            f"{depth.name} and {target.name} of {recording.name} do not overlap in time; "
            "check the sync"
        )
    known_pixels = []

    def packet(number: int) -> tuple[str, Frame]:
        known_pixels.append(np.count_nonzero(units := seen(number)))
        return name, Frame(int(target.clock.to_device(depth.times[number])), units)

    info = StreamInfo(
        "depth",
        target.size,
        target.record.lens,
        host_offset_us=target.record.host_offset_us,
        depth_scale=depth.scale,
    )
    source = Source(
        "depth", "", {name: info}, map(packet, progress.track(numbers.tolist(), "reproject"))
    )
    stream = write_streams(recording, source, {name: name}, target.record.device)[name]
    share = float(np.mean(known_pixels) / np.prod(target.size))
    if not share:
        raise NotReadyError(
            f"none of {depth.name} of {recording.name} lands in {target.name}; check the "
            "calibration and the depth scale"
        )
    return Outcome(
        f"{name}: {len(numbers):,} frames, with {share:.0%} of their pixels known",
        {"stream": name, "frames": len(numbers), "known_share": round(share, 4)},
        Change({recording.name: {f"streams/{name}": stream}}),
        tuple(inputs),
    )


def measured_depths(recording: Recording) -> list[str]:
    return [name for name in recording.names("depth") if name not in _derived(recording)]


def seen_from(recording: Recording, source: str, target: str) -> Callable[[int], _Units]:
    """From the number of a depth frame to its stored units on the target's pixels."""
    depth = recording.depth(source)
    if recording.share_pixels(source, target):
        return depth.raw
    reproject = _reprojection(recording.rig.model_dump_json(), *cameras(recording, source, target))
    return lambda number: reproject(depth.raw(number), depth.scale)


@lru_cache(1)
def _reprojection(rig: str, source: str, target: str) -> Reprojection:
    """Kept for the next recording of the same rig."""
    return Reprojection(Rig.model_validate_json(rig), source, target)


def _derived(recording: Recording) -> list[str]:
    made = recording.record.provenance.items()
    return [key.removeprefix("streams/") for key, how in made if how.stage == "label depth"]
