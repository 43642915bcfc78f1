"""The calibrate stage."""

from typing import Any

from evdata.calibrate import report
from evdata.calibrate.assessment import Assessment
from evdata.calibrate.fit.joint import Fit, fit_jointly
from evdata.calibrate.rigs import updated
from evdata.calibrate.stages import Calibrate
from evdata.calibrate.timing import line_up, refined_clocks
from evdata.calibrate.witnesses import gather
from evdata.core.camera import Camera
from evdata.core.errors import FormatError, NotFoundError
from evdata.core.model import check_name
from evdata.core.rig import Rig
from evdata.formats.calibration.boards import Board
from evdata.formats.calibration.target_file import read_target
from evdata.store import provenance
from evdata.store.change import Change, Outcome
from evdata.store.dataset import Dataset
from evdata.store.record_edits import Draft
from evdata.store.recording import Recording

_STAGE = "calibrate"


def calibrate(dataset: Dataset, options: Calibrate) -> Outcome:
    if options.tracks and options.recording not in dataset:
        recording = Recording(dataset, check_name("recording", options.recording))
    else:
        recording = one_recording(dataset, options.recording)
    name = options.rig or recording.record.rig
    identity = provenance.identity(options, exclude=("plot",))
    made, stored = provenance.already_made(recording, _STAGE, identity), dataset.rig(name)
    if (
        made
        and stored
        and (made.facts["rig"], made.facts["revision"]) == (recording.record.rig, stored.revision)
    ):
        outcome = Outcome(made.summary, made.facts, unchanged=True)
    else:
        outcome = _calibrate(recording, name, options, identity)
    if options.plot:
        report.plot(options.plot, {n: Assessment(**c) for n, c in outcome.facts["cameras"].items()})
    return outcome


def one_recording(dataset: Dataset, pattern: str) -> Recording:
    if not dataset.version:
        raise NotFoundError(
            f"no dataset at {dataset.location}; check the path, or make one with `evdata ingest`"
        )
    first, *others = dataset.select(pattern)
    if others:
        raise FormatError(f"{pattern!r} matches {len(others) + 1} recordings; name one")
    return first


def known_rig(recording: Recording, name: str) -> Rig | None:
    """As `Recording.known_rig`, were the recording tied to the named rig."""
    return Draft(recording, recording.record.with_entry("rig", name)).known_rig


def _calibrate(
    recording: Recording, name: str, options: Calibrate, identity: dict[str, Any]
) -> Outcome:
    target = read_target(options.target)
    witnesses = gather(recording, target, known_rig(recording, name), options)
    shifts = dict.fromkeys(witnesses, 0.0)
    if isinstance(target, Board):
        witnesses, shifts = line_up(recording, target, witnesses)
    fit, names = fit_jointly(target, witnesses), list(witnesses)
    cameras = {n: Assessment.of(fit, i, n, shifts.get(n, 0)) for i, n in enumerate(names)}
    rig, notes = updated(recording.dataset.rig(name), _rig_of(fit, names, recording))
    if bow_mm := 1000 * float(abs(fit.bundle.bow).max()):
        notes.append(f"the board bends by {bow_mm:.2f} mm, which the fit allows for")
    lines = [report.describe(n, camera, names[0]) for n, camera in cameras.items()]
    summary = "\n".join([f"rig {name}, revision {rig.revision}", *lines, *notes])
    facts = {"rig": name, "revision": rig.revision, "bow_mm": bow_mm}
    facts |= {"cameras": {n: camera.model_dump(mode="json") for n, camera in cameras.items()}}
    # Only the mark is stamped: were the clocks too, sync and calibrate would each redo the other.
    marked = Outcome(
        summary, facts, Change({recording.name: {"meta/take": "calibration"}}), ("streams",)
    )
    entries = provenance.stamped(recording, _STAGE, identity, marked).recordings[recording.name]
    for stream, clock in reversed(refined_clocks(recording, names, fit, shifts).items()):
        entries[f"clocks/{recording.record.streams[stream].device}"] = clock
    return Outcome(summary, facts, Change({recording.name: entries | {"rig": name}}, {name: rig}))


def _rig_of(fit: Fit, names: list[str], recording: Recording) -> Rig:
    """Streams behind one lens all get its calibration."""
    cameras, poses = {}, {}
    for name, member in zip(names, fit.bundle.members, strict=True):
        twins = [n for n in recording if name in recording and recording.share_pixels(name, n)]
        for each in twins or [name]:
            cameras[each] = Camera.model_validate(member.camera.model_dump())
            poses[each] = member.pose.tolist()
    return Rig(cameras=cameras, camera_from_rig=poses if len(cameras) > 1 else {})
