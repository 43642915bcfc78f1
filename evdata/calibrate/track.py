"""Where one camera saw a target's points, and what it would have seen at other times."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from evdata.core.camera import Floats
from evdata.core.model import Size

Indices = NDArray[np.intp]

MAX_VIDEO_STEP_US = 120_000
_MAX_WINDOW_US = 1_000_000
_MAX_DOUBT_PX = 0.15
_PHOTO_TOLERANCE_US = 100_000
_MAX_CANDIDATES = 2000


class Sightings(NamedTuple):
    """One camera's share of a list of views."""

    views: Indices
    pixels: Floats
    """(sightings, points, 2), NaN where unseen."""
    velocity: Floats
    """Of the same shape, in pixels per second; 0 where unknown."""

    def only(self, rows: Indices | NDArray[np.bool_]) -> "Sightings":
        return Sightings(self.views[rows], self.pixels[rows], self.velocity[rows])


@dataclass(frozen=True)
class Track:
    times: Floats
    """Microseconds, rising."""
    pixels: Floats
    """(times, points, 2), NaN where unseen."""
    size: Size
    from_events: bool = False

    @classmethod
    def of(
        cls, found: Iterable[tuple[float, Floats | None]], size: Size, from_events: bool = False
    ) -> Self:
        kept = [(t, pixels) for t, pixels in found if pixels is not None]
        times = np.array([t for t, _ in kept], float)
        return cls(times, np.array([pixels for _, pixels in kept]), size, from_events)

    def __len__(self) -> int:
        return len(self.times)

    @property
    def step_us(self) -> float:
        return float(np.median(np.diff(self.times))) if len(self) > 1 else np.inf

    @property
    def is_video(self) -> bool:
        """Whether the target's motion can be followed from one time to the next."""
        return len(self) >= 4 and self.step_us <= MAX_VIDEO_STEP_US

    def shifted(self, by_us: float) -> Self:
        return replace(self, times=self.times + by_us)

    def at(self, instants: Floats) -> Sightings:
        """At those of the instants that it has an image of, or can interpolate with confidence."""
        nearest = np.searchsorted((self.times[1:] + self.times[:-1]) / 2, instants)
        if self.is_video:
            return self._interpolated(instants, nearest)
        tolerance = min(_PHOTO_TOLERANCE_US, self.step_us / 5)
        (views,) = np.nonzero(np.abs(instants - self.times[nearest]) <= tolerance)
        pixels = self.pixels[nearest[views]]
        return Sightings(views, pixels, np.zeros_like(pixels))

    def _interpolated(self, instants: Floats, nearest: Indices) -> Sightings:
        first = np.clip(np.searchsorted(self.times, instants) - 2, 0, len(self) - 4)
        rows = first[:, None] + np.arange(4)
        ahead = self.times[rows] - instants[:, None]
        (views,) = np.nonzero(
            (np.ptp(ahead, axis=1) < _MAX_WINDOW_US)
            & (np.abs(ahead).min(axis=1) < 2 * self.step_us)
            & (ahead[:, 0] < self.step_us / 10)
            & (ahead[:, 3] > -self.step_us / 10)
        )
        ahead, around = ahead[views] / 1e6, self.pixels[rows[views]]
        solve = np.linalg.inv(ahead[..., None] ** np.arange(4))
        pixels, velocity, _, cubic = np.einsum("kdr,krnx->dknx", solve, around)
        # What the cubic term adds to a parabola through the nearest three says how far to trust it.
        leverage = np.sort(np.abs(ahead), axis=1)[:, :3].prod(axis=1)
        doubt = leverage * np.linalg.norm(_typical(cubic), axis=-1)[:, 0]
        # A point that the neighbours lack still counts where the instant is the image's own.
        velocity = np.where(np.isnan(velocity), _typical(velocity), velocity)
        moved = velocity * ((instants - self.times[nearest])[views] / 1e6)[:, None, None]
        own = np.where(np.abs(moved) < _MAX_DOUBT_PX, self.pixels[nearest[views]] + moved, np.nan)
        pixels = np.where(np.isnan(pixels), own, pixels)
        pixels[np.isnan(pixels).any(axis=-1)] = np.nan
        seen = np.isfinite(pixels[..., 0]).sum(axis=1)
        enough = seen >= 0.6 * np.isfinite(self.pixels[nearest[views], :, 0]).sum(axis=1)
        return Sightings(views, pixels, velocity).only((doubt < _MAX_DOUBT_PX) & enough)


def choose_instants(tracks: Sequence[Track], limit: int, min_cameras: int = 1) -> Floats:
    """Up to `limit` times, shared evenly among the sets of cameras that see the target together."""
    instants = np.empty(0)
    # The sparsest track is the hardest to interpolate, so it sets the times.
    for track in sorted(tracks, key=lambda t: (t.is_video, t.from_events, -t.step_us)):
        own = track.times[evenly(len(track), _MAX_CANDIDATES)]
        # A photo counts at any instant near its own, so it must have only one there.
        for photos in (other for other in tracks if track.is_video and not other.is_video):
            own = np.delete(own, photos.at(own).views)
        covered = np.sort(instants[track.at(instants).views])
        reach = (
            0.75 * track.step_us if track.is_video else min(_PHOTO_TOLERANCE_US, track.step_us / 5)
        )
        is_new = np.searchsorted(covered, own - reach) == np.searchsorted(covered, own + reach)
        instants = np.union1d(instants, own[is_new])
    seen = np.array([np.isin(np.arange(len(instants)), t.at(instants).views) for t in tracks])
    instants, seen = instants[useful := seen.sum(axis=0) >= min_cameras], seen[:, useful]
    _, group, sizes = np.unique(seen, axis=1, return_inverse=True, return_counts=True)
    quota = max((q for q in range(limit) if np.minimum(sizes, q).sum() <= limit), default=0) + 1
    kept = [instants[group.ravel() == n][evenly(size, quota)] for n, size in enumerate(sizes)]
    return np.sort(np.concatenate([np.empty(0), *kept]))


def evenly(count: int, limit: int) -> Indices:
    return np.linspace(0, count - 1, min(count, limit)).round().astype(np.intp)


def _typical(values: Floats) -> Floats:
    """The mean over the points that have a value, as (sightings, 1, 2)."""
    counts = np.isfinite(values).sum(axis=1, keepdims=True)
    return np.nansum(values, axis=1, keepdims=True) / np.where(counts, counts, np.nan)
