"""Detections as what they say of the ball's position in the world: a ray, or a point."""

from collections.abc import Iterable, Mapping

import numpy as np

from evdata.core.camera import Floats
from evdata.core.circles import CIRCLE
from evdata.core.rig import Rig
from evdata.core.samples import Rows, Times, make_rows

POOL_US = 1000
NO_SENSOR = -1
MEASUREMENT = np.dtype(
    [
        ("t", "<i8"),
        ("sensor", "<i8"),
        ("origin", "<f8", 3),
        ("axes", "<f8", (3, 3)),
        ("pixel", "<f8"),
        ("size", "<f8"),
    ]
)
"""A ray leaves `origin` along the last of its `axes`. `pixel` is the angle of a pixel there, and
`size` that of the ball's radius. A point lies at `origin`, and has neither angle."""


def pooled(detections: Rows) -> Rows:
    """The mean circle of each millisecond, or of each side of a jump within one.

    Detections so close together share events, and so are far from independent.
    """
    t, x, y, radius = (detections[name] for name in CIRCLE.names or ())
    is_first = np.ones(len(t), bool)
    has_jumped = np.hypot(np.diff(x), np.diff(y)) > 2 * radius[1:]
    is_first[1:] = has_jumped | (np.diff(t // POOL_US) != 0)
    group, starts = is_first.cumsum() - 1, t[is_first]
    later, *means = (
        np.bincount(group, values) / np.bincount(group)
        for values in (t - starts[group], x, y, radius)
    )
    return make_rows(CIRCLE, starts + np.rint(later).astype(np.int64), *means)


def rays(rig: Rig, stream: str, circles: Rows, sensor: int = 0) -> Rows:
    """Circles that no ray of the lens reaches are left out."""
    pixels, pose = np.stack([circles["x"], circles["y"]], -1), rig.world_from(stream)
    ahead, *beside = rig[stream].unproject(pixels + np.eye(3, 2, -1)[:, None]) @ pose[:3, :3].T
    pixel = np.sqrt(np.linalg.norm(np.cross(*(ray - ahead for ray in beside)), axis=-1))
    down = _unit(np.cross(ahead, beside[0]))
    axes = np.stack([np.cross(down, ahead), down, ahead], 1)
    columns = sensor, pose[:3, 3], axes, pixel, pixel * circles["radius"]
    return make_rows(MEASUREMENT, circles["t"], *columns)[np.isfinite(pixel)]


def points(positions: Rows, sensor: int = 0) -> Rows:
    return make_rows(MEASUREMENT, positions["t"], sensor, positions["position"], np.eye(3), 0, 0)


def instants(t: Times) -> Rows:
    """Measurements of nothing, which ask for the state at these times."""
    return make_rows(MEASUREMENT, t, NO_SENSOR, 0, 0, 0, 0)


def merged(measurements: Iterable[Rows]) -> Rows:
    rows = np.concatenate([np.empty(0, MEASUREMENT), *measurements])
    return rows[np.argsort(rows["t"], kind="stable")]


def measured(rig: Rig | None, sensors: list[str], found: Mapping[str, Rows]) -> Rows:
    """From cameras' detections, or with no rig from positions, in time order."""
    return merged(
        rays(rig, name, pooled(rows), sensors.index(name))
        if rig
        else points(rows, sensors.index(name))
        for name, rows in found.items()
    )


def _unit(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
