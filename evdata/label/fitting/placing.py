"""Places a source's tracks in the target camera: warped, moved by their parallax and tightened."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evdata.core import progress
from evdata.core.boxes import OUTWARD, Origin, area, clip, corners, shared_area, sides
from evdata.core.camera import Floats
from evdata.core.samples import Rows, Times
from evdata.label.fitting import locate
from evdata.label.fitting.cloud import Path
from evdata.label.fitting.smoothing import smoothed, smoothed_track
from evdata.label.fitting.tighten import tighten
from evdata.label.geometry.distance import Distances
from evdata.label.geometry.mapping import PixelMap
from evdata.label.tracking import stretches
from evdata.store.events.stream import EventStream

_MIN_DEPTH_SHARE = 0.3
_ELBOW_ROOM_SIZES = 0.1
_MIN_PARALLAX_PX = 0.1


class Placed(NamedTuple):
    edges: Floats
    """Not yet clipped to the sensor; NaN where the target's lens does not see."""
    is_located: NDArray[np.bool_]
    """Whether the parallax is known, from a depth camera, the user or the events."""
    agreement: Floats
    """See `tighten.Fit`."""


def place(
    boxes: Rows,
    grid: Times,
    pixels: PixelMap,
    distances: Distances,
    events: EventStream | None,
    period_us: int,
) -> Placed:
    """`boxes` are in time order. Without `events`, they are only warped."""
    placed = Placed(corners(boxes), np.zeros(len(boxes), bool), np.full(len(boxes), np.nan))
    pieces = stretches(boxes, grid)
    if events is None:
        nearness = np.zeros(len(boxes))
        for rows in pieces:
            if (known := _filled(boxes["t"][rows], distances.nearness[rows])) is not None:
                nearness[rows], placed.is_located[rows] = known, True
        return placed._replace(edges=pixels.boxes(placed.edges, nearness))
    for rows in progress.track(pieces, "locate"):
        own = Distances(distances.nearness[rows], distances.stands_out[rows])
        placed.edges[rows], placed.is_located[rows] = _located(
            boxes[rows], pixels, own, events, period_us
        )
    is_alone = _are_alone(boxes["t"], placed.edges)
    is_alone &= area(clip(placed.edges, events.size)) > 0
    for rows in progress.track(pieces, "tighten"):
        if len(rows := rows[area(placed.edges[rows]) > 0]):
            path = Path(boxes["t"][rows], placed.edges[rows])
            placed.edges[rows], placed.agreement[rows] = tighten(
                events, path, is_alone[rows], period_us
            )
    return placed


def _located(
    track: Rows, pixels: PixelMap, distances: Distances, events: EventStream, period_us: int
) -> tuple[Floats, bool]:
    # A box that only fills a gap says nothing new, but one that was followed in the frames does.
    weights = np.where(track["origin"] == Origin.INTERPOLATED, 0.1, 1.0)
    t, edges = track["t"], smoothed_track(track["t"], corners(track), weights)
    if (sure := _filled(t, np.where(distances.stands_out, distances.nearness, np.nan))) is not None:
        return pixels.boxes(edges, sure), True
    far, parallax = pixels.boxes(edges, np.zeros(len(t))), pixels.parallax(edges)
    is_seen = area(far) > 0
    path = Path(t[is_seen], far[is_seen])
    if not is_seen.any():
        return far, False
    if pixels.by == "alignment":
        if (shifts := locate.misalignment(events, path, period_us)) is not None:
            far[is_seen] += np.tile(shifts, 2)
        return far, shifts is not None
    if np.abs(parallax).max() < _MIN_PARALLAX_PX:
        return far, True
    if (found := locate.nearness(events, path, parallax[is_seen], period_us)) is not None:
        return pixels.boxes(
            edges, np.interp(np.arange(len(t)), np.flatnonzero(is_seen), found)
        ), True
    likely = _filled(t, distances.nearness)
    return (far, False) if likely is None else (pixels.boxes(edges, likely), True)


def _filled(t: Times, nearness: Floats) -> Floats | None:
    """With holes and stray readings replaced, if enough of a track has depth."""
    is_known = np.isfinite(nearness)
    if is_known.mean() < _MIN_DEPTH_SHARE:
        return None
    if is_known.sum() < 8:
        return np.interp(np.arange(len(t)), np.flatnonzero(is_known), nearness[is_known])
    scale = np.nanmedian(nearness, keepdims=True)
    return smoothed(t, nearness[:, None], is_known.astype(float), scale, order=1)[:, 0]


def _are_alone(t: Times, edges: Floats) -> NDArray[np.bool_]:
    is_alone = np.ones(len(t), bool)
    roomy = edges + OUTWARD * (1 + np.tile(_ELBOW_ROOM_SIZES * sides(edges), 2))
    for rows in np.split(np.arange(len(t)), np.flatnonzero(np.diff(t)) + 1):
        if len(rows) > 1:
            # A small thing at the side of a large one hardly disturbs it.
            shared = shared_area(roomy[rows, None], edges[rows])
            is_alone[rows] = (shared > 0.01 * area(edges[rows, None])).sum(axis=1) <= 1
    return is_alone
