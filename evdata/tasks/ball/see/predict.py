"""`predict ball`: circles from a file, a recording or a device, and from two cameras a track."""

import csv
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from evdata.capture.device import DeviceError
from evdata.core import progress
from evdata.core.errors import NotReadyError, one_line
from evdata.core.events import Events
from evdata.core.samples import Rows
from evdata.core.words import counted
from evdata.store.change import Outcome
from evdata.tasks.ball.fly.forecast import forecast, tracker_for
from evdata.tasks.ball.fly.tracker import Tracker
from evdata.tasks.ball.fly.tuning import Tuning, load_tuning
from evdata.tasks.ball.see.detector import Detector, Judge, joined
from evdata.tasks.ball.see.judge import load_judge
from evdata.tasks.ball.see.live import LiveDetector
from evdata.tasks.ball.see.picture import Overlay
from evdata.tasks.ball.see.rivals import DETECTION
from evdata.tasks.ball.see.stages import PredictBall
from evdata.tasks.feed import Feed, opened
from evdata.tasks.overlay import OverlayVideo, new_file

_MOST_LISTED = 1_000_000
"""Of a camera's detections, which is about a minute of flight. More are thinned evenly."""
_SLOWED, _SHOW_EVERY_S = 10, 0.25
_FIELDS = DETECTION.names or ()
_ROWS_AT_ONCE = 1 << 16


def predict(options: PredictBall) -> Outcome:
    judge, tuning, failure = load_judge(options.weights), load_tuning(options.weights), None
    with ExitStack() as stack:
        draft = options.csv and stack.enter_context(new_file(options.csv))
        feed = stack.enter_context(opened(options))
        live = None if feed.recording else LiveDetector(feed.cameras, judge, options.bursts)
        slowed = options.slowed or (1 if live else _SLOWED)
        video = stack.enter_context(OverlayVideo(options.video, bool(live), slowed))
        overlay = Overlay(video, feed.cameras, slowed)
        pieces: dict[str, list[Rows]] = {name: [] for name in feed.cameras}
        steps = _shown(live.run(feed.packets())) if live else _in_turn(feed, judge, options)
        try:
            for name, events, rows in steps:
                pieces[name] += [rows] if len(rows) else []
                if options.video:
                    overlay.add(name, events, rows)
        except DeviceError as error:
            failure = error  # what was found before it is still written
        found = {name: joined(each) for name, each in pieces.items()}
        if draft:
            _write_csv(draft, found)
    if failure:
        raise failure
    lost = feed.lost + (live.skipped if live else 0)
    return _outcome(found, _in_3d(feed, found, tuning, options.plane), lost, options)


def _in_turn(
    feed: Feed, judge: Judge | None, options: PredictBall
) -> Iterator[tuple[str, Events, Rows]]:
    detectors = {name: Detector(size, judge, options.bursts) for name, size in feed.cameras.items()}
    for name, events in progress.track(feed.packets(), "predict"):
        yield name, events, detectors[name](events)


def _shown(steps: Iterator[tuple[str, Events, Rows]]) -> Iterator[tuple[str, Events, Rows]]:
    shown_at, line = 0.0, "no ball"
    with progress.listener.get().status() as show:
        for name, events, rows in steps:
            yield name, events, rows
            if len(rows):
                line = "ball at {1:.1f}, {2:.1f}, radius {3:.1f}".format(*rows[-1].item())
            if time.monotonic() - shown_at >= _SHOW_EVERY_S:
                show([line], [])
                shown_at, line = time.monotonic(), "no ball"


def _in_3d(
    feed: Feed, found: Mapping[str, Rows], tuning: Tuning, plane: str | None
) -> dict[str, Any]:
    if len(found) < 2:
        return {"notes": ["no crossings: --plane needs two cameras"] if plane else []}
    try:
        if feed.recording:
            tracker = tracker_for(feed.recording, list(found), tuning)
        elif feed.rig and set(found) <= set(feed.rig.camera_from_rig):
            tracker = Tracker(feed.rig, tuning, dict.fromkeys(found, "events"))
        else:
            raise NotReadyError("the device has no calibration; record into a calibrated dataset")
    except NotReadyError as error:
        return {"notes": [f"no 3D track: {one_line(error)}"]}
    return {"notes": [], **forecast(tracker, found, plane)}


def _outcome(
    found: Mapping[str, Rows], in_3d: dict[str, Any], lost: int, options: PredictBall
) -> Outcome:
    lines, notes = [f"{name}: {_words(rows)}" for name, rows in found.items()], in_3d["notes"]
    if "track" in in_3d:
        states, crossings = len(in_3d["track"]), len(in_3d["crossings"])
        lines.append(f"3D: {counted(states, 'state')}, {counted(crossings, 'predicted crossing')}")
    every = max(map(len, found.values())) // _MOST_LISTED + 1
    if every > 1:
        notes.append(f"--json lists one detection in {every}; --csv writes them all")
    if lost:
        notes.append(f"{counted(lost, 'event')} passed over to keep up")
    listed = {
        name: [dict(zip(_FIELDS, row, strict=True)) for row in _rounded(rows[::every])]
        for name, rows in found.items()
    }
    first = next(iter(listed))
    facts = {"camera": first, "detections": listed.pop(first), "other_cameras": listed}
    written = [f"wrote {path}" for path in (options.csv, options.video) if path and path.exists()]
    return Outcome("\n".join([*lines, *notes, *written]), facts | in_3d | {"lost_events": lost})


def _words(rows: Rows) -> str:
    if not len(rows):
        return "no ball"
    starts = np.flatnonzero(np.diff(rows["track_id"], prepend=-1))
    seconds = (rows["t"][np.r_[starts[1:], 0] - 1] - rows["t"][starts]).sum() / 1e6
    return (
        f"{counted(len(rows), 'detection')} in {counted(len(starts), 'track')} over {seconds:.2f} s"
        f", radius {rows['radius'].min():.1f} to {rows['radius'].max():.1f} px"
    )


def _rounded(rows: Rows) -> Iterator[tuple[Any, ...]]:
    return zip(*(rows[name].round(3).tolist() for name in _FIELDS), strict=True)


def _write_csv(path: Path, found: Mapping[str, Rows]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow([*_FIELDS, "camera"])
        for name, rows in found.items():
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                writer.writerows((*row, name) for row in _rounded(rows[start:][:_ROWS_AT_ONCE]))
