"""Puts a take's cameras on one clock before the fit, and keeps what the fit learns of it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from evdata.calibrate.find.frames import has_no_times
from evdata.calibrate.fit.bundle import DRIFT, OFFSET
from evdata.calibrate.fit.joint import Fit, Witness
from evdata.calibrate.fit.offset import find_offset
from evdata.calibrate.track import MAX_VIDEO_STEP_US
from evdata.core.clock import Clock
from evdata.core.errors import NotReadyError
from evdata.formats.calibration.boards import Board
from evdata.store.recording import Recording

_MAX_UNCERTAINTY_US = 2000
_GROSS_ERROR_US = 200_000
_ESTIMATED = ("unsynced", "host", "zncc", "board")


def line_up(
    recording: Recording, board: Board, witnesses: dict[str, Witness]
) -> tuple[dict[str, Witness], dict[str, float]]:
    """The witnesses on the first one's clock, and what was added to each one's times."""
    first, *others = witnesses
    if others and _pair_by_order(recording, list(witnesses)):
        return {n: _numbered(recording, n, each) for n, each in witnesses.items()}, {}
    shifts = {first: 0.0}
    while waiting := [name for name in others if name not in shifts]:
        for name, anchor in ((name, anchor) for name in waiting for anchor in list(shifts)):
            pair = [(witnesses[n].track, witnesses[n].lenses[0]) for n in (name, anchor)]
            offset = _offset(recording, name, anchor, partial(find_offset, board, *pair))
            if offset is not None:
                shifts[name] = shifts[anchor] + offset
                break
        else:
            raise NotReadyError(
                f"the board's motion does not tell how the clocks of {waiting[0]} and {first} "
                "relate; run `evdata sync`, or wave the board freely where both see it"
            )
    return {
        n: replace(each, track=each.track.shifted(shifts[n])) for n, each in witnesses.items()
    }, shifts


def refined_clocks(
    recording: Recording, names: list[str], fit: Fit, shifts: dict[str, float]
) -> dict[str, Clock]:
    """By stream, for the clocks that were estimates and that the fit knows better."""
    clocks: dict[str, Clock] = {}
    if names[0] not in recording or not recording.clock(names[0]).is_synced or not shifts:
        return clocks
    streams = recording.record.streams
    for number, name in enumerate(names):
        if name not in streams or streams[name].device == streams[names[0]].device:
            continue
        before, sigma_us = recording.clock(name), 1e6 * float(fit.sigmas(number)[OFFSET])
        change = shifts[name] + fit.offsets_us[number]
        doubt = max(before.uncertainty_us or 0, abs(change)) if before.is_synced else np.inf
        if before.method in _ESTIMATED and sigma_us < min(doubt, _MAX_UNCERTAINTY_US):
            anchor = int(before.to_device(round(fit.middle_us - change)))
            drift_ppm = 1e6 * fit.bundle.members[number].timing[DRIFT - OFFSET]
            clocks[name] = Clock(
                method="board",
                offset_us=round(fit.middle_us) - anchor,
                drift_ppm=round(before.drift_ppm + drift_ppm, 3),
                anchor_us=anchor,
                uncertainty_us=sigma_us,
            )
    return clocks


def _offset(
    recording: Recording, name: str, anchor: str, search: Callable[[], float | None]
) -> float | None:
    if not _is_related(recording, name, anchor):
        found = search()
        # Photos can come as two videos of equal length. The fit will tell if they do not pair.
        are_frames = {name, anchor} <= set(recording.names("frames"))
        are_twins = are_frames and np.array_equal(recording[name].times, recording[anchor].times)
        return 0.0 if found is None and are_twins else found
    # A board's repeating pattern is a hard scene for sync, so the board has the last word.
    is_estimate = "zncc" in (recording.clock(name).method, recording.clock(anchor).method)
    found = search() if is_estimate else None
    return found if found and abs(found) > _GROSS_ERROR_US else 0.0


def _is_related(recording: Recording, first: str, second: str) -> bool:
    streams = recording.record.streams
    if streams[first].device == streams[second].device:
        return True
    if all(recording.clock(name).is_synced for name in (first, second)):
        return True
    return _are_photos(recording, [first, second]) and _share_stamps(recording, [first, second])


def _pair_by_order(recording: Recording, names: list[str]) -> bool:
    untimed = [n for n in names if n in recording.names("frames") and has_no_times(recording[n])]
    if untimed and (events := [n for n in names if n in recording.names("events")]):
        raise NotReadyError(
            f"{untimed[0]} has no frame times, so it cannot be matched with {events[0]}; ingest it "
            "with its times or --fps, or calibrate each alone with --streams"
        )
    is_timed = all(_is_related(recording, names[0], name) for name in names)
    if not untimed and (is_timed or not _are_photos(recording, names)):
        return False
    if len(counts := {len(recording[name]) for name in names}) > 1:
        raise NotReadyError(
            f"photos with no shared times pair by order, but these streams have {min(counts)} to "
            f"{max(counts)} each; remove those without a partner, and ingest them again"
        )
    return True


def _are_photos(recording: Recording, names: list[str]) -> bool:
    return all(
        n in recording.names("frames")
        and np.median(np.diff(recording[n].times, prepend=-np.inf)) > MAX_VIDEO_STEP_US
        for n in names
    )


def _share_stamps(recording: Recording, names: list[str]) -> bool:
    first, second = (recording[name].times for name in names)
    after, before = (
        np.searchsorted(first, second + by)
        for by in (-MAX_VIDEO_STEP_US // 2, MAX_VIDEO_STEP_US // 2)
    )
    return bool((after < before).sum() > min(len(first), len(second)) / 2)


def _numbered(recording: Recording, name: str, witness: Witness) -> Witness:
    if has_no_times(recording[name]):
        return witness
    times = 1e6 * np.searchsorted(recording[name].times, witness.track.times).astype(float)
    return replace(witness, track=replace(witness.track, times=times))
