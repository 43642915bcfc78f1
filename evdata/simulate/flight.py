"""One flight, filmed by an event camera and a video camera that know nothing of each other."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from evdata.core import progress
from evdata.core.boxes import Origin, area, clip, from_corners
from evdata.core.camera import Floats
from evdata.core.clock import Clock
from evdata.core.errors import ConflictError
from evdata.core.labels import Labels
from evdata.core.samples import Image
from evdata.formats.hints import Hints
from evdata.formats.prophesee.raw import write_raw
from evdata.formats.source import Source, StreamInfo
from evdata.formats.video import write_video
from evdata.ingest.files import store_files, stream_entries, summarise
from evdata.ingest.stages import NamedFile
from evdata.represent.brightness import grey, log_brightness
from evdata.simulate.scene import Canvas, Scene, drone_rig
from evdata.simulate.sensor import LogImage, simulate_events
from evdata.simulate.shake import Shake
from evdata.simulate.stages import FlightOptions, SimulateDrone
from evdata.simulate.video import require_new
from evdata.store.change import Change, Outcome
from evdata.store.recording import Recording
from evdata.store.writing import write_streams

FRAME_RATE_HZ = 30

_EVENT_RENDER_STEP_US = 2000
_EXPOSURE_S = np.array([-0.001, 0, 0.001])
_READ_NOISE = 1.5


class Flight:
    def __init__(self, options: FlightOptions, shake: Shake | None = None) -> None:
        self._options, self._shake, self.rig = options, shake, drone_rig()
        random = np.random.default_rng(options.seed)
        self._scene = Scene(random)
        self._first_event_us = int(random.integers(1_000_000, 15_000_000))
        self._video_start_s = random.uniform(-0.1, 0.1) * min(options.seconds, 5)
        frames = np.arange(round(options.seconds * FRAME_RATE_HZ))
        self._video_times = np.rint(frames * 1e6 / FRAME_RATE_HZ).astype(np.int64)

    @property
    def true_clock(self) -> Clock:
        """From video time to event time. Nothing can tell constant latency from an offset."""
        start_us = round(self._video_start_s * 1e6)
        return Clock(
            method="truth", offset_us=self._first_event_us + start_us + self._options.latency_us
        )

    def true_labels(self, stream: str) -> Labels:
        """At the video's frames, in the stream's own time."""
        outlines = np.array([self._outline(stream, seconds) for seconds in self._frame_seconds()])
        edges = np.hstack([outlines.min(axis=(1, 2)), outlines.max(axis=(1, 2))]) + 0.5
        edges = clip(edges, self.rig[stream].size)
        times = (
            self._video_times
            if stream == "rgb"
            else self.true_clock.to_recording(self._video_times)
        )
        boxes = from_corners(edges, t=times, track_id=1, origin=Origin.SIMULATED)
        return Labels.of(stream, ["drone"], boxes[area(edges) > 0], times)

    def write(self, raw: Path, video: Path) -> None:
        size = self.rig["events"].size
        write_raw(raw, simulate_events(self._event_camera_light(), size, self._options), size)
        write_video(video, self._video_frames(), FRAME_RATE_HZ)

    def imu(self) -> Source:
        """Of a rig that shakes, on the event camera's clock."""
        assert self._shake
        rows = self._shake.imu_rows(self._first_event_us, self._options.seconds)
        return Source("", "", {"imu": StreamInfo("imu")}, iter([("imu", rows)]))

    def _frame_seconds(self) -> Floats:
        return self._video_start_s + self._video_times / 1e6

    def _camera_from_world(self, stream: str, seconds: float) -> Floats:
        camera_from_rig = np.array(self.rig.camera_from_rig[stream])
        if self._shake is None:
            return camera_from_rig
        return camera_from_rig @ self._shake.rig_from_world(seconds)

    def _outline(self, stream: str, seconds: float) -> Floats:
        pose = self._camera_from_world(stream, seconds)
        return self._scene.outline(self.rig[stream], pose, seconds)

    def _backgrounds(self, stream: str, seconds: Floats) -> Iterator[Canvas]:
        """Where the rig stands still, they are all one array."""
        rays, background = self._scene.rays(self.rig[stream]), None
        for instant in seconds:
            if background is None or self._shake:
                background = self._scene.background(rays, self._camera_from_world(stream, instant))
            yield background

    def _event_camera_light(self) -> Iterator[tuple[int, LogImage]]:
        instants = range(0, round(self._options.seconds * 1e6) + 1, _EVENT_RENDER_STEP_US)
        backgrounds = self._backgrounds("events", np.divide(instants, 1e6))
        for elapsed in progress.track(instants, "render events"):
            background = next(backgrounds)
            if self._shake or not elapsed:
                empty = log_brightness(grey(background))
            region, patch = self._scene.draw(background, [self._outline("events", elapsed / 1e6)])
            light = empty.copy()
            light[region] = log_brightness(grey(patch))
            yield self._first_event_us + elapsed, light

    def _video_frames(self) -> Iterator[Image]:
        backgrounds = self._backgrounds("rgb", self._frame_seconds())
        random = np.random.default_rng(self._options.seed)
        for seconds in progress.track(self._frame_seconds(), "render video"):
            background = next(backgrounds)
            outlines = [self._outline("rgb", instant) for instant in seconds + _EXPOSURE_S]
            region, patch = self._scene.draw(background, outlines)
            frame = background.copy()
            frame[region] = patch
            frame += _READ_NOISE * random.standard_normal((*frame.shape[:2], 1), np.float32)
            yield frame.round().clip(0, 255).astype(np.uint8)


def simulate_drone(recording: Recording, options: SimulateDrone) -> Outcome:
    require_new(recording)
    flight = Flight(options, Shake(options.shake_deg, options.seed) if options.shake_deg else None)
    stored_rig = recording.dataset.rig(options.rig)
    if stored_rig and flight.rig.replacing(stored_rig) != stored_rig:
        raise ConflictError(
            f"the rig {options.rig!r} has another calibration; give a new name with --rig"
        )
    with tempfile.TemporaryDirectory() as folder:
        files = [
            NamedFile(stream=None, path=Path(folder, recording.name + end))
            for end in (".raw", ".mp4")
        ]
        flight.write(*(file.path for file in files))
        entries = store_files(recording, files, Hints())
    if options.shake_deg:
        device = entries["streams/events"].device
        entries |= stream_entries(write_streams(recording, flight.imu(), {"imu": "imu"}, device))
    truth = {
        f"labels/truth.{name}": recording.labels.store_own(
            f"truth.{name}", flight.true_labels(name)
        )
        for name in flight.rig.cameras
    }
    entries |= truth
    entries |= {"true_clocks/rgb": flight.true_clock, "rig": options.rig, "meta/simulated": "all"}
    change = Change({recording.name: entries}, {options.rig: stored_rig or flight.rig})
    return Outcome(summarise(entries), {"true_offset_us": flight.true_clock.offset_us}, change)
