"""Faults between cameras: weak sync, and a calibration that no longer fits."""

import shlex
from collections.abc import Iterator

import numpy as np

from evdata.core.words import dimensions
from evdata.quality.agreement import Agreement, Glance
from evdata.quality.findings import Finding, accepting, command, found, runs
from evdata.store.recording import Recording

_MAX_SIGMA_US, _MAX_SIGMA_STEPS = 5000, 0.1
_MIN_ZNCC = 0.45
_MIN_GLANCES = 3
_LAGS = 15


def of_records(recording: Recording, name: str) -> Iterator[Finding]:
    """What the stored clock, its evidence and the rig say of a camera."""
    if problem := _clock_problem(recording, name):
        yield found("sync", recording, name, problem, _sync(recording, name))
    rig, size = recording.known_rig, recording[name].size
    if rig and name in rig and rig[name].size != size:
        message = f"it is {dimensions(size)}, but was calibrated at {dimensions(rig[name].size)}"
        yield found("calibration", recording, name, message, _recalibrate(recording))


def of_pictures(recording: Recording, name: str) -> Iterator[Finding]:
    """Whether a camera's pictures bear out its clock and its calibration."""
    events = next(iter(recording.names("events")), name)
    is_shared = recording.share_pixels(name, events)
    if (
        name == events
        or recording[name].record.kind == "depth"
        or not recording.clock(name).is_synced
        or not (is_shared or recording.is_calibrated(name, events))
    ):
        return
    agreement = Agreement(recording, name)
    glances = agreement.glances()
    if len(glances) < _MIN_GLANCES:
        return
    if 2 * _fitting(glances) < len(glances) and (lag_us := _better_lag(agreement, glances)):
        message = f"its pictures fit the events better {lag_us / 1000:+.0f} ms from its clock"
        yield found("sync", recording, name, message, _sync(recording, name))
        return
    clear = [] if is_shared else [glance for glance in glances if glance.is_clear]
    misfits = [
        glance
        for first, stop in runs(np.array([not glance.fits for glance in clear], bool))
        if stop - first >= _MIN_GLANCES
        for glance in clear[first:stop]
    ]
    if misfits:
        miss = np.median([glance.miss_px for glance in misfits])
        message = f"the rig puts what it sees about {miss:.0f} px from where {events} sees it"
        span = misfits[0].span[0], misfits[-1].span[1]
        yield found("calibration", recording, name, message, _recalibrate(recording), span)


def _clock_problem(recording: Recording, name: str) -> str | None:
    stream, clock = recording[name], recording.clock(name)
    if not clock.is_synced:
        return "it is not synced" + (", only roughly aligned" if clock.method == "host" else "")
    first, stop = recording[recording.reference].span
    if clock.method != "reference" and (stream.span[0] >= stop or stream.span[1] <= first):
        return "its clock puts it wholly outside the recording"
    step = 0 if stream.record.kind == "events" else np.ptp(stream.span) / len(stream)
    sigma, curve = clock.uncertainty_us or 0, recording.record.syncs.get(name)
    if sigma > max(_MAX_SIGMA_US, _MAX_SIGMA_STEPS * step):
        return f"its offset is uncertain by {sigma / 1000:.1f} ms"
    if curve and clock.method == "zncc" and curve.zncc < _MIN_ZNCC:
        return f"its offset rests on a correlation of only {curve.zncc:.2f}"
    if curve and clock.method != "zncc" and not clock.drift_ppm:
        apart = curve.offset_us - clock.offset_us
        if abs(apart) > max(4 * curve.uncertainty_us, step / 2, _MAX_SIGMA_US):
            return f"its pictures fit the events better {apart / 1000:+.0f} ms from its clock"
    return None


def _better_lag(agreement: Agreement, glances: list[Glance]) -> int | None:
    step = int(np.median([np.diff(glance.span) for glance in glances]))
    tried = {n * step: agreement.glances(n * step) for n in range(-_LAGS, _LAGS + 1) if n}
    best = max(tried, key=lambda lag: sum(glance.in_place for glance in tried[lag]))
    return best if _fitting(tried[best]) >= 0.75 * len(glances) else None


def _fitting(glances: list[Glance]) -> int:
    return sum(glance.fits for glance in glances)


def _sync(recording: Recording, name: str) -> str:
    if recording.clock(name).method == "reference":
        return accepting("sync", recording, f"or ingest {name} from a file of its own, and sync it")
    return command("sync", recording, "--stream", name)


def _recalibrate(recording: Recording) -> str:
    """Under a new name, since the old rig may still fit other recordings."""
    rig, dataset = f"{recording.record.rig}-2", shlex.quote(recording.dataset.location)
    calibrate = f"evdata calibrate {dataset} TAKE --target FILE --rig {shlex.quote(rig)}"
    return f"{calibrate} && {command('rig assign', recording, '--rig', rig)}"
