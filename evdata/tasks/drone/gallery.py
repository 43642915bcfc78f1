"""A detector's worst errors, as one picture."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.core.boxes import centres, corners, iou, sides
from evdata.core.samples import Image, Rows
from evdata.represent import Preview, View
from evdata.represent.drawing import with_boxes, write
from evdata.store.events.windows import Cut
from evdata.tasks.drone.detector import DEFAULT_MIN_SCORE
from evdata.tasks.samples import Sample

_KINDS = _MISSED, _MISPLACED, _FALSE = "missed", "misplaced", "false alarm"
_COLUMNS, _TILE = 8, 200
_LEAST_VIEW = 96
_HIT_IOU = 0.5
_APART_US = 1_000_000


class _Error(NamedTuple):
    badness: float
    sample: Sample
    subject: Rows
    found: Rows


class Gallery:
    """Keeps one error of each kind from a second, since its frames are much alike."""

    def __init__(self, window_us: int, classes: Sequence[str]) -> None:
        self._cut, self._classes = Cut(window_us), classes
        self._worst: dict[str, dict[tuple[str, int], _Error]] = {kind: {} for kind in _KINDS}

    def add(self, sample: Sample, found: Rows, counts: NDArray[np.bool_]) -> None:
        truth, reported = sample.boxes, found["score"] >= DEFAULT_MIN_SCORE
        overlaps = iou(corners(found), corners(truth))
        overlaps *= found["class_id"][:, None] == truth["class_id"]
        for number in np.flatnonzero(counts):
            overlap = overlaps[reported, number].max(initial=0)
            if not overlap:
                best = found["score"][overlaps[:, number] > 0].max(initial=0)
                self._keep(_MISSED, _Error(1 - best, sample, truth[[number]], found[reported]))
            elif overlap < _HIT_IOU:
                self._keep(
                    _MISPLACED, _Error(1 - overlap, sample, truth[[number]], found[reported])
                )
        for number in np.flatnonzero(reported & ~overlaps.any(axis=1)):
            self._keep(
                _FALSE, _Error(found["score"][number], sample, found[[number]], found[reported])
            )

    def facts(self) -> list[dict[str, Any]]:
        return [
            {
                "kind": kind,
                "recording": error.sample.recording,
                "t": error.sample.t,
                "class": self._classes[error.subject["class_id"].item()],
                **{side: round(error.subject[side].item(), 1) for side in "xywh"},
            }
            for kind in _KINDS
            for error in self._ranked(kind)
        ]

    def write(self, path: Path) -> None:
        sheet = np.zeros((len(_KINDS) * _TILE, _COLUMNS * _TILE, 3), np.uint8)
        for row, kind in enumerate(_KINDS):
            for column, error in enumerate(self._ranked(kind)):
                top, left = row * _TILE, column * _TILE
                sheet[top : top + _TILE - 2, left : left + _TILE - 2] = self._tile(error)
            write(sheet, kind if self._worst[kind] else f"{kind}: none", (4, row * _TILE + 16))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(cv2.imencode(".png", sheet[..., ::-1])[1].tobytes())

    def _keep(self, kind: str, error: _Error) -> None:
        worst, key = self._worst[kind], (error.sample.recording, error.sample.t // _APART_US)
        if key not in worst or error.badness > worst[key].badness:
            worst[key] = error
        if len(worst) > _COLUMNS:
            del worst[min(worst, key=lambda each: worst[each].badness)]

    def _ranked(self, kind: str) -> list[_Error]:
        return sorted(self._worst[kind].values(), key=lambda error: -error.badness)

    def _tile(self, error: _Error) -> Image:
        """Labels are green, and detections orange."""
        sample, edges = error.sample, corners(error.subject)[0]
        side = max(round(2 * sides(edges).max()), _LEAST_VIEW)
        left, top = np.rint(centres(edges) - side / 2).astype(int).tolist()
        view = View(crop=(left, top, side, side))
        events = self._cut.at(sample.events, sample.t).render(Preview(view=view))
        boxes = np.concatenate([sample.boxes, error.found])
        boxes["class_id"] = np.arange(len(boxes)) >= len(sample.boxes)
        tile = with_boxes(events, (_TILE - 2, _TILE - 2), view.boxes(boxes, sample.events.size))
        seconds = (sample.t - sample.events.span[0]) / 1e6
        write(tile, f"{sample.recording[-14:]} {seconds:.1f} s", (4, _TILE - 10))
        return tile
