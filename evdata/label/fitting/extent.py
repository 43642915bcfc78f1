"""Measures an object's outline in the events, to a fraction of a pixel."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from evdata.core.boxes import OUTWARD, area, clip, sides
from evdata.core.camera import Floats
from evdata.core.model import Size
from evdata.core.samples import Times
from evdata.label.fitting.cloud import Cloud, Path, gather
from evdata.store.events.stream import EventStream

_RING_SIZES, _RING_PX = 0.15, 4
_BINS_PER_PX = 4
_MIN_EVENTS = 8
_MIN_CONTRAST = 2.0
_CLUTTER_MARGIN = 1.5
_ALARM_EVENTS, _ALARM_SHARE, _ALARM_SIGMAS = 2.0, 0.004, 6
_OVERSHOOT_PX = 0.35
"""A pixel fires before an edge has reached its middle."""
_MIN_SIDE_SHARE = 0.15


def measure(events: EventStream, path: Path, row: int, slack: Floats, period_us: int) -> Floats:
    """The object's edges within `slack` of a box; NaN where events are too few or too cluttered."""
    edges = path.edges[row]
    search = edges + OUTWARD * np.tile(slack, 2)
    ring = search + OUTWARD * (_RING_PX + _RING_SIZES * sides(edges).min())
    cloud = gather(events, path, row, ring, period_us)
    found = _outline(cloud, clip(search, events.size), clip(ring, events.size))
    if not (sides(found) > _MIN_SIDE_SHARE * sides(clip(edges, events.size))).all():
        return np.full(4, np.nan)
    return _without_cut_off(found, edges, events.size)


def measure_swept(events: EventStream, path: Path, times: Times, slack: Floats) -> Floats:
    """The edges of all the ground that the object covers between two times."""
    hull = OUTWARD * (OUTWARD * path.at(times)).max(axis=0)
    return measure(events, Path(times, np.array([hull, hull])), 0, slack, int(np.ptp(times)))


def measure_between(
    events: EventStream, path: Path, row: int, slack: Floats, period_us: int
) -> Floats:
    """What the ground swept in the period before has in common with that swept in the one after.

    This also holds for events that were simulated from frames, where an object does not slide
    but fades from each place to the next.
    """
    periods = path.t[row] + period_us * np.array([[-1, 0], [0, 1]])
    swept = [measure_swept(events, path, times, slack) for times in periods]
    shared = OUTWARD * (OUTWARD * np.array(swept)).min(axis=0)
    return shared if area(shared) > 0 else np.full(4, np.nan)


def _without_cut_off(found: Floats, edges: Floats, size: Size) -> Floats:
    """Where the object runs off the sensor, its edge lies as far out as was thought."""
    is_cut = np.abs(found - (0, 0, *size)) < 1.5
    return np.where(is_cut, OUTWARD * np.maximum(OUTWARD * found, OUTWARD * edges), found)


def _outline(cloud: Cloud, search: Floats, ring: Floats) -> Floats:
    held = _weight_in(cloud, search)
    if held < _MIN_EVENTS or not area(search):
        return np.full(4, np.nan)
    clutter = (_weight_in(cloud, ring) - held) / max(float(area(ring) - area(search)), 1)
    found = search.copy()
    for axis in (0, 1, 0) if clutter else (0, 1):
        across = found[[1 - axis, 3 - axis]] + (-0.5, 0.5)
        found[[axis, axis + 2]] = _ends(cloud, axis, search, ring, across, clutter)
        if not found[axis] < found[axis + 2]:
            return np.full(4, np.nan)
    grown = found + OUTWARD
    stands_out = _weight_in(cloud, grown) > _MIN_CONTRAST * clutter * area(grown)
    return found if stands_out else np.full(4, np.nan)


def _ends(
    cloud: Cloud, axis: int, search: Floats, ring: Floats, across: Floats, clutter: float
) -> tuple[float, float]:
    """Coming from each side along an axis, where the events first exceed the clutter."""
    first, count = search[axis], int((search[axis + 2] - search[axis]) * _BINS_PER_PX) + 1
    along, other = cloud.points[:, axis], cloud.points[:, 1 - axis]
    bins = np.floor((along - first) * _BINS_PER_PX).astype(int)
    in_reach = (bins >= 0) & (bins < count)

    def profile(low: float, high: float) -> Floats:
        rows = in_reach & (other >= low) & (other < high)
        return np.bincount(bins[rows], cloud.weights[rows], count).astype(float)

    own, width = profile(*across), across[1] - across[0]
    expected = np.full(count, clutter * width / _BINS_PER_PX)
    if clutter:
        # A line in the background, such as the horizon, runs on past the object's flanks.
        flanks = (ring[1 - axis], search[1 - axis]), (search[3 - axis], ring[3 - axis])
        passing = np.minimum(*(profile(a, b) / max(b - a, 1) for a, b in flanks))
        expected = np.maximum(expected, uniform_filter1d(passing, 2 * _BINS_PER_PX) * width)
    excess = own - _CLUTTER_MARGIN * expected
    alarm = max(_ALARM_EVENTS, _ALARM_SHARE * own.sum())
    alarm += _ALARM_SIGMAS * np.sqrt(expected.mean() * _BINS_PER_PX)
    excess -= alarm / (2 * _BINS_PER_PX) / 2
    low, high = (_onset(each, alarm) / _BINS_PER_PX for each in (excess, excess[::-1]))
    return first + low + _OVERSHOOT_PX, first + count / _BINS_PER_PX - high - _OVERSHOOT_PX


def _onset(excess: Floats, alarm: float) -> float:
    """Page's cumulative sum test: the start of the first rise that reaches `alarm`."""
    total = np.r_[0, excess.cumsum()]
    risen = total - np.minimum.accumulate(total)
    if risen.max() < alarm:
        return np.nan
    level = alarm / 4
    last = np.flatnonzero(risen[: (risen >= alarm).argmax()] < level)[-1]
    return float(last + (level - risen[last]) / (risen[last + 1] - risen[last]))


def _weight_in(cloud: Cloud, edges: Floats) -> float:
    x, y = cloud.points.T
    return float(
        cloud.weights @ ((x >= edges[0]) & (x < edges[2]) & (y >= edges[1]) & (y < edges[3]))
    )
