"""`label ball`: circles on each camera, and the smoothed 3D track that vets them."""

from typing import Any

import numpy as np

from evdata.core.boxes import Origin
from evdata.core.circles import CIRCLE, from_circles
from evdata.core.errors import NotReadyError, RefusedError, one_line
from evdata.core.labels import Labels
from evdata.core.rig import Rig
from evdata.core.samples import Rows, Times, make_rows
from evdata.core.tracks import Contact, states_at
from evdata.core.words import counted
from evdata.label.doubt import combined
from evdata.store.change import Change, Outcome
from evdata.store.labelled import labelled
from evdata.store.recording import Recording
from evdata.tasks.ball.evidence import (
    chosen_streams,
    corrected,
    sampled,
    set_name,
    sightings,
    surroundings,
)
from evdata.tasks.ball.fly.forecast import tracker_for
from evdata.tasks.ball.fly.smoother import smooth
from evdata.tasks.ball.fly.tuning import Tuning, load_tuning
from evdata.tasks.ball.see.truth import CLASS
from evdata.tasks.ball.stages import LabelBall

_UNSEEN_DOUBT, _UNEXPLAINED_DOUBT = 0.6, 0.4
_SURE_RUN_US = 50_000
_MAX_STEP_IN_RADII_PER_US = 3e-3
_NO_BALL = "the ball must fly past a still camera, and on events have a radius of 3 to 25 px"


def label_ball(recording: Recording, options: LabelBall) -> Outcome:
    streams, tuning = chosen_streams(recording, options.on), load_tuning(options.weights)
    found = {name: sightings(recording, name, options.weights) for name in streams}
    sets = {name: set_name(options.name, name) for name in streams if recording[name].record.size}
    inputs = [f"streams/{name}" for name in streams]
    entries: dict[str, Any] = {}
    track, facts, lines = None, dict[str, Any](circles={}), []
    if len(sets) > 1:
        inputs += surroundings(recording, streams, options.name)
    if len(sets) != 1:
        try:
            edited = {on: corrected(recording, name, found[on]) for on, name in sets.items()}
            track = _track(recording, found | edited, tuning)
        except (NotReadyError, RefusedError) as error:
            if not sets:
                raise
            facts["no_track"] = one_line(error)
            lines.append(f"no 3D track, since {one_line(error)}")
    if track is not None:
        name = options.name or CLASS
        entries[f"tracks/{name}"] = recording.tracks.store(name, track, streams[0])
        facts |= _counts(track)
        lines.append(_summary(facts))
    for stream, name in sets.items():
        times = _instants(recording, stream, options.rate_hz)
        expected = (
            None if track is None else _projected(recording.rig, stream, track, times, tuning)
        )
        boxes = _vetted(sampled(found[stream], times), expected)
        outcome = labelled(recording, name, Labels.of(stream, [CLASS], boxes, times), inputs)
        assert outcome.change
        entries |= outcome.change.recordings[recording.name]
        facts["circles"][name] = outcome.facts["boxes"]
    if sets and not any(facts["circles"].values()):
        lines = [_NO_BALL]
    words = [f"{counted(count, 'circle')} on {name}" for name, count in facts["circles"].items()]
    summary = "; ".join(filter(None, [", ".join(words), *lines]))
    return Outcome(summary, facts, Change({recording.name: entries}), tuple(inputs))


def _track(recording: Recording, found: dict[str, Rows], tuning: Tuning) -> Rows:
    tracker = tracker_for(recording, list(found), tuning, remember=True)
    tracker.update(found)
    if not len(track := smooth(tracker)) and tracker.rig is None:
        raise RefusedError(
            f"nothing in {recording.name} flies as a ball does; positions must be in metres, with "
            "z up from the table, and times in the right unit"
        )
    return track


def _counts(track: Rows) -> dict[str, int]:
    return {
        "states": len(track),
        "tracks": len(np.unique(track["track_id"])),
        "bounces": int((track["contact"] == Contact.BOUNCE).sum()),
        "hits": int((track["contact"] == Contact.HIT).sum()),
    }


def _summary(facts: dict[str, Any]) -> str:
    if not facts["states"]:
        return "no flight that two cameras agree on; if there was one, check calibration and sync"
    tracks, bounces, hits = (counted(facts[f"{n}s"], n) for n in ("track", "bounce", "hit"))
    return f"{tracks} in 3D over {facts['states'] / 1000:.2f} s, with {bounces} and {hits}"


def _instants(recording: Recording, stream: str, rate_hz: float) -> Times:
    if stream in recording.names("frames"):
        return recording.frames(stream).times
    start, stop = recording.events(stream).span
    step = round(1e6 / rate_hz)
    return np.arange(-(-start // step) * step, stop, step)


def _projected(rig: Rig, stream: str, track: Rows, t: Times, tuning: Tuning) -> tuple[Rows, Rows]:
    """The track as a camera's circles, which are NaN out of its view, and their doubt."""
    pose, camera = np.linalg.inv(rig.world_from(stream)), rig[stream]
    centres = states_at(track, t, ("position",)) @ pose[:3, :3].T + pose[:3, 3]
    pixels, sideways = camera.project(centres), np.cross(centres, [0, 1, 0])
    sideways *= tuning.physics.radius_m / np.linalg.norm(sideways, axis=1, keepdims=True)
    edges = camera.project(centres + sideways), camera.project(centres - sideways)
    radius = np.linalg.norm(edges[0] - edges[1], axis=1) / 2
    pixels[~((pixels >= 0) & (pixels < camera.size)).all(axis=1) | np.isnan(radius)] = np.nan
    doubt = np.interp(t, track["t"], track["doubt"]) if len(track) else np.ones(len(t))
    return make_rows(CIRCLE, t, *pixels.T, radius), doubt


def _vetted(seen: Rows, expected: tuple[Rows, Rows] | None) -> Rows:
    """Boxes. Where the 3D track is in view, it stands in for a missing or a far-off detection."""
    origin, doubt = np.full(len(seen), Origin.DETECTED), _flat_doubt(seen)
    if expected:
        flown, flown_doubt = expected
        off = np.hypot(seen["x"] - flown["x"], seen["y"] - flown["y"]) / flown["radius"]
        is_flown = np.isfinite(flown["x"])
        is_filled = is_flown & ~(off < 1)
        seen, origin[is_filled] = np.where(is_filled, flown, seen), Origin.TRANSFERRED
        with_track = combined(flown_doubt, np.where(is_filled, _UNSEEN_DOUBT, off**2))
        doubt = np.where(is_flown, with_track, combined(doubt, _UNEXPLAINED_DOUBT))
    boxes = from_circles(
        seen["x"], seen["y"], seen["radius"], t=seen["t"], origin=origin, doubt=doubt
    )
    boxes["track_id"] = _runs(seen)
    return boxes[np.isfinite(seen["x"])]


def _runs(seen: Rows) -> Times:
    """Numbers the stretches in which the circle neither vanishes nor jumps."""
    steps = np.hypot(np.diff(seen["x"]), np.diff(seen["y"])) / seen["radius"][1:]
    is_first = np.isfinite(seen["x"])
    is_first[1:] &= ~(steps <= 1 + _MAX_STEP_IN_RADII_PER_US * np.diff(seen["t"]))
    return (is_first.cumsum() - 1).clip(0)


def _flat_doubt(seen: Rows) -> Rows:
    """From one camera alone: a ball is seen for a while, and its path has few kinks."""
    runs, is_seen = _runs(seen), np.isfinite(seen["x"])
    step_us = np.median(np.diff(seen["t"])) if len(seen) > 1 else 0
    lasts_us = np.bincount(runs, is_seen)[runs] * step_us
    kinks = np.zeros(len(seen))
    kinks[1:-1] = np.hypot(np.diff(seen["x"], 2), np.diff(seen["y"], 2)) / seen["radius"][1:-1]
    return combined(0.8 * (1 - lasts_us / _SURE_RUN_US), 0.5 * np.nan_to_num(kinks) ** 2)
