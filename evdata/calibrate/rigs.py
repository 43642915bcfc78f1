"""Imports calibrations, and ties recordings to them."""

from evdata.calibrate.stages import RigAssign, RigImport
from evdata.core.errors import FormatError, not_found
from evdata.core.model import Size
from evdata.core.rig import Rig
from evdata.formats.calibration import read_calibration
from evdata.store.change import Change, Outcome
from evdata.store.dataset import Dataset


def import_rig(dataset: Dataset, options: RigImport) -> Outcome:
    chain = read_calibration(options.file)
    sizes = _camera_streams(dataset, options.rig)
    streams = options.cameras or _match_by_size(chain, sizes)
    _check(chain, streams, sizes)
    rig = chain.renamed(streams).replacing(dataset.rig(options.rig))
    cameras = ", ".join(f"{camera} is {stream}" for camera, stream in streams.items())
    facts = {"rig": options.rig, "revision": rig.revision, "cameras": streams}
    summary = f"rig {options.rig}, revision {rig.revision}: {cameras}"
    return Outcome(summary, facts, Change(rigs={options.rig: rig}))


def assign(dataset: Dataset, options: RigAssign) -> Outcome:
    names = [recording.name for recording in dataset.select(options.recording, options.where)]
    change = Change({name: {"rig": options.rig} for name in names})
    return Outcome(
        f"{len(names)} recordings use the rig {options.rig}", {"recordings": names}, change
    )


def _camera_streams(dataset: Dataset, rig: str) -> dict[str, set[Size]]:
    """The sizes that each camera stream has in the rig's recordings."""
    sizes: dict[str, set[Size]] = {}
    for recording in dataset.values():
        for name, stream in recording.record.streams.items():
            if stream.size and recording.record.rig == rig:
                sizes.setdefault(name, set()).add(stream.size)
    return sizes


def _match_by_size(chain: Rig, sizes: dict[str, set[Size]]) -> dict[str, str]:
    fits = {
        name: [stream for stream in sizes if camera.size in sizes[stream]]
        for name, camera in chain.cameras.items()
    }
    streams = {name: found[0] for name, found in fits.items() if len(found) == 1}
    if len(set(streams.values())) < len(fits):
        example = " ".join(f"{name}=STREAM" for name in fits)
        raise FormatError(
            f"the cameras' resolutions do not tell which stream each one is; add {example}"
        )
    return streams


def _check(chain: Rig, streams: dict[str, str], sizes: dict[str, set[Size]]) -> None:
    if len(set(streams.values())) < len(streams):
        raise FormatError("two cameras were given the same stream; give each its own")
    for camera, stream in streams.items():
        if camera not in chain:
            raise not_found("camera", camera, chain.cameras, "the camchain")
        if sizes and stream not in sizes:
            raise not_found("camera stream", stream, sizes, "the rig's recordings")
        if sizes and chain[camera].size not in sizes[stream]:
            calibrated, recorded = (
                "{}x{}".format(*s) for s in (chain[camera].size, min(sizes[stream]))
            )
            raise FormatError(
                f"{camera} was calibrated at {calibrated}, but {stream} is {recorded}; check which "
                "camera is which stream"
            )
