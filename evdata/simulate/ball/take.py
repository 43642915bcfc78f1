"""One rally as a recording. All four cameras share a clock."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from evdata.core.ball import POSITION, REGULATION
from evdata.core.boxes import Origin
from evdata.core.circles import from_circles
from evdata.core.errors import ConflictError
from evdata.core.labels import Labels
from evdata.core.samples import Times
from evdata.core.tracks import make_track
from evdata.formats.hints import Hints
from evdata.formats.source import EncodedVideo, Packet, Source, StreamInfo
from evdata.formats.video import open_video, write_video
from evdata.ingest.files import stream_entries, summarise
from evdata.simulate.ball.hall import SIZE, Hall, table_rig
from evdata.simulate.ball.players import Solid, player
from evdata.simulate.ball.rally import STEP_S, STEP_US, measured, played
from evdata.simulate.ball.stages import SimulateBall
from evdata.simulate.ball.view import View
from evdata.simulate.video import require_new
from evdata.store.change import Change, Outcome
from evdata.store.recording import Recording
from evdata.store.writing import write_streams

FRAME_RATE_HZ = 149
EVENT_CAMERAS = "left", "right"

_SHADING = 0.15
_DARK_EVERY = 4


class Take:
    def __init__(self, options: SimulateBall) -> None:
        self._options, random = options, np.random.default_rng(options.seed)
        self.rig, speeds = table_rig(options.focal_px), (options.min_speed, options.max_speed)
        path = options.paths
        self.rally = measured(path) if path else played(random, options.seconds, speeds)
        self.times = np.arange(len(self.rally.states)) * STEP_US
        is_dark = {"dark": True, "bright": False}.get(options.ball, options.seed % _DARK_EVERY == 0)
        hall, places = Hall(random, is_bright=is_dark), self.rally.states[:, POSITION]
        light = random.uniform(0.04, 0.12) if is_dark else random.uniform(0.5, 0.85)
        solids = [Solid(places, places, REGULATION.radius_m, light, shading=_SHADING)]
        for side in (-1, 1) if options.players else ():
            solids += player(
                random, side, self.rally.hits, np.arange(len(places), dtype=float) * STEP_S
            )
        names = [name for name in self.rig.cameras if options.frames or name in EVENT_CAMERAS]
        self.views = {name: View(self.rig, name, hall, solids) for name in names}
        self._instants = dict.fromkeys(EVENT_CAMERAS, self.times)

    def source(self, scratch: Path) -> Source:
        streams = {
            name: StreamInfo("events" if name in EVENT_CAMERAS else "frames", SIZE, lens=name)
            for name in self.views
        }
        return Source("", "", streams, self._packets(scratch))

    def true_labels(self, stream: str) -> Labels:
        """Wherever any of the ball is in sight. A circle's score is the share that is."""
        times: Times = self._instants[stream]
        circles, seen = self.views[stream].ball(times)
        x, y, radius = circles[seen > 0].T
        fields: dict[str, Any] = {"track_id": 1, "origin": Origin.SIMULATED}
        boxes = from_circles(x, y, radius, t=times[seen > 0], score=seen[seen > 0], **fields)
        return Labels.of(stream, ["ball"], boxes, times)

    def _packets(self, scratch: Path) -> Iterator[Packet]:
        for number, (name, view) in enumerate(self.views.items()):
            seed = len(self.rig.cameras) * self._options.seed + number
            if name in EVENT_CAMERAS:
                sensor = self._options.model_copy(update={"seed": seed})
                yield from ((name, events) for events in view.events(sensor))
                continue
            times = np.arange(0, self.times[-1], 1e6 / FRAME_RATE_HZ).round().astype(np.int64)
            write_video(path := scratch / f"{name}.mp4", view.frames(times, seed), FRAME_RATE_HZ)
            ((_, video),) = open_video(path, Hints()).packets
            assert isinstance(video, EncodedVideo)
            self._instants[name] = video.frames.t
            yield name, video


def simulate_ball(recording: Recording, options: SimulateBall) -> Outcome:
    require_new(recording)
    take, stored_rig = Take(options), recording.dataset.rig(options.rig)
    if stored_rig and take.rig.replacing(stored_rig) != stored_rig:
        raise ConflictError(
            f"the rig {options.rig!r} has another calibration; give a new name with --rig"
        )
    with tempfile.TemporaryDirectory() as folder:
        names = {name: name for name in take.views}
        streams = write_streams(recording, take.source(Path(folder)), names, EVENT_CAMERAS[0])
    entries = stream_entries(streams)
    summary = summarise(entries)
    for name in streams:
        truth = f"truth.{name}"
        entries[f"labels/{truth}"] = recording.labels.store_own(truth, take.true_labels(name))
    states, contacts = take.rally
    track = make_track(take.times, states, track_id=1, contact=contacts, origin=Origin.SIMULATED)
    entries["tracks/truth"] = recording.tracks.store("truth", track, stream=EVENT_CAMERAS[0])
    entries |= {"rig": options.rig, "meta/simulated": "all"}
    change = Change({recording.name: entries}, {options.rig: stored_rig or take.rig})
    return Outcome(summary, {"shots": len(take.rally.hits)}, change)
