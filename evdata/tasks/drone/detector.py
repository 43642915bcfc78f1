"""Events to boxes. With an ONNX file, this needs no torch."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from evdata.core.boxes import Origin, area, around, centres, clip, from_corners, paired_iou, sides
from evdata.core.camera import Floats
from evdata.core.events import Events
from evdata.core.samples import Rows
from evdata.formats.run_folder import Card
from evdata.store.events.windows import Window
from evdata.tasks.drone.frames import Frame, Framing
from evdata.tasks.drone.regions import Region, active_regions, cut_out, whole
from evdata.tasks.runtime import OnnxModel

Forward = Callable[[NDArray[np.float32]], NDArray[np.float32]]
"""From (n, channels, h, w) frames to (n, 4 + classes, candidates): centre, sides and scores."""

DEFAULT_MIN_SCORE = 0.25

_EXPORTER = "evdata.tasks.drone.deploy:exported"
_SAME_OBJECT_IOU = 0.5
_LEAST_SIDE = 12
"""Smaller boxes are compared at this size, since two on one speck can differ by half of it."""
_MAX_CANDIDATES, _MAX_DETECTIONS = 3000, 100


class Detector:
    """Runs its network only where a frame holds more than noise, unless `skip_empty` is off."""

    card: Card
    """Of the file that it was opened from."""

    def __init__(self, forward: Forward, framing: Framing, skip_empty: bool = True) -> None:
        self._forward, self.framing = forward, framing
        self._margin = framing.margin if skip_empty else None
        self.representation = framing.representation()

    @classmethod
    def open(cls, weights: Path | str, threads: int | None = None, skip_empty: bool = True) -> Self:
        """From an ONNX file, a run's folder, or a checkpoint, which torch then exports."""
        model = OnnxModel.open(Path(weights), "drone", _EXPORTER, threads)
        return cls.of(lambda frames: model(frames=frames)[0], model.card, skip_empty)

    @classmethod
    def of(cls, forward: Forward, card: Card, skip_empty: bool = True) -> Self:
        detector = cls(forward, Framing.of(card), skip_empty)
        detector.card = card
        return detector

    def find(self, events: Events | Window, t: int, min_score: float = DEFAULT_MIN_SCORE) -> Rows:
        """The boxes in one window's events, best first, in the sensor's pixels and at time `t`."""
        return self.detect(self.render(events), t, min_score)

    def render(self, events: Events | Window) -> Frame:
        chosen = self.representation
        return chosen.planes(
            events.render(chosen) if isinstance(events, Window) else chosen(events)
        )

    def detect(self, frame: Frame, t: int, min_score: float = DEFAULT_MIN_SCORE) -> Rows:
        found = [np.empty((0, 6))]
        for region in self.regions(frame):
            (output,) = self._forward(cut_out(frame, region)[None])
            found.append(_candidates(output, region, min_score))
        return self._boxes(np.concatenate(found), frame, t)

    def detect_batch(
        self, frames: Sequence[Frame], times: Sequence[int], min_score: float = DEFAULT_MIN_SCORE
    ) -> list[Rows]:
        """Whole frames of one size, in one call of the network, as suits a GPU."""
        region = whole(frames[0], self.framing.stride)
        outputs = self._forward(np.stack([cut_out(frame, region) for frame in frames]))
        return [
            self._boxes(_candidates(output, region, min_score), frame, t)
            for output, frame, t in zip(outputs, frames, times, strict=True)
        ]

    def regions(self, frame: Frame) -> list[Region]:
        """The parts of a frame that the network will see."""
        if self._margin is None:
            return [whole(frame, self.framing.stride)]
        return active_regions(frame, self._margin, self.framing.stride)

    def _boxes(self, found: Floats, frame: Frame, t: int) -> Rows:
        found[:, :4] = clip(found[:, :4], (frame.shape[2], frame.shape[1]))
        kept = _distinct(found[area(found[:, :4]) > 0])
        return from_corners(
            kept[:, :4] / self.framing.scale,
            t=t,
            score=kept[:, 4],
            class_id=kept[:, 5],
            origin=Origin.DETECTED,
        )


def _candidates(output: NDArray[np.float32], region: Region, min_score: float) -> Floats:
    """Rows of corners, score and class."""
    likely = output[:, output[4:].max(0) >= min_score].T.astype(float)
    edges = around(likely[:, :2] + region[:2], likely[:, 2:4])
    return np.column_stack([edges, likely[:, 4:].max(1), likely[:, 4:].argmax(1)])


def _distinct(found: Floats) -> Floats:
    """Non-maximum suppression within each class."""
    found = found[np.argsort(-found[:, 4], kind="stable")[:_MAX_CANDIDATES]]
    edges = around(centres(found[:, :4]), np.maximum(sides(found[:, :4]), _LEAST_SIDE))
    rest, kept = np.arange(len(found)), list[int]()
    while len(rest) and len(kept) < _MAX_DETECTIONS:
        best, rest = rest[0], rest[1:]
        kept.append(best)
        is_apart = paired_iou(edges[best], edges[rest]) <= _SAME_OBJECT_IOU
        rest = rest[is_apart | (found[rest, 5] != found[best, 5])]
    return found[kept]
