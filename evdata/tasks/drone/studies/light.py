"""`study light`: events against RGB, each with a detector that was trained in the same way."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure

from evdata.core import progress
from evdata.core.boxes import corners
from evdata.core.camera import Floats
from evdata.core.samples import Image
from evdata.represent import Histogram, Preview
from evdata.store.change import Outcome
from evdata.tasks.drone import architecture
from evdata.tasks.drone.detector import Detector
from evdata.tasks.drone.frames import DEFAULT_WINDOW_US, Framing, Scaling
from evdata.tasks.drone.metrics import MeanAveragePrecision
from evdata.tasks.drone.model import Network
from evdata.tasks.drone.studies.cameras import Film, event_camera, rgb_camera
from evdata.tasks.drone.studies.passes import SIDE, WIDTHS_PX, passes
from evdata.tasks.drone.studies.results import Row, panels, results
from evdata.tasks.drone.studies.stages import StudyLight
from evdata.tasks.training import Batch, fit

_LEARNT_PER_SCORED = 12
_LONGEST_EXPOSURES_US = DEFAULT_WINDOW_US, 4000
_BATCH, _LEARNING_RATE, _LARGEST_SHIFT_PX = 32, 0.004, 12
_MIN_SCORE = 0.001


class _Camera(NamedTuple):
    """With no pixel pitch, the event camera."""

    pixel_um: float = 0
    longest_us: int = 0

    @property
    def name(self) -> str:
        return (
            f"RGB {self.pixel_um:g} µm, {self.longest_us // 1000} ms" if self.pixel_um else "events"
        )

    def frame(self, film: Film, lux: float, random: np.random.Generator) -> Image:
        """(channels, h, w)."""
        seed = int(random.integers(2**31))
        if self.pixel_um:
            return np.moveaxis(rgb_camera(film, lux, *self, seed), -1, 0)
        events = event_camera(film, lux, seed)
        return Histogram()(events[events.t.searchsorted(-DEFAULT_WINDOW_US // 2) :])


def study_light(options: StudyLight) -> Outcome:
    colour = [_Camera(*pair) for pair in product(options.rgb_pixels_um, _LONGEST_EXPOSURES_US)]
    events, pictures, edges = _training_set(colour, options)
    detectors = dict.fromkeys([_Camera()], _trained(events, edges, "log", options))
    detectors |= dict.fromkeys(colour, _trained(pictures, edges, "byte", options))
    rows, examples = _scored(detectors, options)
    names = [camera.name for camera in detectors]
    columns = {"lux": "{lux:g}", "px/s": "{speed:g}"} | {n: f"{{map50[{n}]:.2f}}" for n in names}
    figures = {"light": _plot(rows, names), "examples": _gallery(examples, names, options)}
    note = (
        f"mAP50 over {options.passes:,} simulated passes at each speed. "
        "An RGB camera is named by its pixel pitch and its longest exposure."
    )
    return results(options.out, rows, columns, figures, [note])


def _training_set(colour: list[_Camera], options: StudyLight) -> tuple[Image, Image, Floats]:
    random, count = np.random.default_rng([options.seed, 0]), _LEARNT_PER_SCORED * options.passes
    lights, speeds = (
        np.exp(random.uniform(np.log(min(values)), np.log(max(values)), count))
        for values in (options.lux, options.speeds)
    )
    events, pictures = (np.empty((count, channels, SIDE, SIDE), np.uint8) for channels in (2, 3))
    edges = np.empty((count, 4))
    for n, (film, box) in enumerate(progress.track(passes(speeds, random), "simulate", count)):
        events[n], edges[n] = _Camera().frame(film, lights[n], random), corners(box)[0]
        pictures[n] = colour[n % len(colour)].frame(film, lights[n], random)
    return events, pictures, edges


def _trained(frames: Image, edges: Floats, scaling: Scaling, options: StudyLight) -> Detector:
    torch.manual_seed(options.seed)
    config = architecture.named(architecture.COMPACT, max(WIDTHS_PX))
    network = Network(config, 1, frames.shape[1], scaling)
    batches = _batches(frames, edges, np.random.default_rng(options.seed))
    fit(network, lambda taken: batches, options.steps, _LEARNING_RATE, network.loss)
    return Detector(network.infer, Framing(stride=network.stride))


def _batches(frames: Image, edges: Floats, random: np.random.Generator) -> Iterator[Batch]:
    """Each is shifted, and half of them are mirrored."""
    while True:
        picks = random.integers(len(frames), size=_BATCH)
        shift = random.integers(-_LARGEST_SHIFT_PX, _LARGEST_SHIFT_PX + 1, 2)
        moved, boxes = np.roll(frames[picks], shift, (3, 2)), edges[picks] + np.tile(shift, 2)
        moved[::2], boxes[::2, ::2] = moved[::2, ..., ::-1].copy(), SIDE - boxes[::2, 2::-2]
        yield {
            "events": torch.from_numpy(moved),
            "box_edges": torch.from_numpy(boxes).float(),
            "box_sample": torch.arange(_BATCH),
            "box_class": torch.zeros(_BATCH, dtype=torch.int64),
            "box_counts": torch.ones(_BATCH, dtype=torch.bool),
        }


def _scored(
    detectors: dict[_Camera, Detector], options: StudyLight
) -> tuple[list[Row], list[Image]]:
    """Also every camera's frame, in every light, of one pass at the highest speed."""
    random, speeds = np.random.default_rng([options.seed, 1]), options.speeds * options.passes
    metrics: dict[tuple[float, float, _Camera], MeanAveragePrecision] = defaultdict(
        MeanAveragePrecision
    )
    examples: list[Image] = []
    for speed, (film, box) in zip(
        speeds, progress.track(passes(speeds, random), "score", len(speeds)), strict=True
    ):
        examples = []
        for camera, detector in detectors.items():
            frames = [camera.frame(film, lux, random) for lux in options.lux]
            found = detector.detect_batch(frames, [0] * len(frames), _MIN_SCORE)
            for lux, boxes in zip(options.lux, found, strict=True):
                metrics[lux, speed, camera].add(boxes, box, np.ones(1, bool))
            examples += frames
    return [
        {"lux": lux, "speed": speed}
        | {
            key: {camera.name: metrics[lux, speed, camera].result()[key] for camera in detectors}
            for key in ("map50", "centre_ap")
        }
        for lux, speed in product(options.lux, options.speeds)
    ], examples


def _plot(rows: list[Row], names: list[str]) -> Figure:
    speeds = sorted({row["speed"] for row in rows})
    figure, each_axes = panels([f"{speed:g} px/s" for speed in speeds], sharey=True)
    for axes, speed in zip(each_axes, speeds, strict=True):
        own = [row for row in rows if row["speed"] == speed]
        for name in names:
            points = np.transpose([(row["lux"], row["map50"][name]) for row in own])
            axes.semilogx(*points, "o-" if name == "events" else ".--", label=name)
        axes.set(xlabel="lux on the scene", ylim=(0, 1.03))
    each_axes[0].set(ylabel="mAP50, simulated")
    each_axes[0].legend(frameon=False, fontsize=8)
    return figure


def _gallery(frames: list[Image], names: list[str], options: StudyLight) -> Figure:
    figure = Figure((1.9 * len(names), 1.9 * len(options.lux) + 0.6), layout="constrained")
    figure.suptitle(f"One pass at {max(options.speeds):g} px/s")
    grid = figure.subplots(len(options.lux), len(names), squeeze=False)
    for axes, frame, (name, lux) in zip(
        grid.T.flat, frames, product(names, options.lux), strict=True
    ):
        axes.imshow(Preview().finish(frame) if name == "events" else np.moveaxis(frame, 0, -1))
        axes.set_title(f"{name}, {lux:g} lux", fontsize=7)
        axes.set_axis_off()
    return figure
