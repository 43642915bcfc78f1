"""Random two-camera rigs with a known clock.

The scenes and the sensor share no code with evdata's simulator, so that sync is not judged by the
model it was written beside.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from evdata import Events
from evdata.core.jit import kernel

SCENES = ("hand-held", "small object", "hand-held, near object", "hand wave", "hand-held, soft")

_TEXELS = 320
"""Per unit of the scene, which is the event camera's width."""
_EXPOSURE_SAMPLES = (np.arange(5) - 2) / 5


@dataclass
class Lens:
    size: tuple[int, int]
    view: float = 1
    """The width of the scene that it sees."""
    barrel: float = 0
    roll: float = 0
    aim: tuple[float, float] = (0, 0)
    baseline: float = 0
    """The parallax of an object at its mean distance."""

    def __post_init__(self) -> None:
        rows, columns = np.indices(self.size[::-1])
        z = (columns - (self.size[0] - 1) / 2 + 1j * (rows - (self.size[1] - 1) / 2)) / self.size[0]
        z = z * (1 + self.barrel * abs(z) ** 2) * self.view * np.exp(1j * self.roll)
        z = z / (1 - 0.7 * (z * complex(*self.aim).conjugate()).real) + complex(*self.aim)
        self.rays = z.astype(np.complex64)


class Rig:
    """Everything about it follows from the seed."""

    def __init__(self, seed: int, seconds: float = 4, width: int = 160, drift_ppm: float = 0):
        self.random = random = np.random.default_rng(seed)
        uniform, choice = random.uniform, random.choice
        self.scene, self.seconds, self.drift_ppm = SCENES[seed % len(SCENES)], seconds, drift_ppm
        self.speed = float(np.exp(uniform(np.log(0.25), np.log(2))))
        """In image widths a second."""
        self.rate_hz = int(choice([25, 30, 30, 60]))
        self.exposure_s = uniform(0.05, 0.7) / self.rate_hz
        self.readout_s = choice([0, uniform(0.3, 0.9)]) / self.rate_hz
        self.gamma, self.crf = uniform(1, 2.6), int(random.integers(16, 29))
        self.dropped, self.flicker = choice([0, 0.05]), choice([0, 0.1])
        self.threshold = uniform(0.12, 0.4)
        self.latency_s, self.start_s = uniform(0, 0.002), uniform(0.05, 0.5)
        self.event_lens = Lens((width, width * 3 // 4), barrel=uniform(0, 0.4))
        frame_width = int(width * choice([1, 1.5, 2]))
        self.frame_lens = Lens(
            (frame_width, frame_width * 3 // 8 * 2),
            uniform(0.8, 1.4),
            uniform(0, 0.3),
            uniform(-0.04, 0.04),
            (uniform(-0.06, 0.06), uniform(-0.06, 0.06)),
            uniform(0, 0.03),
        )
        self._backdrop = _texture(random, 3 * _TEXELS, "soft" in self.scene, uniform(0.4, 0.9))
        self._sprite = self._object()
        self._rates = uniform([0.5, 1.1, 2.2], [1, 2, 3.5], (6, 3)) * 3.2 * self.speed
        self._phases = uniform(0, 2 * np.pi, (6, 3))

    def true_times(self, video_us: Any) -> Any:
        """Of frames, on the event clock. A constant latency counts as part of the offset."""
        return (self.start_s + self.latency_s) * 1e6 + video_us * (1 + self.drift_ppm / 1e6)

    def write_video(self, video: Path) -> None:
        with av.open(str(video), "w") as container:
            options = {"crf": str(self.crf), "preset": "veryfast", "threads": "1"}
            stream = container.add_stream("libx264", self.rate_hz, options=options)
            stream.width, stream.height = self.frame_lens.size
            for number in range(int((self.seconds - 0.3) * self.rate_hz)):
                if not number or self.random.random() >= self.dropped:
                    frame = av.VideoFrame.from_ndarray(self.frame(number), "gray")
                    frame.pts, frame.time_base = number, Fraction(1, self.rate_hz)
                    container.mux(stream.encode(frame))
            container.mux(stream.encode())

    def frame(self, number: int) -> Any:
        seconds = self.start_s + number / self.rate_hz * (1 + self.drift_ppm / 1e6)
        rows = np.linspace(-0.5, 0.5, self.frame_lens.size[1])[:, None] * self.readout_s
        instants = seconds + _EXPOSURE_SAMPLES * self.exposure_s
        light = np.mean([self.light(self.frame_lens, t + rows)[0] for t in instants], axis=0)
        levels = 255 * (light * (1 + self.flicker * np.sin(2 * seconds))) ** (1 / self.gamma)
        levels += 1.5 * self.random.standard_normal(levels.shape, np.float32)
        return levels.round().clip(0, 255).astype(np.uint8)

    def plain_frames(self) -> Iterator[Any]:
        """At 30 Hz through the event camera's lens, for a rig of two video cameras."""
        for seconds in np.arange(0, self.seconds, 1 / 30):
            levels = 255 * self.light(self.event_lens, seconds)[0].clip(0, 1) ** (1 / 2.2)
            yield cv2.cvtColor(levels.astype(np.uint8), cv2.COLOR_GRAY2RGB)

    def second_events(self) -> Iterator[Events]:
        """Through the frames' lens and on their clock, with another threshold."""
        for block in self.events(self.frame_lens, self.random.uniform(0.12, 0.4)):
            block.t -= round(self.true_times(0))
            yield block[block.t >= 0]

    def depth(self, seconds: float) -> Any:
        """In millimetres, with noise and holes."""
        cover = self.light(self.frame_lens, seconds)[1]
        depth = np.where(cover > 0.5, 1000, 3000) * self.random.normal(1, 0.005, cover.shape)
        return (depth * (self.random.random(cover.shape) > 0.03)).astype(np.uint16)

    def events(self, lens: Lens, threshold: float) -> Iterator[Events]:
        random, (width, height) = self.random, lens.size
        ratio, pixels = random.uniform(0.8, 1.25) ** random.integers(2), width * height
        spread = random.normal(1, random.uniform(0, 0.12), (random.integers(1, 3), pixels))
        thresholds = threshold * np.array([[1 / ratio], [ratio]]) * spread.clip(0.4)
        # Sensors differ in whether an event moves the reference by a threshold or resets it.
        blind = random.choice([0, random.uniform(5e-5, 5e-4)])
        dark, noise_hz = random.uniform(0.002, 0.03), random.choice([0.02, 0.2, 1])
        step = min(0.004, 0.8 / (self.speed * 160))
        before = np.log(self.light(lens, 0.0)[0].ravel() + dark)
        reference = before + random.integers(2) * random.uniform(-0.7, 0.7, pixels) * threshold
        out = np.empty((3, 40 * pixels))
        for start in np.arange(0, self.seconds, step):
            after = np.log(self.light(lens, start + step)[0].ravel() + dark)
            count = _fire(before, after, reference, thresholds, blind / step, out)
            noise = random.random((3, random.poisson(noise_hz * pixels * step)))
            when, where, p = np.hstack([out[:, :count], noise * [[1], [pixels], [2]]])
            order, before = np.argsort(when), after
            t = np.rint((start + self.latency_s + when[order] * step) * 1e6).astype(np.int64)
            y, x = np.divmod(where[order].astype(int), width)
            yield Events(t, x, y, p[order].astype(np.uint8), lens.size)

    def light(self, lens: Lens, seconds: Any) -> tuple[Any, Any]:
        """Linear radiance, and the share of each pixel that the object covers."""
        angles = self._rates * np.asarray(seconds)[..., None, None] + self._phases
        x, y, roll, across, down, near = np.moveaxis(np.sin(angles) @ [0.6, 0.3, 0.1], -1, 0)
        rays = lens.rays
        if "hand-held" in self.scene:
            rays = rays * np.complex64(np.exp(0.1j * roll)) + np.complex64(0.35 * x + 0.25j * y)
        light = _look_up(self._backdrop, rays)
        if self._sprite is None:
            return light, np.zeros_like(light)
        nearness = 1 + 0.3 * near
        place = 0.36 * across + 0.25j * down + lens.baseline * nearness
        seen = _look_up(self._sprite, (lens.rays - np.complex64(place)) / np.float32(nearness))
        return light * (1 - seen[..., 1]) + seen[..., 0], seen[..., 1]

    def _object(self) -> Any:
        if self.scene in ("hand-held", "hand-held, soft"):
            return None
        radius = _TEXELS * (0.02 if self.scene == "small object" else 0.09)
        cover = np.zeros((160, 160), np.float32)
        for x, y in self.random.uniform(-radius, radius, (5, 2)) + 80:
            cv2.line(cover, (80, 80), (int(x), int(y)), 1, int(0.6 * radius))
        skin = _texture(self.random, 160, True, 0.2) * self.random.choice([0.12, 0.2, 3.5])
        return cv2.GaussianBlur(np.dstack([skin * cover, cover]), (0, 0), 1)


def _texture(random: np.random.Generator, side: int, is_soft: bool, contrast: float) -> Any:
    """Overlapping discs of many sizes, whose statistics are close to a photograph's."""
    log = np.zeros((side, side), np.float32)
    for radius in np.sort(4 / random.uniform(0.002, 1, side * side // 300) ** 0.5)[::-1]:
        cv2.circle(log, random.integers(side, size=2).tolist(), int(radius), random.normal(), -1)
    log = cv2.GaussianBlur(log, (0, 0), 5) if is_soft else log
    return cv2.GaussianBlur((0.22 * np.exp(contrast * log / log.std())).clip(0, 1), (0, 0), 1)


def _look_up(texture: Any, rays: Any) -> Any:
    texels = rays * np.float32(_TEXELS) + np.complex64((1 + 1j) * len(texture) / 2)
    return cv2.remap(texture, texels[..., None].view(np.float32), None, cv2.INTER_LINEAR)


@kernel
def _fire(before: Any, after: Any, reference: Any, thresholds: Any, blind: float, out: Any) -> int:
    """Writes each event's share of the step, pixel and polarity. Returns their number."""
    count = 0
    for i in range(len(after)):
        change = after[i] - before[i]
        p = int(after[i] > reference[i])
        while (after[i] - reference[i]) * (2 * p - 1) >= thresholds[p, i] and count < out.shape[1]:
            level = reference[i] + (2 * p - 1) * thresholds[p, i]
            share = min(max((level - before[i]) / (change + 1e-12), 0.0), 1.0)
            out[0, count], out[1, count], out[2, count] = share, i, p
            reference[i] = level + change * min(blind, 1 - share)
            count += 1
    return count
