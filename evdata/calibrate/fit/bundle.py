"""The model that is fitted: cameras, views of one rigid target, and how they give pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from evdata.calibrate.fit.poses import moved, nudged
from evdata.calibrate.track import Sightings
from evdata.core.camera import Camera, Floats

POSE, TIMING, LENS = slice(0, 6), slice(6, 10), slice(10, None)
"""The layout of a member's parameters."""
OFFSET, DRIFT, READOUT, LAG = range(6, 10)
BOW_TERMS = 3

_NUDGE = 1e-6
_STILL_PX_PER_S = 5.0


@dataclass(frozen=True)
class Member:
    """One camera of the bundle."""

    camera: Camera
    pose: Floats
    """camera_from_rig."""
    sightings: Sightings
    slack: Floats
    """For each parameter, the standard deviation of its prior: 0 holds it, infinity frees it."""
    timing: Floats
    """The clock's error (s) and its drift (s/s), a rolling shutter's readout (s), and the pixels
    by which events trail an edge."""
    noise_px: float = 1.0
    pull: Floats | float = 0.0
    """How far the parameters have moved from the centres of their priors."""

    @classmethod
    def of(cls, camera: Camera, sightings: Sightings, pose: Floats | None = None) -> Self:
        """With every parameter held."""
        slack = np.zeros(LENS.start + len(lens_values(camera)))
        return cls(camera, np.eye(4) if pose is None else pose, sightings, slack, np.zeros(4))

    def freed(self, which: slice | int, slack: float | Sequence[float] = np.inf) -> Self:
        changed = self.slack.copy()
        changed[which] = slack
        return replace(self, slack=changed)

    def without(self, term: int) -> Self:
        """With one of the timing terms held at zero."""
        timing = np.where(np.arange(TIMING.start, TIMING.stop) == term, 0, self.timing)
        return replace(self.freed(term, 0), timing=timing)

    def stepped(self, step: Floats) -> Self:
        return replace(
            self,
            camera=_with_lens(self.camera, lens_values(self.camera) + step[LENS]),
            pose=nudged(self.pose, step[POSE]),
            timing=self.timing + step[TIMING],
            pull=self.pull + step,
        )


@dataclass(frozen=True)
class Bundle:
    points: Floats
    """(n, 3), in the target's frame."""
    views: Floats
    """(views, 4, 4): rig_from_target."""
    seconds: Floats
    """Each view's time, from the middle of the take."""
    members: tuple[Member, ...]
    bow: Floats
    """How far a board bends along x, twists, and bends along y, in metres at its edges."""
    bow_slack: float = 0.0

    @classmethod
    def of(
        cls,
        points: Floats,
        views: Floats,
        members: Sequence[Member],
        instants: Floats | None = None,
    ) -> Self:
        seconds = np.zeros(len(views)) if instants is None else (instants - instants.mean()) / 1e6
        return cls(points, views, seconds, tuple(members), np.zeros(BOW_TERMS))

    @cached_property
    def columns(self) -> list[slice]:
        """Of each member among the shared parameters. The bow comes last."""
        ends = np.cumsum([len(member.slack) for member in self.members]).tolist()
        return [slice(*pair) for pair in zip([0, *ends], ends, strict=False)]

    def prior(self) -> tuple[Floats, Floats]:
        """The slack of each shared parameter, and how far it is from its prior's centre."""
        slack = [*(member.slack for member in self.members), np.full(BOW_TERMS, self.bow_slack)]
        pull = [*(member.pull + np.zeros_like(member.slack) for member in self.members), self.bow]
        return np.concatenate(slack), np.concatenate(pull)

    def stepped(self, shared: Floats, views: Floats) -> Self:
        members = (m.stepped(shared[c]) for m, c in zip(self.members, self.columns, strict=True))
        bow = self.bow + shared[-BOW_TERMS:]
        return replace(self, members=tuple(members), views=nudged(self.views, views), bow=bow)

    def predicted(self, member: Member) -> Floats:
        """(sightings, points, 2)."""
        inside = moved(member.pose @ self.views[member.sightings.views], self._bent)
        return member.camera.project(inside) + self._by_timing(member) @ member.timing

    def errors(self, member: Member) -> Floats:
        """(sightings, points) distances in pixels: NaN if unseen, infinite if out of the lens."""
        gaps = self.predicted(member) - member.sightings.pixels
        distances = np.nan_to_num(np.hypot(gaps[..., 0], gaps[..., 1]), nan=np.inf, posinf=np.inf)
        return np.where(np.isnan(member.sightings.pixels[..., 0]), np.nan, distances)

    def linearised(self, member: Member) -> Floats:
        """(sightings, points, 2, columns): the derivatives of the residual by the view's pose, the
        member's parameters and the bow, and last the residual itself. NaN where there is none."""
        camera, views, turn = member.camera, self.views[member.sightings.views], member.pose[:3, :3]
        arms = self._bent @ views[:, :3, :3].swapaxes(1, 2)
        turned = (arms + views[:, None, :3, 3]) @ turn.T
        inside = turned + member.pose[:3, 3]
        pixels = camera.project(inside)
        by_point = np.stack([camera.project(inside + n) - pixels for n in _NUDGE * np.eye(3)], -1)
        by_point /= _NUDGE
        by_shift, by_timing = by_point @ turn, self._by_timing(member)
        by_height = np.einsum("knxi,ki->knx", by_shift, views[:, :3, 2])
        residual = pixels + by_timing @ member.timing - member.sightings.pixels
        blocks = [
            np.cross(arms[:, :, None], by_shift),
            by_shift,
            np.cross(turned[:, :, None], by_point),
            by_point,
            by_timing,
            _by_lens(member, inside, pixels),
            by_height[..., None] * self._bow_shapes[:, None],
            residual[..., None],
        ]
        return np.concatenate(blocks, -1)

    @cached_property
    def _bow_shapes(self) -> Floats:
        flat = self.points[:, :2] - self.points[:, :2].mean(axis=0)
        x, y = (flat / np.abs(flat).max()).T
        shapes = np.c_[x * x, x * y, y * y]
        return shapes - shapes.mean(axis=0)

    @cached_property
    def _bent(self) -> Floats:
        return self.points + np.outer(self._bow_shapes @ self.bow, [0, 0, 1])

    def _by_timing(self, member: Member) -> Floats:
        views, pixels, velocity = member.sightings
        row = pixels[..., 1:] / member.camera.size[1] - 0.5
        speed = np.sqrt(velocity[..., :1] ** 2 + velocity[..., 1:] ** 2 + _STILL_PX_PER_S**2)
        elapsed = self.seconds[views, None, None]
        return np.stack([velocity, velocity * elapsed, velocity * row, -velocity / speed], -1)


def lens_values(camera: Camera) -> Floats:
    return np.array([*camera.focal, *camera.centre, *camera.coefficients])


def _with_lens(camera: Camera, values: Floats) -> Camera:
    """Unchecked, because a trial step may be absurd."""
    fx, fy, cx, cy, *rest = values.tolist()
    return Camera.model_construct(
        model=camera.model,
        size=camera.size,
        focal=(fx, fy),
        centre=(cx, cy),
        coefficients=tuple(rest),
        projection=camera.projection,
    )


def _by_lens(member: Member, inside: Floats, pixels: Floats) -> Floats:
    camera, values = member.camera, lens_values(member.camera)
    by_lens = np.zeros((*pixels.shape, len(values)))
    by_lens[..., [0, 1], [0, 1]] = (pixels - camera.centre) / camera.focal
    by_lens[..., [0, 1], [2, 3]] = 1
    for n in 4 + np.flatnonzero(member.slack[LENS][4:]):
        changed = _with_lens(camera, values + _NUDGE * np.eye(len(values))[n])
        by_lens[..., n] = (changed.project(inside) - pixels) / _NUDGE
    return by_lens
