"""Writes a rig for other tools."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from evdata.calibrate.outputs import write_files
from evdata.calibrate.stages import RigExport
from evdata.core.errors import NotReadyError, not_found
from evdata.core.model import check_name
from evdata.core.rig import Rig
from evdata.formats.calibration.dsec import write_dsec
from evdata.formats.calibration.kalibr import write_camchain
from evdata.formats.calibration.opencv import write_opencv
from evdata.formats.calibration.ros import camera_infos
from evdata.store.change import Outcome
from evdata.store.dataset import Dataset

_WRITERS = {"kalibr": write_camchain, "opencv": write_opencv, "dsec": write_dsec}


def export_rig(dataset: Dataset, options: RigExport) -> Outcome:
    rig = dataset[options.recording].rig if options.recording else _named(dataset, options.rig)
    if unknown := [name for name in options.streams if name not in rig]:
        raise not_found("camera", unknown[0], rig.cameras, "the rig")
    rig = rig.renamed({name: name for name in options.streams or rig.cameras})
    writers: dict[Path, Callable[[Path], object]] = {}
    if options.format == "ros":
        is_file = len(rig.cameras) == 1 and options.file.suffix and not options.file.is_dir()
        for name, text in camera_infos(rig).items():
            path = options.file if is_file else options.file / f"{check_name('stream', name)}.yaml"
            writers[path] = partial(Path.write_text, data=text)
    else:
        writers[options.file] = partial(_WRITERS[options.format], rig=rig)
    changed = write_files(writers, options.overwrite)
    facts = {"files": [str(path) for path in writers], "cameras": list(rig.cameras)}
    summary = f"wrote {', '.join(rig.cameras)}, in that order, to {options.file}"
    return Outcome(summary, facts, unchanged=not changed)


def _named(dataset: Dataset, name: str) -> Rig:
    if rig := dataset.rig(name):
        return rig
    if dataset.root.rigs:
        raise not_found("calibrated rig", name, dataset.root.rigs, dataset.location)
    raise NotReadyError(
        f"{dataset.location} has no calibrated rig; run `evdata calibrate`, or add --recording "
        "for a calibration that came with a recording's files"
    )
