"""Simulated takes of one object at a chosen distance, with a detector's errors in their boxes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

import evdata
from evdata import stages
from evdata.core.boxes import area, clip, from_corners, sides
from evdata.core.camera import Camera
from evdata.core.rig import Rig
from evdata.formats.prophesee.raw import write_raw
from evdata.formats.video import write_video
from evdata.represent.brightness import grey, log_brightness
from evdata.simulate.scene import Scene, airframe
from evdata.simulate.sensor import simulate_events
from evdata.simulate.stages import SensorOptions
from evdata.store.change import Change

SECONDS, RATE_HZ, START_US = 3, 30, 1_000_000
FRAME_SECONDS = np.arange(SECONDS * RATE_HZ) / RATE_HZ
DARK_SECONDS = 1.0, 2.2
_RENDER_STEP_US = 3000
_JITTER_SIZES, _JITTER_PX, _LOOSE_SHARE = 0.05, 0.5, 0.2
_DROPPED_SHARE, _BURST_FRAMES, _STRAY_SHARE = 0.15, 6, 0.02


def _rig() -> Rig:
    rgb_from_events = np.eye(4)
    rgb_from_events[:3, :3] = cv2.Rodrigues(np.radians([-0.7, 1.1, 0.8]))[0]
    rgb_from_events[:3, 3] = -0.08, 0.01, 0.005
    lenses = {
        "events": ((640, 480), 760, (-0.2, 0.07, 0.0004, -0.0003)),
        "rgb": ((800, 600), 800, (-0.09, 0.03, -0.0002, 0.0002)),
    }
    cameras = {
        name: Camera(
            model="radtan", size=(w, h), focal=(f, f), centre=(w / 2 + 2, h / 2 - 3), coefficients=k
        )
        for name, ((w, h), f, k) in lenses.items()
    }
    poses = {"events": np.eye(4).tolist(), "rgb": rgb_from_events.tolist()}
    return Rig(cameras=cameras, camera_from_rig=poses)


RIG = _rig()


def _shape(name: str) -> np.ndarray:
    """(parts, corners, 3) in metres."""
    if name == "drone":
        return airframe(0.45)
    if name == "crate":
        return np.array(np.meshgrid(*[[-1, 1]] * 3)).reshape(3, -1).T[None] * (0.16, 0.11, 0.1)
    points = np.random.default_rng(0).normal(size=(1, 300, 3))
    return 0.15 * points / np.linalg.norm(points, axis=-1, keepdims=True)


@dataclass
class Take:
    shape: str
    distance_m: float
    seed: int
    trouble: str = ""
    """`dark` frames for a while, a `pan` of the rig, or a `noisy` sensor."""

    @property
    def name(self) -> str:
        return f"{self.shape}-{self.distance_m}m-{self.seed}-{self.trouble or 'plain'}"

    def store(self, dataset: Path) -> None:
        """With the true clock and calibration, and no labels."""
        raw, video = dataset.with_suffix(".raw"), dataset.with_suffix(".mp4")
        sensor = SensorOptions(seed=self.seed, noise_hz=3 if self.trouble == "noisy" else 0.2)
        size = RIG["events"].size
        write_raw(raw, simulate_events(self._light(), size, sensor), size)
        write_video(video, self._frames(), RATE_HZ)
        stages.ingest(dataset, self.name, [raw, video])
        stages.sync(dataset, self.name, offset_us=START_US + sensor.latency_us)
        evdata.open(dataset).commit(Change({}, {"default": RIG}), "true calibration")

    def true_edges(self, stream: str) -> np.ndarray:
        outlines = np.array([self._outline(stream, seconds) for seconds in FRAME_SECONDS])
        edges = np.hstack([outlines.min(axis=(1, 2)), outlines.max(axis=(1, 2))]) + 0.5
        return clip(edges, RIG[stream].size)

    def detections(self, times: np.ndarray, is_loose: bool) -> np.ndarray:
        """Every edge jitters, a few boxes stray, and some are missing, singly and in a burst."""
        random, edges = np.random.default_rng(self.seed), self.true_edges("rgb")
        size = np.tile(sides(edges), 2)
        edges = edges + is_loose * _LOOSE_SHARE * size * (-1, -1, 1, 1)
        edges += random.normal(size=edges.shape) * (_JITTER_SIZES * size + _JITTER_PX)
        strays = random.random(len(edges)) < _STRAY_SHARE
        edges += strays[:, None] * np.tile(random.normal(0, 0.5, (len(edges), 2)), 2) * size
        is_kept = (random.random(len(edges)) > _DROPPED_SHARE) & ~self._is_dark(FRAME_SECONDS)
        burst = random.integers(5, len(edges) - 15)
        is_kept[burst : burst + _BURST_FRAMES] = False
        is_kept &= area(edges) > 0
        return from_corners(edges[is_kept], t=times[is_kept], track_id=1, score=0.9)

    @cached_property
    def _scene(self) -> Scene:
        return Scene(np.random.default_rng(self.seed))

    @cached_property
    def _waves(self) -> tuple[np.ndarray, np.ndarray]:
        random = np.random.default_rng([self.seed, 1])
        return random.uniform([0.6, 2], [1.5, 4.5], (4, 2)), random.uniform(0, 7, (4, 2))

    def _is_dark(self, seconds: np.ndarray) -> np.ndarray:
        return (self.trouble == "dark") & (DARK_SECONDS[0] < seconds) & (seconds < DARK_SECONDS[1])

    def _pose(self, stream: str, seconds: float) -> np.ndarray:
        pan = np.eye(4)
        if self.trouble == "pan":
            turn = 0.06 * np.sin(np.array([0.5, 1, 0]) * 1.9 * seconds) * (0.4, 1, 0)
            pan[:3, :3] = cv2.Rodrigues(turn)[0]
        return RIG.transform("events", stream) @ pan

    def _outline(self, stream: str, seconds: float) -> np.ndarray:
        x, y, z, yaw = np.sin(self._waves[0] * seconds + self._waves[1]) @ (0.75, 0.25)
        depth, sway = self.distance_m * (1.1 + 0.1 * z), min(0.25 * self.distance_m, 2.5)
        turn = (
            cv2.Rodrigues(np.array([0.3, 0, -0.3 * x]))[0] @ cv2.Rodrigues(np.array([0, yaw, 0]))[0]
        )
        world = self._parts @ turn.T + (sway * x, 0.6 * sway * y - 0.04 * depth, depth)
        pose = self._pose(stream, seconds)
        return RIG[stream].project(world @ pose[:3, :3].T + pose[:3, 3])

    @cached_property
    def _parts(self) -> np.ndarray:
        return _shape(self.shape)

    def _views(self, stream: str, instants: np.ndarray) -> Iterator[tuple]:
        """For each instant the background, and the object's patch and where that goes."""
        background, rays = None, self._scene.rays(RIG[stream])
        for seconds in instants:
            if background is None or self.trouble == "pan":
                background = self._scene.background(rays, self._pose(stream, seconds))
            yield background, *self._scene.draw(background, [self._outline(stream, seconds)])

    def _light(self) -> Iterator[tuple[int, np.ndarray]]:
        elapsed = np.arange(0, SECONDS * 1_000_000, _RENDER_STEP_US * (1 + (self.trouble == "pan")))
        shown, views = None, self._views("events", elapsed / 1e6)
        for t, (background, region, patch) in zip(elapsed.tolist(), views, strict=True):
            if background is not shown:
                shown, still = background, log_brightness(grey(background))
            light = still.copy()
            light[region] = log_brightness(grey(patch))
            yield START_US + t, light

    def _frames(self) -> Iterator[np.ndarray]:
        views = self._views("rgb", FRAME_SECONDS)
        for is_dark, (background, region, patch) in zip(
            self._is_dark(FRAME_SECONDS), views, strict=True
        ):
            frame = background.copy()
            frame[region] = patch
            yield cv2.convertScaleAbs(frame, alpha=0.03 if is_dark else 1)
