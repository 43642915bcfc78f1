"""Carries boxes from one camera to another."""

import numpy as np

from evdata.core.boxes import Origin, area, clip, corners, sides, with_corners
from evdata.core.camera import Floats
from evdata.core.errors import FormatError, NotReadyError, not_found, suggest
from evdata.core.labels import Labels, within
from evdata.core.rig import Rig
from evdata.core.samples import Rows, Times
from evdata.label.stages import LabelTransfer
from evdata.label.tighten import tighten
from evdata.label.tracking import resample
from evdata.store.change import Outcome
from evdata.store.labelled import labelled
from evdata.store.recording import Recording

_NEAREST_OBJECT_M = 1.0
_MIN_VISIBLE_SHARE = 0.1
_ALONG_EDGE = np.linspace(0, 1, 9)
_OUTLINE = np.array([point for s in _ALONG_EDGE for point in ((s, 0), (s, 1), (0, s), (1, s))])


def transfer(recording: Recording, options: LabelTransfer) -> Outcome:
    source, target = _source(recording, options), options.to
    inputs = [
        f"labels/{options.source}",
        f"streams/{target}",
        *recording.clocks_between(source.stream, target),
    ]
    boxes, times = _at_target_times(recording, source, target, options.max_gap_ms * 1000)
    parallax_px = 0.0
    if not recording.share_pixels(source.stream, target):
        rig = _rig(recording, source.stream, target)
        boxes = _warped(boxes, rig, source.stream, target, options.distance_m or np.inf)
        baseline = np.linalg.norm(rig.transform(source.stream, target)[:3, 3])
        parallax_px = float(rig[target].focal[0] * baseline / _NEAREST_OBJECT_M)
        inputs.append("rig")
    boxes["origin"][boxes["origin"] != Origin.INTERPOLATED] = Origin.TRANSFERRED
    fitted = 0
    if options.tighten and target in recording.names("events") and len(times) > 1:
        boxes, fitted = tighten(
            boxes, recording.events(target), int(np.median(np.diff(times))), parallax_px
        )
    labels = Labels.of(target, source.classes, boxes, times)
    outcome = labelled(recording, options.name, labels, inputs, fitted_to_events=fitted)
    outcome.facts["parallax_px_at_1m"] = round(parallax_px, 1)
    return outcome


def _source(recording: Recording, options: LabelTransfer) -> Labels:
    if options.source not in recording.labels:
        hint = suggest(options.source, recording.labels) if len(recording.labels) else ""
        raise NotReadyError(
            f"{recording.name} has no labels {options.source!r}; "
            f"{hint or 'run `evdata label detect` or `evdata label import`'}"
        )
    if options.source == (options.name or options.to):
        raise FormatError(f"this would overwrite its own source {options.source!r}; give --name")
    if options.to not in (cameras := recording.names("events") + recording.names("frames")):
        raise not_found("camera stream", options.to, cameras, recording.name)
    return recording.labels[options.source]


def _rig(recording: Recording, source: str, target: str) -> Rig:
    rig = recording.rig
    for name in (source, target):
        if rig[name].size != recording[name].size:
            raise NotReadyError(
                "{} of {} is {}x{}, but its rig was calibrated at {}x{}; tie it to another with "
                "`evdata rig assign`".format(
                    name, recording.name, *recording[name].size, *rig[name].size
                )
            )
    return rig


def _at_target_times(
    recording: Recording, source: Labels, target: str, max_gap_us: float
) -> tuple[Rows, Times]:
    """The boxes at the instants that the target has, and those instants."""
    step = np.median(np.diff(source.times)) if len(source.times) > 1 else 0
    frame_streams = [name for name in (target, source.stream) if name in recording.names("frames")]
    grid = recording[frame_streams[0]].times if frame_streams else source.times
    if target in frame_streams:
        looked_at = grid[source.covers(grid)]
    else:
        looked_at, grid = source.times, np.union1d(grid, source.times)
    # Neighbouring boxes are one step apart, and that is no gap.
    boxes = resample(source.boxes, grid, max_gap_us + 1.5 * step * (target in frame_streams))
    times = np.union1d(looked_at, boxes["t"])
    streams = recording.record.streams
    if streams[source.stream].device != streams[target].device:
        span = np.array([recording[target].span])
        boxes, times = boxes[within(boxes["t"], span)], times[within(times, span)]
    if not len(times):
        raise NotReadyError(
            f"the labels and {target} of {recording.name} do not overlap in time; check the sync"
        )
    return boxes, times


def _warped(boxes: Rows, rig: Rig, source: str, target: str, distance: float) -> Rows:
    """Whole outlines are warped, because distortion bends a box's edges past its corners."""
    edges = corners(boxes)
    outlines = edges[:, None, :2] + _OUTLINE * sides(edges)[:, None]
    points: Floats = rig.warp(source, target, outlines - 0.5, distance) + 0.5
    hulls = np.hstack([np.fmin.reduce(points, axis=1), np.fmax.reduce(points, axis=1)])
    seen = clip(hulls, rig[target].size)
    return with_corners(boxes, seen)[area(seen) > _MIN_VISIBLE_SHARE * area(hulls)]
