"""The 3D part of `predict ball`: the filtered track, and where the ball will cross a plane."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from evdata.core.errors import NotReadyError
from evdata.core.samples import Rows
from evdata.core.tracks import DEVIATIONS, QUANTITIES, TRACK, Contact
from evdata.store.recording import Recording
from evdata.tasks.ball.fly.tracker import Tracker
from evdata.tasks.ball.fly.tuning import Tuning

_EVERY_US = 10_000
_TABLE_END_M = 1.37


def tracker_for(
    recording: Recording, streams: list[str], tuning: Tuning, remember: bool = False
) -> Tracker:
    """Refuses cameras that are not synced, not calibrated, or have no world frame."""
    kinds = {name: recording.record.streams[name].kind for name in streams}
    if "positions" in kinds.values():
        return Tracker(None, tuning, kinds, remember)
    recording.clocks_between(*streams)
    if not recording.is_calibrated(*streams):
        raise NotReadyError(
            f"the rig of {recording.name} does not place {' and '.join(streams)}; run "
            "`evdata calibrate` or `evdata rig import`"
        )
    return Tracker(recording.rig, tuning, kinds, remember)


def forecast(
    tracker: Tracker, detections: Mapping[str, Rows], plane: str | None = None
) -> dict[str, list[dict[str, Any]]]:
    """`track` and, every 10 ms, `crossings` of a plane such as `x=1.2`.

    By default that is the end of the table which the ball is heading for.
    """
    ticks = np.unique(np.concatenate([rows["t"] // _EVERY_US for rows in detections.values()]))
    pieces = {
        name: np.split(rows, rows["t"].searchsorted(ticks[1:] * _EVERY_US))
        for name, rows in detections.items()
    }
    tracks, crossings = [np.empty(0, TRACK)], []
    for number in range(len(ticks)):
        tracks.append(tracker.update({name: each[number] for name, each in pieces.items()}))
        if len(tracks[-1]) and (belief := tracker.belief):
            axis, at_m = _plane(plane, belief.state[3])
            if crossing := belief.crossing(axis, at_m):
                fields = {key: np.round(v, 5).tolist() for key, v in crossing._asdict().items()}
                crossings.append({"predicted_at": belief.t, **fields})
    return {"track": documents(np.concatenate(tracks)), "crossings": crossings}


def documents(track: Rows) -> list[dict[str, Any]]:
    columns = {name: track[name].astype(float).round(5) for name in (*QUANTITIES, *DEVIATIONS)}
    contacts = np.array([None, *(each.name.lower() for each in Contact if each)])[track["contact"]]
    columns = {"t": track["t"], **columns, "track_id": track["track_id"], "contact": contacts}
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _plane(plane: str | None, vx: float) -> tuple[int, float]:
    if plane is None:
        return 0, float(np.copysign(_TABLE_END_M, vx))
    axis, _, at_m = plane.partition("=")
    return "xyz".index(axis), float(at_m)
