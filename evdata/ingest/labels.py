"""Imports boxes that were made elsewhere."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from evdata.core.boxes import area, clip, corners
from evdata.core.errors import EvdataError, FormatError, not_found
from evdata.core.labels import Labels, spans_around
from evdata.core.lazy import load
from evdata.core.samples import CAMERA_KINDS, Rows, Times
from evdata.core.stage import Plan
from evdata.formats.labels.label_file import LabelFile, Target
from evdata.formats.labels.registry import companions, recognise
from evdata.ingest import patterns
from evdata.ingest.label_stages import LabelImport
from evdata.store.change import Outcome
from evdata.store.frame_stream import FrameStream
from evdata.store.label_sets import class_names
from evdata.store.labelled import labelled
from evdata.store.recording import Recording
from evdata.store.stream import StreamReader

_MAX_OUTSIDE_SHARE = 0.2
_SPAN_MARGIN_US = 100_000
_SAME_INSTANT_IN_FRAMES = 0.25


class _Job(LabelImport):
    class_files: list[Path]
    """Part of the job's identity, so that a class renamed in one takes effect."""


def plan(options: LabelImport) -> Plan:
    planned, jobs = patterns.plan(options), {}
    for name, job in planned.jobs.items():
        assert isinstance(job, LabelImport)
        jobs[name] = job
        with suppress(EvdataError, OSError):  # the job will fail in its turn, and say why
            jobs[name] = _Job(**dict(job), class_files=companions(job.file))
    return replace(planned, jobs=jobs)


def import_labels(recording: Recording, options: LabelImport) -> Outcome:
    cameras = [name for name, each in recording.record.streams.items() if each.kind in CAMERA_KINDS]
    if options.on not in cameras:
        raise not_found("camera stream", options.on, cameras, recording.name)
    stream = recording[options.on]
    frames = stream if isinstance(stream, FrameStream) else None
    if frames is None and recording.names("frames"):
        frames = recording.frames()  # boxes on events are numbered by the camera's frames
    frame_times = np.empty(0, np.int64) if frames is None else _own_times(frames, stream)
    target = Target(recording.name, stream.size, frame_times, options.first_frame)
    found: LabelFile = load(recognise(options.file).reader)(options.file, target)

    is_blank = not (len(found.boxes) or len(found.times))
    if is_blank and not options.allow_empty:
        raise FormatError(
            f"{options.file} is empty; if nothing is in view, say so with --allow-empty"
        )
    if found.counts_frames and options.offset_us:
        raise FormatError(f"{options.file} counts frames and has no times; leave out --offset-us")
    if not (found.counts_frames or is_blank):
        found = _timed(found, stream, options)
    if is_blank or options.all_frames:
        if frames is None:
            raise FormatError(f"{recording.name} has no frames to mark as empty; ingest its video")
        found = _on_all_frames(found, frame_times)
    inputs = [f"streams/{options.on}"]
    if found.counts_frames and frames is not None:
        inputs += recording.clocks_between(options.on, frames.name)

    _check_in_view(found.boxes, stream, options)
    classes, boxes = _named(found, options)
    boxes["t"] = stream.clock.to_recording(boxes["t"])
    labels = Labels.of(options.on, classes, boxes, stream.clock.to_recording(found.times))
    if frames is not None and (found.counts_frames or frames is stream):
        # Every tenth frame labelled says nothing of the nine between.
        labels = replace(labels, spans=spans_around(labels.times, frames.times))
    return labelled(recording, options.name, labels, inputs, **found.counts)


def _own_times(frames: FrameStream, stream: StreamReader) -> Times:
    return frames.own_times if frames is stream else stream.clock.to_device(frames.times)


def _timed(found: LabelFile, stream: StreamReader, options: LabelImport) -> LabelFile:
    """With the offset added, and on the stream's frames if it has any."""
    boxes = found.boxes.copy()
    boxes["t"] += options.offset_us
    times = np.union1d(found.times + options.offset_us, boxes["t"])
    start, stop = stream.clock.to_device(stream.span).tolist()
    is_outside = (times < start - _SPAN_MARGIN_US) | (times > stop + _SPAN_MARGIN_US)
    if is_outside.mean() > _MAX_OUTSIDE_SHARE:
        raise FormatError(
            f"{options.file} runs from {times[0]} to {times[-1]} us, and {options.on} from {start} "
            f"to {stop}; if the file counts from the stream's start, give --offset-us {start}"
        )
    found = replace(found, boxes=boxes, times=times)
    if not isinstance(stream, FrameStream):
        return found
    found = _snapped(found, stream.own_times)
    if not len(found.times):
        raise FormatError(f"no time in {options.file} is a frame's of {options.on}; check --on")
    return found


def _snapped(found: LabelFile, frame_times: Times) -> LabelFile:
    """Each frame takes the instant nearest to it, if that is near enough to be the same."""
    step = np.median(np.diff(frame_times)) if len(frame_times) > 1 else 0
    halfway = found.times[:-1] + np.diff(found.times) // 2
    nearest = found.times[np.searchsorted(halfway, frame_times)]
    is_near = np.abs(nearest - frame_times) <= _SAME_INSTANT_IN_FRAMES * step
    boxes = found.boxes[np.isin(found.boxes["t"], nearest[is_near])]
    boxes["t"] = frame_times[is_near][np.searchsorted(nearest[is_near], boxes["t"])]
    counts = found.counts | {"boxes_between_frames_left_out": len(found.boxes) - len(boxes)}
    return replace(found, boxes=boxes, times=frame_times[is_near], counts=counts)


def _on_all_frames(found: LabelFile, frame_times: Times) -> LabelFile:
    """With an empty instant at each frame that has no labelled one within half a frame."""
    reach = int(np.median(np.diff(frame_times))) // 2 if len(frame_times) > 1 else 0
    first, stop = np.searchsorted(found.times, [frame_times - reach, frame_times + reach + 1])
    times = np.union1d(found.times, frame_times[first == stop])
    return replace(found, times=times, counts_frames=True)


def _check_in_view(boxes: Rows, stream: StreamReader, options: LabelImport) -> None:
    outside = int((area(clip(corners(boxes), stream.size)) == 0).sum())
    if outside > _MAX_OUTSIDE_SHARE * len(boxes):
        raise FormatError(
            f"{outside} of the {len(boxes)} boxes in {options.file} lie outside the "
            f"{stream.size[0]}x{stream.size[1]} pixels of {options.on}; check --on"
        )


def _named(found: LabelFile, options: LabelImport) -> tuple[list[str], Rows]:
    """The set's classes, and the boxes numbered by them. Classes of one name become one."""
    given, own, boxes = options.names, list(found.classes), found.boxes.copy()
    in_use = np.unique(boxes["class_id"]).tolist()
    needed = max(in_use, default=0) + 1
    if given and needed <= len(own) and all(own[number] in given for number in in_use):
        names = own  # the file's own names, in another order
    else:
        names = given or own or class_names(boxes)
        if moved := [n for n, name in zip(own, names, strict=False) if n != name and n in names]:
            raise FormatError(
                f"{options.file} has the classes {', '.join(own)}, and --names would give the name "
                f"{moved[0]!r} to another; list them in that order"
            )
    if needed > len(names):
        raise FormatError(
            f"{options.file} has class {needed}, counting from 1, but only {len(names)} are "
            "named; name them all with --names"
        )
    classes = {name: n for n, name in enumerate(dict.fromkeys(given or names))}
    boxes["class_id"] = np.array([classes.get(name, 0) for name in names])[boxes["class_id"]]
    return list(classes), boxes
