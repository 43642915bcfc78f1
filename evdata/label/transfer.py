"""Carries boxes from one camera to another."""

import numpy as np
from numpy.typing import NDArray

from evdata.core.boxes import (
    NO_TRACK,
    NOT_COUNTED,
    Origin,
    area,
    clip,
    corners,
    sort_boxes,
    with_corners,
)
from evdata.core.camera import Floats
from evdata.core.errors import FormatError, NotReadyError, not_found, suggest
from evdata.core.labels import Labels, within
from evdata.core.model import Size
from evdata.core.samples import Rows, Times
from evdata.label import doubt
from evdata.label.fitting.carry import Carrier, blindness
from evdata.label.fitting.cloud import count_inside
from evdata.label.fitting.placing import place
from evdata.label.fitting.view import View, with_uncovered
from evdata.label.geometry.distance import Distances, from_depth
from evdata.label.geometry.mapping import PixelMap, pixel_map
from evdata.label.stages import LabelTransfer
from evdata.label.tracking import link, resample
from evdata.store.change import Outcome
from evdata.store.labelled import labelled
from evdata.store.recording import Recording

_MIN_VISIBLE_SHARE = 0.1
_USUAL_PERIOD_US, _LONGEST_PERIOD_US = 33_333, 100_000
_PATIENCE_IN_GAPS = 4
_PLACING_ERROR_PX = 0.5
_ALIGNMENT_ERROR_SHARE = 0.02
"""Of the sensor's width."""


def transfer(recording: Recording, options: LabelTransfer) -> Outcome:
    source, target = _source(recording, options), recording[options.to]
    clocks = recording.clocks_between(source.stream, target.name)
    pixels, max_gap_us = pixel_map(recording, source, target.name), options.max_gap_ms * 1000
    boxes, times, grid = _at_target_times(recording, source, target.name, max_gap_us)
    period = int(np.median(np.diff(grid))) if len(grid) > 1 else _USUAL_PERIOD_US
    period = min(period, _LONGEST_PERIOD_US)
    is_on_events = target.name in recording.names("events")
    events = target if is_on_events and options.tighten else None
    if events is not None:
        boxes = _all_tracked(boxes, max_gap_us + period)
    boxes["origin"][boxes["origin"] != Origin.INTERPOLATED] = Origin.TRANSFERRED

    distances = _distances(recording, boxes, source.stream, pixels, options.distance_m)
    placed = place(boxes, grid, pixels, distances, events, period)
    is_guessed = ~placed.is_located & np.isnan(placed.agreement)
    error_px = is_guessed * _unlocated_error_px(pixels, corners(boxes), target.size)
    view = View(pixels, recording[source.stream].size, target.size)
    is_cut = view.cuts(corners(boxes), placed.edges)
    boxes, is_seen = with_corners(boxes, placed.edges), _is_visible(placed.edges, target.size)
    boxes, error_px, agreement = boxes[is_seen], error_px[is_seen], placed.agreement[is_seen]
    boxes["doubt"] = doubt.combined(
        boxes["doubt"], doubt.of_events(boxes, agreement, error_px + _PLACING_ERROR_PX)
    )
    if events is not None and source.stream in recording.names("frames"):
        is_blind = blindness(recording.frames(source.stream))
        free = grid[~_is_edited(recording, options.source, grid) | np.isin(grid, boxes["t"])]
        patience_us, is_cut = _PATIENCE_IN_GAPS * max_gap_us, is_cut[is_seen]
        carrier = Carrier(events, grid, free, is_blind, view, patience_us, period)
        boxes = with_uncovered(carrier.carried(boxes[~is_cut]), boxes[is_cut])
    carried = len(boxes) - len(agreement)

    boxes = boxes[_is_visible(corners(boxes), target.size)]
    boxes = with_corners(boxes, clip(corners(boxes), target.size))
    boxes["support"] = count_inside(target, boxes, period) if is_on_events else NOT_COUNTED
    outcome = labelled(
        recording,
        options.name,
        Labels.of(target.name, source.classes, boxes, times),
        [
            f"labels/{options.source}",
            f"streams/{target.name}",
            *dict.fromkeys([*clocks, *pixels.inputs, *distances.inputs]),
        ],
        fitted_to_events=int(np.isfinite(agreement).sum()),
        carried_on_events=carried,
        without_events=int((boxes["support"] == 0).sum()),
        at_unknown_distance=int(np.count_nonzero(error_px)),
    )
    outcome.facts["mapped_by"] = pixels.by
    outcome.facts["expected_error_px"] = round(float(error_px.max(initial=0)), 1)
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


def _at_target_times(
    recording: Recording, source: Labels, target: str, max_gap_us: float
) -> tuple[Rows, Times, Times]:
    """The boxes at the target's instants, those of them that are labelled, and all of them."""
    step = np.median(np.diff(source.times)) if len(source.times) > 1 else 0
    frame_streams = [name for name in (target, source.stream) if name in recording.names("frames")]
    grid = recording[frame_streams[0]].times if frame_streams else source.times
    if target in frame_streams:
        looked_at = grid[source.covers(grid)]
    else:
        looked_at, grid = source.times, np.union1d(grid, source.times)
    # Neighbouring boxes are one step apart, and that is no gap.
    boxes = resample(
        _without_shared_ids(source.boxes), grid, max_gap_us + 1.5 * step * (target in frame_streams)
    )
    times = np.union1d(looked_at, boxes["t"])
    streams = recording.record.streams
    if streams[source.stream].device != streams[target].device:
        span = np.array([recording[target].span])
        boxes = boxes[within(boxes["t"], span)]
        times, grid = times[within(times, span)], grid[within(grid, span)]
    if not len(times):
        raise NotReadyError(
            f"the labels and {target} of {recording.name} do not overlap in time; check the sync"
        )
    return sort_boxes(boxes), times, grid


def _without_shared_ids(boxes: Rows) -> Rows:
    """An id that two boxes have at once names no track. They must be sorted."""
    ids, boxes = boxes["track_id"], boxes.copy()
    is_repeat = (np.diff(boxes["t"]) == 0) & (np.diff(ids) == 0)
    boxes["track_id"][np.isin(ids, ids[1:][is_repeat])] = NO_TRACK
    return boxes


def _all_tracked(boxes: Rows, max_gap_us: float) -> Rows:
    """Fitting needs each box's motion, so those that came without a track get one."""
    is_loose = boxes["track_id"] == NO_TRACK
    linked = link(boxes[is_loose], int(max_gap_us))
    linked["track_id"] += boxes["track_id"].max(initial=0)
    return sort_boxes(np.concatenate([boxes[~is_loose], linked]))


def _distances(
    recording: Recording, boxes: Rows, stream: str, pixels: PixelMap, given_m: float | None
) -> Distances:
    if pixels.by == "rig" and given_m is None:
        return from_depth(recording, boxes, stream)
    nearness = 1 / given_m if given_m and pixels.by == "rig" else np.nan
    return Distances(np.full(len(boxes), nearness), np.full(len(boxes), np.isfinite(nearness)))


def _unlocated_error_px(pixels: PixelMap, edges: Floats, size: Size) -> Floats:
    """How far off a box is if its object, taken to be far away, is at one metre."""
    if pixels.by == "alignment":
        return np.full(len(edges), _ALIGNMENT_ERROR_SHARE * size[0])
    return np.linalg.norm(pixels.parallax(edges), axis=1)


def _is_visible(edges: Floats, size: Size) -> NDArray[np.bool_]:
    return area(clip(edges, size)) > _MIN_VISIBLE_SHARE * area(edges)


def _is_edited(recording: Recording, name: str, times: Times) -> NDArray[np.bool_]:
    """What a person has said is in a frame is all that is in it."""
    if (edits := recording.labels.own_edits(name)) is None:
        return np.zeros(len(times), bool)
    return edits.covers(recording.clock(edits.stream).to_device(times))
