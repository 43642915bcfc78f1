"""Imports calibrations, and ties recordings to them."""

import re

import numpy as np

from evdata.calibrate.stages import RigAssign, RigImport
from evdata.core.errors import FormatError, not_found
from evdata.core.model import Size
from evdata.core.rig import Rig
from evdata.core.words import counted, dimensions
from evdata.formats.calibration import read_calibration
from evdata.formats.calibration.entries import UNSTATED_SIZE
from evdata.store.change import Change, Outcome
from evdata.store.dataset import Dataset

_METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001}


def import_rig(dataset: Dataset, options: RigImport) -> Outcome:
    read = read_calibration(options.file, _METRES[options.unit] if options.unit else None)
    sizes = _camera_streams(dataset, options.rig)
    streams = options.cameras or _match(read, sizes)
    _check(read, streams, sizes)
    rig, notes = updated(dataset.rig(options.rig), _sized(read.renamed(streams), sizes))
    cameras = ", ".join(f"{camera} is {stream}" for camera, stream in streams.items())
    facts = {"rig": options.rig, "revision": rig.revision, "cameras": streams}
    summary = "; ".join([f"rig {options.rig}, revision {rig.revision}: {cameras}", *notes])
    return Outcome(summary, facts, Change(rigs={options.rig: rig}))


def assign(dataset: Dataset, options: RigAssign) -> Outcome:
    names = [recording.name for recording in dataset.select(options.recording, options.where)]
    change = Change({name: {"rig": options.rig} for name in names})
    summary = f"tied {counted(len(names), 'recording')} to the rig {options.rig}"
    return Outcome(summary, {"recordings": names}, change)


def updated(earlier: Rig | None, new: Rig) -> tuple[Rig, list[str]]:
    """The next revision, which keeps the cameras that `new` lacks, and notes on what it loses.

    Of several cameras that are placed anew, any may be the one that moved. So the others keep
    their poses only if they are tied to the new ones through a single camera.
    """
    if earlier is None:
        return new, []
    shared = [name for name in new.camera_from_rig if name in earlier.camera_from_rig]
    if _is_part_of(earlier, new):
        return earlier, []
    unplaced = earlier.model_copy(update={"camera_from_rig": {}})
    rig = new.joined(unplaced if len(shared) > 1 else earlier)
    notes = []
    if lost := [name for name in earlier.camera_from_rig if name not in rig.camera_from_rig]:
        notes.append(f"{', '.join(lost)} must be placed again, together with one of these cameras")
    if old := [n for n in new.cameras if n in rig.camera_from_rig and n not in new.camera_from_rig]:
        notes.append(f"{', '.join(old)} keeps a pose that was found with its earlier lens")
    if earlier.world_from_rig and not rig.world_from_rig:
        notes.append("the world frame must be set again with `evdata rig world`")
    return rig.replacing(earlier), notes


def _is_part_of(rig: Rig, part: Rig) -> bool:
    placed = list(part.camera_from_rig)
    if any(rig.cameras.get(name) != camera for name, camera in part.cameras.items()):
        return False
    if len(placed) < 2 or not set(placed) <= rig.camera_from_rig.keys():
        return part.camera_from_rig.items() <= rig.camera_from_rig.items()
    steps = ([each.transform(placed[0], name) for name in placed] for each in (rig, part))
    return bool(np.allclose(next(steps), next(steps), rtol=0, atol=1e-9))


def _camera_streams(dataset: Dataset, rig: str) -> dict[str, set[Size]]:
    """The sizes that each camera stream has in the rig's recordings."""
    sizes: dict[str, set[Size]] = {}
    for recording in dataset.values():
        for name, stream in recording.record.streams.items():
            if stream.size and recording.record.rig == rig:
                sizes.setdefault(name, set()).add(stream.size)
    return sizes


def _match(read: Rig, sizes: dict[str, set[Size]]) -> dict[str, str]:
    # DSEC's rectified twins are taken only when they are asked for.
    names = [name for name in read.cameras if not name.startswith("camRect")]
    is_named = not any(re.fullmatch(r"cam\d+", name) for name in names)
    if set(names) <= sizes.keys() or (is_named and not sizes):
        return {name: name for name in names}
    fits = {n: [s for s in sizes if read[n].size in (*sizes[s], UNSTATED_SIZE)] for n in names}
    streams = {name: found[0] for name, found in fits.items() if len(found) == 1}
    if len(set(streams.values())) < len(fits):
        example = " ".join(f"{name}=STREAM" for name in fits)
        raise FormatError(
            f"the cameras' resolutions do not tell which stream each one is; add {example}"
        )
    return streams


def _check(read: Rig, streams: dict[str, str], sizes: dict[str, set[Size]]) -> None:
    if len(set(streams.values())) < len(streams):
        raise FormatError("two cameras were given the same stream; give each its own")
    for camera, stream in streams.items():
        if camera not in read:
            raise not_found("camera", camera, read.cameras, "the calibration")
        if sizes and stream not in sizes:
            raise not_found("camera stream", stream, sizes, "the rig's recordings")
        if sizes and read[camera].size not in (*sizes[stream], UNSTATED_SIZE):
            calibrated, recorded = dimensions(read[camera].size), dimensions(min(sizes[stream]))
            raise FormatError(
                f"{camera} was calibrated at {calibrated}, but {stream} is {recorded}; check which "
                "camera is which stream"
            )


def _sized(rig: Rig, sizes: dict[str, set[Size]]) -> Rig:
    """Some OpenCV files leave out the resolution, which is then the stream's."""
    cameras = dict(rig.cameras)
    for stream, camera in rig.cameras.items():
        if camera.size == UNSTATED_SIZE:
            size, *others = sizes.get(stream) or [UNSTATED_SIZE]
            if others or not all(
                0.3 * s < c < 0.7 * s for c, s in zip(camera.centre, size, strict=True)
            ):
                raise FormatError(
                    f"the file has no resolution for {stream}, and the rig's recordings do not "
                    "settle it; add image_width and image_height to the file"
                )
            cameras[stream] = camera.model_copy(update={"size": size})
    return rig.model_copy(update={"cameras": cameras})
