"""One bundle adjustment of all cameras: lenses, poses, clocks and the board's bow."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from evdata.calibrate.fit import bundle as layout
from evdata.calibrate.fit.bundle import Bundle, Member
from evdata.calibrate.fit.placing import place_by_board
from evdata.calibrate.fit.solver import Checks, adjust, check
from evdata.calibrate.fit.wand import place_by_wand
from evdata.calibrate.track import Sightings, Track, choose_instants
from evdata.core.camera import Camera, Floats
from evdata.core.errors import RefusedError
from evdata.formats.calibration.boards import Board, Target, Wand

_BOARD_VIEWS, _WAND_VIEWS = 300, 1500
_OFFSET_SLACK_S, _DRIFT_SLACK, _READOUT_SLACK_S, _LAG_SLACK_PX = 0.05, 50e-6, 0.02, 0.5
_BOW_SLACK_SPANS = 0.005
_SIGNIFICANT_SIGMAS = 5
_MIN_READOUT_S = 0.001
"""No rolling shutter is faster, and video compression can look like one that is."""
_SETTLED_US = 1000
_PASSES = 4


@dataclass(frozen=True)
class Witness:
    """A camera, with its track on the shared clock."""

    track: Track
    lenses: list[Camera]
    """A first estimate; for a wand, any number of guesses."""
    keeps_lens: bool = False


class Fit(NamedTuple):
    bundle: Bundle
    checks: Checks
    offsets_us: Floats
    """What to add to each track's times, at the instant `middle_us`."""
    middle_us: float
    dropped: list[int]
    """How many views of each camera were left out for not fitting."""

    def sigmas(self, number: int) -> Floats:
        """Of one camera's parameters."""
        return self.checks.sigmas[self.bundle.columns[number]]


def fit_jointly(target: Target, witnesses: dict[str, Witness]) -> Fit:
    """The first camera is the rig's frame and its clock."""
    offsets = np.zeros(len(witnesses))
    for _ in range(_PASSES):
        # A large correction to a clock pairs other images, so the views are then chosen again.
        shifted = {
            n: replace(w, track=w.track.shifted(by))
            for (n, w), by in zip(witnesses.items(), offsets, strict=True)
        }
        bundle, middle = _start(target, shifted)
        bundle = adjust(bundle, 1e-2)
        corrections = _offsets_us(bundle)
        if np.abs(corrections).max() < _SETTLED_US:
            break
        offsets += corrections
        lenses = ([member.camera] for member in bundle.members)
        witnesses = {
            n: replace(w, lenses=lens)
            for (n, w), lens in zip(witnesses.items(), lenses, strict=True)
        }
    else:
        offsets -= corrections
    kept = tuple(_without_misfits(bundle, member) for member in bundle.members)
    dropped = [
        len(a.sightings.views) - len(b.sightings.views)
        for a, b in zip(bundle.members, kept, strict=True)
    ]
    bundle = replace(bundle, members=kept)
    bow_slack = _BOW_SLACK_SPANS * target.span if isinstance(target, Board) else 0.0
    bundle, checks = _finish(bundle, bow_slack)
    offsets += _offsets_us(bundle)
    return Fit(bundle, checks, offsets, middle, dropped)


def relabelled(bundle: Bundle, member: Member, target: Target) -> Member:
    """With each view's points numbered as the bundle has them, where a turned board looks alike."""
    views, pixels, velocity = member.sightings
    orders, expected = np.array(target.symmetries), bundle.predicted(member)
    misfits = [np.nansum((pixels[:, order] - expected) ** 2, axis=(1, 2)) for order in orders]
    rows = np.arange(len(views))[:, None], orders[np.argmin(misfits, axis=0)]
    return replace(member, sightings=Sightings(views, pixels[rows], velocity[rows]))


def _start(target: Target, witnesses: dict[str, Witness]) -> tuple[Bundle, float]:
    tracks, is_wand = [each.track for each in witnesses.values()], isinstance(target, Wand)
    instants = choose_instants(tracks, *((_WAND_VIEWS, 2) if is_wand else (_BOARD_VIEWS, 1)))
    sightings = [track.at(instants) for track in tracks]
    if isinstance(target, Wand):
        guesses = {name: each.lenses for name, each in witnesses.items()}
        cameras, poses, views = place_by_wand(target, guesses, sightings, len(instants))
    else:
        assert isinstance(target, Board)
        cameras = [each.lenses[0] for each in witnesses.values()]
        poses, views = place_by_board(
            target, dict(zip(witnesses, cameras, strict=True)), sightings, len(instants)
        )
    if not (located := np.isfinite(views).all(axis=(1, 2))).any():
        raise RefusedError(
            "the target is never seen in enough images in a row; move it more slowly"
        )
    instants = instants[located]
    members = []
    for n, witness in enumerate(witnesses.values()):
        member = Member.of(cameras[n], witness.track.at(instants), poses[n])
        if n:
            member = member.freed(layout.POSE)
            member = member.freed(layout.OFFSET, _OFFSET_SLACK_S).freed(layout.DRIFT, _DRIFT_SLACK)
        members.append(_with_sensor_terms(member, witness, is_wand))
    bundle = Bundle.of(target.points, views[located], members, instants)
    members = [relabelled(bundle, member, target) for member in members]
    bundle = _with_rigid_motion(replace(bundle, members=tuple(members)), tracks)
    return bundle, float(instants.mean())


def _with_rigid_motion(bundle: Bundle, tracks: list[Track]) -> Bundle:
    """With the points' velocities taken from one motion of the target in each view.

    That gives photos the motion which only video shows. It also takes out the velocities' noise,
    which would pull the clocks toward where they started.
    """
    by_pose = [np.nan_to_num(bundle.linearised(member)[..., :6]) for member in bundle.members]
    normal, goal = np.zeros((len(bundle.views), 6, 6)), np.zeros((len(bundle.views), 6, 1))
    for member, rows, track in zip(bundle.members, by_pose, tracks, strict=True):
        if track.is_video:
            views, pixels, velocity = member.sightings
            seen = rows * np.isfinite(pixels + velocity)[..., None]
            flat = seen.reshape(len(views), 2 * len(bundle.points), 6)
            normal[views] += flat.swapaxes(1, 2) @ flat
            goal[views, :, 0] += np.einsum("knxp,knx->kp", seen, np.nan_to_num(velocity))
    motion = (np.linalg.pinv(normal, 1e-9, hermitian=True) @ goal)[..., 0]
    members = []
    for member, rows in zip(bundle.members, by_pose, strict=True):
        velocity = np.einsum("knxp,kp->knx", rows, motion[member.sightings.views])
        members.append(replace(member, sightings=member.sightings._replace(velocity=velocity)))
    return replace(bundle, members=tuple(members))


def _with_sensor_terms(member: Member, witness: Witness, is_wand: bool) -> Member:
    if not witness.keeps_lens:
        member = member.freed(layout.LENS, _wand_slack(member.camera) if is_wand else np.inf)
    if is_wand:
        return member
    if witness.track.from_events:
        return member.freed(layout.LAG, _LAG_SLACK_PX)
    return member.freed(layout.READOUT, _READOUT_SLACK_S)


def _wand_slack(camera: Camera) -> list[float]:
    """A wand rarely reaches an image's corners, so what is usual for lenses has to fill in."""
    shape = [0.3, 0.1, 0.002, 0.002, 0.1] if camera.model == "radtan" else [0.1, 0.03, 0.01, 0.01]
    shape = (shape + [0.0] * 3)[: len(camera.coefficients)]
    return [np.inf, np.inf, *(0.03 * side for side in camera.size), *shape]


def _offsets_us(bundle: Bundle) -> Floats:
    return np.array([member.timing[0] * 1e6 for member in bundle.members])


def _without_misfits(bundle: Bundle, member: Member) -> Member:
    typical = np.nanmedian(bundle.errors(member), axis=1)
    return replace(member, sightings=member.sightings.only(typical < max(6 * member.noise_px, 0.5)))


def _finish(bundle: Bundle, bow_slack: float) -> tuple[Bundle, Checks]:
    """Bow, drift and readout can each mimic a lens, so they stay only if they are beyond doubt."""
    full = adjust(replace(bundle, bow_slack=bow_slack))
    doubts, members = _SIGNIFICANT_SIGMAS * check(full).sigmas, []
    for member, columns in zip(full.members, full.columns, strict=True):
        for term, least in ((layout.DRIFT, 0), (layout.READOUT, _MIN_READOUT_S)):
            if abs(member.timing[term - layout.TIMING.start]) < max(doubts[columns][term], least):
                member = member.without(term)
        members.append(member)
    lean = replace(full, members=tuple(members))
    if (np.abs(full.bow) <= doubts[-layout.BOW_TERMS :]).all():
        lean = replace(lean, bow=np.zeros(layout.BOW_TERMS), bow_slack=0.0)
    lean = adjust(lean)
    return lean, check(lean)
