"""A world frame for cameras that stand still."""

from dataclasses import replace

import numpy as np

from evdata.calibrate.find.streams import find_target
from evdata.calibrate.fit.bundle import Bundle, Member
from evdata.calibrate.fit.joint import relabelled
from evdata.calibrate.fit.poses import inverse, locate
from evdata.calibrate.fit.solver import adjust
from evdata.calibrate.stages import RigWorld
from evdata.calibrate.take import known_rig, one_recording
from evdata.calibrate.track import Sightings
from evdata.calibrate.witnesses import lens_of
from evdata.core.camera import Floats
from evdata.core.errors import FormatError, NotReadyError, RefusedError
from evdata.core.rig import Rig
from evdata.formats.calibration.boards import Board, Target
from evdata.formats.calibration.target_file import read_target
from evdata.store.change import Change, Outcome
from evdata.store.dataset import Dataset
from evdata.store.recording import Recording

_MAX_ERROR_SHARE = 0.005
"""Of the image's width."""
_STILL_PX = 1.0
_UPSIDE_DOWN = np.diag([1.0, -1, -1, 1])


class _Table(Target):
    length: float
    width: float

    @property
    def points(self) -> Floats:
        return (
            np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]])
            * [self.length, self.width, 0]
            / 2
        )


def set_world(dataset: Dataset, options: RigWorld) -> Outcome:
    if bool(options.corners) == bool(options.target) or (options.target and not options.recording):
        raise FormatError("give a RECORDING with --target FILE, or a table's --corners")
    recording = one_recording(dataset, options.recording) if options.recording else None
    name = options.rig or (recording.record.rig if recording is not None else "default")
    stored = dataset.rig(name)
    rig = stored if recording is None else known_rig(recording, name)
    if rig is None:
        raise NotReadyError(
            f"the rig {name!r} has no calibration; run `evdata calibrate` or `evdata rig import`"
        )
    if len(rig.cameras) == 1 and not rig.camera_from_rig:
        rig = rig.model_copy(
            update={"camera_from_rig": dict.fromkeys(rig.cameras, np.eye(4).tolist())}
        )
    if options.target and recording is not None:
        target = read_target(options.target)
        pixels = _lying_board(recording, rig, target)
    else:
        target = _Table(length=options.length_m, width=options.width_m)
        pixels = {stream: _corners(stream, text) for stream, text in options.corners.items()}
    world_from_rig, error_px = _fit(rig, target, pixels)
    base = stored if stored and stored.camera_from_rig else rig
    table_m = (options.length_m, options.width_m) if options.corners else None
    world = {"world_from_rig": world_from_rig.tolist(), "table_m": table_m}
    rig = base.model_copy(update=world).replacing(stored)
    places = {n: rig.world_from(n)[:3, 3].round(4).tolist() for n in rig.camera_from_rig}
    where = "; ".join(
        "{} is at ({:.3f}, {:.3f}, {:.3f}) m".format(n, *p) for n, p in places.items()
    )
    facts = {"rig": name, "revision": rig.revision, "error_px": error_px, "positions_m": places}
    summary = f"rig {name}, revision {rig.revision}: error {error_px:.2f} px; {where}"
    return Outcome(summary, facts, Change(rigs={name: rig}))


def _corners(stream: str, text: str) -> Floats:
    try:
        return np.array(text.split(","), float).reshape(4, 2)
    except ValueError:
        raise FormatError(f"the corners of {stream} are {text!r}; write x,y,x,y,x,y,x,y") from None


def _lying_board(recording: Recording, rig: Rig, board: Target) -> dict[str, Floats]:
    if not isinstance(board, Board):
        raise FormatError("a wand does not fix a frame; give a board's target file")
    found = {}
    for name in [*recording.names("frames"), *recording.names("events")]:
        is_placed = name in rig.camera_from_rig and lens_of(rig, name, recording[name].size)
        if is_placed and (track := find_target(recording[name], board)):
            found[name] = np.ma.median(np.ma.masked_invalid(track.pixels), axis=0).filled(np.nan)
            if (
                np.nanpercentile(np.linalg.norm(track.pixels - found[name], axis=-1), 75)
                > _STILL_PX
            ):
                raise RefusedError(
                    f"the board moves in {name}; record a take in which it lies still"
                )
    if not found:
        raise RefusedError(
            f"no calibrated camera of {recording.name} sees the board; check the target file. An "
            "event camera sees a still board only if it blinks"
        )
    return found


def _fit(rig: Rig, target: Target, pixels: dict[str, Floats]) -> tuple[Floats, float]:
    first = next(iter(pixels))
    members = [
        Member.of(
            rig[n],
            Sightings(np.arange(1), seen[None], np.zeros((1, *seen.shape))),
            rig.transform(first, n),
        )
        for n, seen in pixels.items()
    ]
    bundle = Bundle.of(
        target.points, locate(rig[first], target.points, pixels[first][None]), members
    )
    if not np.isfinite(bundle.views).all():
        raise RefusedError(f"the corners in {first} are not those of a rectangle; check them")
    bundle = adjust(replace(bundle, members=tuple(relabelled(bundle, m, target) for m in members)))
    errors = [float(np.sqrt(np.nanmean(bundle.errors(member) ** 2))) for member in bundle.members]
    for name, error in zip(pixels, errors, strict=True):
        if not error < _MAX_ERROR_SHARE * rig[name].size[0]:
            raise RefusedError(
                f"the points in {name} are {error:.1f} px from where the rig expects them; check "
                "their order and the sizes, and that no camera has moved since its calibration"
            )
    world_from_first = inverse(bundle.views[0])
    world_from_first[:3, 3] -= (target.points.min(axis=0) + target.points.max(axis=0)) / 2
    # Corners listed clockwise put the camera under the table.
    upright = _UPSIDE_DOWN if world_from_first[2, 3] < 0 else np.eye(4)
    return upright @ world_from_first @ rig.camera_from_rig[first], max(errors)
