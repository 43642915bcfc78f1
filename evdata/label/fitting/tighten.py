"""Fits a carried track to the events, which removes a detector's slack and jitter."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evdata.core.boxes import around, centres, clip, paired_iou, sides
from evdata.core.camera import Floats
from evdata.label.fitting.cloud import Path
from evdata.label.fitting.extent import measure, measure_between, measure_swept
from evdata.label.fitting.smoothing import smoothed
from evdata.store.events.stream import EventStream

_SLACKS = (0.25, 2.5), (0.12, 1.5)
"""In box sizes and pixels. The second pass starts from the first one's sharper track."""
_MIN_MEASURED_SHARE = 0.25
_NEARBY_US = 500_000
_SIZE_BIAS_PX = 0.7
"""How far the events' outline can be off for good, with contrast and threshold."""
_SIZE_TOLERANCE = 0.06
_MIN_TRAVEL_PX, _PROBES, _MIN_SLIDE_SHARE = 1.5, 9, 0.35


class Fit(NamedTuple):
    edges: Floats
    agreement: Floats
    """The IoU with each instant's own measurement, and NaN where there is none."""


def slack_for(edges: Floats, share: float, pixels: float) -> Floats:
    return share * (sides(edges) + sides(edges).mean()) / 2 + pixels


def tighten(events: EventStream, path: Path, is_alone: NDArray[np.bool_], period_us: int) -> Fit:
    """Where a box is not alone, the events are not all its own, and are not used."""
    fitted, measured = path, np.full_like(path.edges, np.nan)
    how = measure_between if _fades(events, path, is_alone, period_us) else measure
    for slack in _SLACKS:
        for row in np.flatnonzero(is_alone).tolist():
            reach = slack_for(fitted.edges[row], *slack)
            measured[row] = how(events, fitted, row, reach, period_us)
        measured[~_has_company(path, np.isfinite(measured[:, 0]), is_alone)] = np.nan
        if np.isnan(measured).all():
            break
        fitted = Path(path.t, _fused(path, measured))
    return Fit(fitted.edges, paired_iou(*(clip(e, events.size) for e in (fitted.edges, measured))))


def credible(change: Floats) -> Floats:
    """A change of size, or none of it if the events' own bias would explain it."""
    return change * (1 - np.exp(-((change / _SIZE_BIAS_PX) ** 4)))


def _fades(events: EventStream, path: Path, is_alone: NDArray[np.bool_], period_us: int) -> bool:
    """Whether the outline stands still between instants, as in events simulated from frames."""
    travel = centres(path.at(path.t + period_us) - path.edges)
    rows = np.flatnonzero((np.linalg.norm(travel, axis=1) > _MIN_TRAVEL_PX) & is_alone)
    slides = []
    for row in rows[:: len(rows) // _PROBES + 1]:
        slack = slack_for(path.edges[row], *_SLACKS[0]) + np.abs(travel[row])
        early, late = (
            measure_swept(events, path, path.t[row] + period_us * np.array(halves) // 2, slack)
            for halves in ((0, 1), (1, 2))
        )
        slides.append(2 * centres(late - early) @ travel[row] / (travel[row] @ travel[row]))
    slides = [slide for slide in slides if np.isfinite(slide)]
    return len(slides) > 2 and bool(np.median(slides) < _MIN_SLIDE_SHARE)


def _has_company(
    path: Path, is_measured: NDArray[np.bool_], is_tried: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """A lone success among failures is more likely clutter than the object."""
    first, stop = np.searchsorted(path.t, [path.t - _NEARBY_US, path.t + _NEARBY_US])
    measured, tried = (np.r_[0, each.cumsum()] for each in (is_measured, is_tried))
    return measured[stop] - measured[first] >= _MIN_MEASURED_SHARE * (tried[stop] - tried[first])


def _fused(path: Path, measured: Floats) -> Floats:
    """The track, plus a smooth correction that holds where there are no events."""
    own = sides(path.edges)
    weights = np.isfinite(measured[:, 0]).astype(float)
    growth = np.log(sides(measured) / own)
    sizes = own * np.exp(smoothed(path.t, growth, weights, np.ones(1), order=1, least=3))
    # An edge that fired nothing shifts the middle too.
    misfit = np.abs(sides(measured) - sizes) / (_SIZE_TOLERANCE * sizes + 0.5)
    weights = np.nan_to_num(1 / (1 + misfit**2))
    shifts = centres(measured) - centres(path.edges)
    scale = np.maximum(own.max(axis=1, keepdims=True), 8)
    shifts = np.hstack(
        [smoothed(path.t, shifts[:, [k]], weights[:, k], scale, order=1, least=0.1) for k in (0, 1)]
    )
    return around(centres(path.edges) + shifts, own + credible(sizes - own))
