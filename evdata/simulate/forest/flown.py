"""The expert's flight as an ordinary recording, with one clock and one lens."""

from collections.abc import Iterator

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from evdata.core import progress
from evdata.core.rig import Rig
from evdata.core.samples import COMMAND, POSE, Frame, make_rows
from evdata.formats.source import Packet, Source, StreamInfo
from evdata.ingest.files import stream_entries, summarise
from evdata.simulate.forest.flight import (
    PERIOD_US,
    SIZE,
    Flight,
    ForestId,
    Use,
    camera,
    training_speed,
)
from evdata.simulate.forest.quadrotor import BODY_FROM_CAMERA, velocity_for
from evdata.simulate.forest.render import DEPTH_SCALE
from evdata.simulate.forest.stages import SimulateForest
from evdata.simulate.video import require_new
from evdata.store.change import Change, Outcome
from evdata.store.recording import Recording
from evdata.store.writing import write_streams

_CAMERAS = "events", "rgb", "depth"


def simulate_forest(recording: Recording, options: SimulateForest) -> Outcome:
    require_new(recording)
    forest = ForestId(Use.RECORDED, options.seed)
    speed = training_speed(forest, options.slowest or options.speed, options.speed)
    flight = Flight(forest, speed, options)
    streams = {
        "events": StreamInfo("events", SIZE),
        "rgb": StreamInfo("frames", SIZE),
        "depth": StreamInfo("depth", SIZE, depth_scale=DEPTH_SCALE),
        "poses": StreamInfo("poses"),
        "commands": StreamInfo("commands"),
    }
    source = Source("", "", streams, _packets(flight, options.seconds))
    entries = stream_entries(write_streams(recording, source, {n: n for n in streams}, "events"))
    entries["own_rigs/events"] = Rig(
        cameras=dict.fromkeys(_CAMERAS, camera()),
        camera_from_rig=dict.fromkeys(_CAMERAS, BODY_FROM_CAMERA.T.tolist()),
    )
    entries |= {"meta/simulated": "all", "meta/speed": f"{speed:.2f}"}
    facts = {"speed": speed, "distance_m": flight.distance_m, "crashed": flight.has_crashed}
    summary = summarise(entries) + ("; ends in a crash" if flight.has_crashed else "")
    return Outcome(summary, facts, Change({recording.name: entries}))


def _packets(flight: Flight, seconds: float) -> Iterator[Packet]:
    """The command at an instant is the expert's answer to the state at that instant."""
    steer = flight.expert()
    for _ in progress.track(range(round(seconds * 1e6 / PERIOD_US)), "fly"):
        events = flight.step(steer)
        if flight.has_crashed:
            return
        t, pose, steer = flight.t, flight.drone.world_from_body, flight.expert()
        yield "events", events
        yield "rgb", Frame(t, cv2.convertScaleAbs(flight.picture.grey_levels()))
        yield "depth", Frame(t, flight.picture.depth_units())
        turn = Rotation.from_matrix(pose[:3, :3]).as_quat()
        yield "poses", make_rows(POSE, [t], pose[:3, 3], turn)
        yield "commands", make_rows(COMMAND, [t], velocity_for(steer, flight.speed), np.zeros(3))
