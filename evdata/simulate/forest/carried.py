"""A walk with a hand-held rig: what a user records for fine-tuning, with its faults.

The event camera and the colour camera are those of `simulate board`. The depth camera shares the
colour camera's clock, and the recording holds its factory pose, as a RealSense's does.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from scipy.interpolate import CubicSpline

from evdata.core import progress
from evdata.core.camera import Camera
from evdata.core.clock import Clock
from evdata.core.events import Events
from evdata.core.rig import Rig
from evdata.core.samples import Frame
from evdata.formats.source import Packet, Source, StreamInfo
from evdata.ingest.files import stream_entries, summarise
from evdata.simulate.board_scene import board_rig
from evdata.simulate.forest.flight import PERIOD_US, Flight, ForestId, Use
from evdata.simulate.forest.look import birches
from evdata.simulate.forest.quadrotor import BODY_FROM_CAMERA, pose
from evdata.simulate.forest.render import DEPTH_SCALE, Picture, Plane, Renderer
from evdata.simulate.forest.stages import SimulateWalk
from evdata.simulate.sensor import simulate_events
from evdata.simulate.video import require_new
from evdata.store.change import Change, Outcome
from evdata.store.recording import Recording
from evdata.store.writing import write_streams

_DEPTH_CAMERA = Camera(model="radtan", size=(424, 240), focal=(213, 213), centre=(211.5, 119.5))
_DEPTH_BESIDE_RGB_M = -0.03
_RANGE_M, _NOISE_AT_1_M, _SHADOW_STEP_M = 20.0, 0.003, 0.5
_HOLE_GRID, _HOLE_SHARE = (12, 20), 0.2
_READ_NOISE = 1.5
_RENDER_STEP_US = 5000
_SPEEDS = 1.2, 2.0
_SWAY = np.array([[0.02, 0.12, 0.04, 0.06, 0.05, 0.2], [0.01, 0.02, 0.02, 0.015, 0.012, 0.015]])
"""Slow and quick waves in x, y and z, in metres, and in roll, pitch and yaw, in radians."""
_SWAY_HZ = np.array([[0.1], [1.0]]), np.array([[0.4], [2.5]])
_LEAD_S = 0.3
"""The most by which one camera starts before the other."""


class Walk:
    def __init__(self, options: SimulateWalk) -> None:
        forest, self._options = ForestId(Use.CARRIED, options.seed), options
        self._random = random = np.random.default_rng(forest)
        self.rig = _rig(options.rig_seed)
        guide, look = Flight(forest, random.uniform(*_SPEEDS)), birches(random)
        self._path = _path(guide, options.seconds)
        self._renderers = {n: Renderer(c, guide.trunks, look) for n, c in self.rig.cameras.items()}
        self._rates = 2 * np.pi * random.uniform(*_SWAY_HZ, _SWAY.shape)
        self._phases = random.uniform(0, 2 * np.pi, _SWAY.shape)
        self._first_event_us = int(random.integers(1_000_000, 15_000_000))
        self._frames_start_us = round(random.uniform(-_LEAD_S, _LEAD_S) * 1e6)

    @property
    def true_clock(self) -> Clock:
        """From frame time to event time. Nothing can tell constant latency from an offset."""
        offset = self._first_event_us + self._frames_start_us + self._options.latency_us
        return Clock(method="truth", offset_us=offset)

    def events(self) -> Iterator[Events]:
        instants = range(0, round(self._options.seconds * 1e6) + 1, _RENDER_STEP_US)
        light = (
            (self._first_event_us + t, self.picture("events", t).light)
            for t in progress.track(instants, "render events")
        )
        return simulate_events(light, self.rig["events"].size, self._options)

    def frames(self) -> Iterator[Packet]:
        for t in progress.track(range(0, round(self._options.seconds * 1e6), PERIOD_US), "render"):
            levels = self.picture("rgb", self._frames_start_us + t).grey_levels()
            levels += _READ_NOISE * self._random.standard_normal(levels.shape, np.float32)
            yield "rgb", Frame(t, cv2.convertScaleAbs(levels))
            seen = self.picture("depth", self._frames_start_us + t)
            yield "depth", Frame(t, seen._replace(depth=self._measured(seen.depth)).depth_units())

    def picture(self, camera: str, elapsed_us: int) -> Picture:
        seconds = elapsed_us / 1e6
        sway = (_SWAY * np.sin(self._rates * seconds + self._phases)).sum(axis=0)
        world_from_events = pose(self._path(seconds) + sway[:3], *sway[3:]) @ BODY_FROM_CAMERA
        world_from_camera = world_from_events @ self.rig.transform(camera, "events")
        return self._renderers[camera](world_from_camera, seconds)

    def _measured(self, depth: Plane) -> Plane:
        """Stereo: noise grows with distance squared, and patches and shadows find no match."""
        patches = cv2.resize(self._random.random(_HOLE_GRID), _DEPTH_CAMERA.size)
        in_shadow = depth - cv2.erode(depth, np.ones((1, 5)), anchor=(0, 0)) > _SHADOW_STEP_M
        noise = _NOISE_AT_1_M * depth**2 * self._random.standard_normal(depth.shape, np.float32)
        return np.where((patches < _HOLE_SHARE) | in_shadow | (depth > _RANGE_M), 0, depth + noise)


def simulate_walk(recording: Recording, options: SimulateWalk) -> Outcome:
    require_new(recording)
    walk = Walk(options)
    events = Source.of_events(walk.events(), walk.rig["events"].size)
    streams = write_streams(recording, events, {"events": "events"}, "events")
    cameras = {
        "rgb": StreamInfo("frames", walk.rig["rgb"].size, "rgb"),
        "depth": StreamInfo("depth", _DEPTH_CAMERA.size, "depth", depth_scale=DEPTH_SCALE),
    }
    names = {name: name for name in cameras}
    streams |= write_streams(recording, Source("", "", cameras, walk.frames()), names, "rgb")
    factory = Rig(
        cameras={name: walk.rig[name] for name in cameras},
        camera_from_rig={name: walk.rig.transform("rgb", name).tolist() for name in cameras},
    )
    entries = stream_entries(streams) | {"own_rigs/rgb": factory, "meta/simulated": "all"}
    entries["true_clocks/rgb"] = walk.true_clock
    facts = {"true_offset_us": walk.true_clock.offset_us}
    return Outcome(summarise(entries), facts, Change({recording.name: entries}))


def _rig(seed: int) -> Rig:
    pair = board_rig(640, np.random.default_rng(seed))
    depth_from_events = pair.transform("events", "rgb")
    depth_from_events[0, 3] += _DEPTH_BESIDE_RGB_M
    return Rig(
        cameras=pair.cameras | {"depth": _DEPTH_CAMERA},
        camera_from_rig=pair.camera_from_rig | {"depth": depth_from_events.tolist()},
    )


def _path(guide: Flight, seconds: float) -> CubicSpline:
    """Where the expert would fly at a walking pace, once it is among the trees."""
    while guide.distance_m < 0:
        guide.step(guide.expert())
    times = np.arange(-_LEAD_S, seconds + 2 * _LEAD_S, PERIOD_US / 1e6)
    places = []
    for _ in times:
        guide.step(guide.expert())
        places.append(guide.drone.position)
    return CubicSpline(times, places)
