"""Points from the detections of cameras that do not fire together. No physics is assumed."""

from collections.abc import Mapping

import numpy as np

from evdata.core.camera import Floats
from evdata.core.circles import CIRCLE
from evdata.core.rig import Rig
from evdata.core.samples import Rows, Times, make_rows
from evdata.tasks.ball.fly.measurements import pooled

POINT = np.dtype([("t", "<i8"), ("position", "<f8", 3), ("miss_m", "<f8"), ("cameras", "<i8")])
"""`miss_m` is how far from the point the worst of its rays passes."""
MAX_GAP_US = 20_000
_LEAST_ANGLE = np.radians(2)
_MAX_JUMP_IN_RADII, _MAX_RADII_PER_US = 2, 2e-3


def triangulate(rig: Rig, detections: Mapping[str, Rows], max_miss_m: float = 0.02) -> Rows:
    """A `POINT` for each millisecond's detections that another camera bears out.

    The other cameras' circles are read at that very time. Of three rays or more, those that miss
    are left out, the worst first.
    """
    circles = {name: pooled(rows) for name, rows in detections.items()}
    t = np.unique(np.concatenate([rows["t"] for rows in circles.values()]))
    origins = np.array([rig.world_from(name)[:3, 3] for name in circles])
    directions = np.stack([_rays_at(rig, name, rows, t) for name, rows in circles.items()], 1)
    positions, misses = meeting(origins, directions)
    for _ in range(len(circles) - 2):
        is_off = np.isfinite(directions[..., 0]).sum(1) > 2
        is_off &= misses.max(1) > max_miss_m
        directions[is_off] = _without_the_worst(origins, directions[is_off])
        positions, misses = meeting(origins, directions)
    cameras = np.isfinite(directions[..., 0]).sum(1)
    return make_rows(POINT, t, positions, misses.max(1), cameras)[misses.max(1) <= max_miss_m]


def meeting(origins: Floats, directions: Floats) -> tuple[Floats, Floats]:
    """The points nearest to (n, cameras, 3) rays, of which NaN ones are absent, and each's miss.

    Where the rays fix no point ahead of them all, every miss is infinite.
    """
    is_seen = np.isfinite(directions[..., 0])
    rays = np.nan_to_num(directions)
    across = is_seen[..., None, None] * np.eye(3) - rays[..., :, None] * rays[..., None, :]
    normal = across.sum(1)
    is_fixed = np.linalg.det(normal) > 2 * np.sin(_LEAST_ANGLE) ** 2
    normal[~is_fixed] = np.eye(3)
    positions = np.linalg.solve(normal, (across @ origins[..., None]).sum(1))[..., 0]
    offsets = positions[:, None] - origins
    is_fixed &= ((offsets * rays).sum(-1) >= 0).all(1)
    misses = np.linalg.norm((across @ offsets[..., None])[..., 0], axis=-1)
    return positions, np.where(is_fixed[:, None], misses, np.inf)


def circles_at(circles: Rows, t: Times, max_gap_us: int = MAX_GAP_US) -> Rows:
    """On the line between the two around each time. NaN in a gap, and where they jump."""
    found = make_rows(CIRCLE, t, np.nan, np.nan, np.nan)
    before, after = circles["t"].searchsorted(t, "right") - 1, circles["t"].searchsorted(t)
    inside = np.flatnonzero((before >= 0) & (after < len(circles)))
    first, second = circles[before[inside]], circles[after[inside]]
    gap_us = second["t"] - first["t"]
    jump = np.hypot(second["x"] - first["x"], second["y"] - first["y"]) / first["radius"]
    is_joined = (gap_us <= max_gap_us) & (jump <= _MAX_JUMP_IN_RADII + _MAX_RADII_PER_US * gap_us)
    share = np.where(is_joined, (t[inside] - first["t"]) / np.maximum(gap_us, 1), np.nan)
    for name in ("x", "y", "radius"):
        found[name][inside] = first[name] * (1 - share) + second[name] * share
    return found


def _rays_at(rig: Rig, stream: str, circles: Rows, t: Times) -> Floats:
    found = circles_at(circles, t)
    rays = rig[stream].unproject(np.stack([found["x"], found["y"]], -1))
    return rays @ rig.world_from(stream)[:3, :3].T


def _without_the_worst(origins: Floats, directions: Floats) -> Floats:
    """One wild ray drags the point away from the good ones, so each is left out in turn."""
    trials = np.where(np.eye(len(origins), dtype=bool)[:, None, :, None], np.nan, directions)
    best = np.argmin([meeting(origins, trial)[1].max(1) for trial in trials], axis=0)
    return trials[best, np.arange(len(directions))]
