"""A take's cameras, each with its track of the target and a first lens."""

from pathlib import Path

import numpy as np

from evdata.calibrate.find.mistakes import check_spacing, why_not_found
from evdata.calibrate.find.streams import find_target
from evdata.calibrate.fit.joint import Witness
from evdata.calibrate.fit.lens import first_lens, plain_camera
from evdata.calibrate.stages import Calibrate
from evdata.calibrate.track import Track
from evdata.core.camera import Camera
from evdata.core.errors import FormatError, NotFoundError, NotReadyError, RefusedError, not_found
from evdata.core.model import Size
from evdata.core.rig import Rig
from evdata.core.words import counted, dimensions
from evdata.formats.calibration.boards import Target, Wand
from evdata.formats.calibration.tag_boards import AprilGrid
from evdata.formats.calibration.wand_tracks import read_wand_tracks
from evdata.store.recording import Recording

MAX_CAMERAS = 16

_WAND_FOCALS_PER_WIDTH = np.geomspace(0.4, 3, 7)


def _by_lens(recording: Recording, chosen: list[str]) -> list[list[str]]:
    """The streams of each lens, frames first. The lens that has the recording's clock is first."""
    usable = [*recording.names("events"), *recording.names("frames")]
    if unknown := [name for name in chosen if name not in usable]:
        raise not_found("stream of events or frames", unknown[0], usable, recording.name)
    groups: list[list[str]] = []
    for name in dict.fromkeys(chosen):
        if group := next((g for g in groups if recording.share_pixels(name, g[0])), None):
            group.append(name)
        else:
            groups.append([name])
    groups.sort(key=lambda group: recording.clock(group[0]).method != "reference")
    return [sorted(g, key=lambda name: name not in recording.names("frames")) for g in groups]


def _track_of_lens(recording: Recording, streams: list[str], target: Target) -> tuple[str, Track]:
    """From the first of one lens's streams that shows the target."""
    if isinstance(target, Wand):
        streams = streams[-1:]
    for name in streams:
        if track := find_target(recording[name], target):
            if isinstance(target, AprilGrid):
                check_spacing(name, track, target)
            return name, track
    reason = why_not_found(recording[streams[0]], target)
    raise RefusedError(f"the target was not found in {streams[0]}; {reason}")


def gather(
    recording: Recording, target: Target, known: Rig | None, options: Calibrate
) -> dict[str, Witness]:
    is_wand = isinstance(target, Wand)
    if options.tracks and not is_wand:
        raise FormatError(f"--tracks are for a wand, and {options.target} is a board")
    chosen = options.streams or [*recording.names("events"), *recording.names("frames")]
    groups = _by_lens(recording, [name for name in chosen if name not in options.tracks])
    least, count = 2 if is_wand else 1, len(groups) + len(options.tracks)
    if not least <= count <= MAX_CAMERAS:
        raise NotFoundError(
            f"{recording.name} has {counted(count, 'camera')} to calibrate, and this target takes "
            f"{least} to {MAX_CAMERAS}; add them with `evdata ingest`"
            + (" or --tracks" if is_wand else "")
        )
    if is_wand:
        recording.clocks_between(
            *(g[0] for g in groups), *(n for n in options.tracks if n in recording)
        )
    sizes = {g[0]: recording[g[0]].size for g in groups}
    sizes |= {name: _size_of_tracked(recording, known, name, options) for name in options.tracks}
    if options.keep_intrinsics and (new := [n for n in sizes if not lens_of(known, n, sizes[n])]):
        raise NotReadyError(
            f"there is no lens of {new[0]} at this size to keep; import one with `evdata rig "
            "import`, or leave out --keep-intrinsics"
        )
    tracks = dict(_track_of_lens(recording, group, target) for group in groups)
    tracks |= {n: _from_file(recording, n, path, sizes[n]) for n, path in options.tracks.items()}
    return {
        n: _witness(n, track, target, lens_of(known, n, track.size), options)
        for n, track in tracks.items()
    }


def lens_of(rig: Rig | None, name: str, size: Size) -> Camera | None:
    return rig[name] if rig and name in rig and rig[name].size == size else None


def _witness(
    name: str, track: Track, target: Target, known: Camera | None, options: Calibrate
) -> Witness:
    is_wand = isinstance(target, Wand)
    if known and (options.keep_intrinsics or (is_wand and not options.refit_intrinsics)):
        return Witness(track, [known], keeps_lens=True)
    if is_wand:
        focals = _WAND_FOCALS_PER_WIDTH * max(track.size)
        return Witness(track, [plain_camera(options.model, track.size, focal) for focal in focals])
    return Witness(track, [first_lens(name, track, target.points, options.model)])


def _size_of_tracked(
    recording: Recording, known: Rig | None, name: str, options: Calibrate
) -> Size:
    if name in recording:
        return recording[name].size
    if size := options.size or (known[name].size if known and name in known else None):
        return size
    raise NotFoundError(
        f"the image size of {name} is unknown; give --size WIDTHxHEIGHT, or import its lens with "
        "`evdata rig import`"
    )


def _from_file(recording: Recording, name: str, path: Path, size: Size) -> Track:
    """A track is on its stream's own clock, or on the recording's if there is no such stream."""
    times, pixels = read_wand_tracks(path)
    if not len(times):
        raise FormatError(f"{path} never has all three markers; leave it out")
    if (pixels > size).any():
        raise FormatError(
            f"{path} has markers outside {name}'s {dimensions(size)} pixels; check the size"
        )
    if name in recording:
        times = recording.clock(name).to_recording(times.round()).astype(float)
    return Track(times, pixels, size)
