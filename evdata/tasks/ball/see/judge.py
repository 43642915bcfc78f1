"""A trained network's say on each ring. It runs as ONNX, without torch."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from evdata.core.jit import kernel
from evdata.core.lazy import load
from evdata.core.samples import Rows
from evdata.formats import run_folder
from evdata.formats.run_folder import Card
from evdata.tasks.ball.see.evidence import is_judged
from evdata.tasks.ball.see.hough import SECTORS
from evdata.tasks.ball.see.ring import BANDS, GAP, KINDS, PATTERN, RADIUS

if TYPE_CHECKING:
    from evdata.tasks.runtime import OnnxModel

SETTING = "network"
"""The key in a card's settings. A run that learnt only the filter lacks it."""
MEASURES, OPEN_MEASURES = 11, 9
"""The last ones are known only of confirmed rings, as are the later events of the pattern."""

Inputs = tuple[NDArray[np.float32], NDArray[np.float32]]


class NetworkJudge:
    def __init__(self, model: "OnnxModel") -> None:
        self._model = model

    def __call__(self, t: int, rings: Rows) -> None:
        if len(numbers := worth_judging(rings)):
            pattern, measures = inputs_of(rings, numbers)
            _apply(rings, numbers, *self._model(pattern=pattern, measures=measures))


def card_of(weights: Path | None) -> Card | None:
    """From a run's folder, an ONNX file or a checkpoint. Only the last needs torch."""
    if weights is None:
        return None
    card = run_folder.read_card(weights) if weights.is_dir() else None
    if card is None and weights.suffix.lower() == ".onnx":
        card = _opened(weights).card
    card = card or load("evdata.tasks.checkpoint:Checkpoint").load(weights, "ball").card
    card.require_task("ball", weights)
    return card


def load_judge(weights: Path | None) -> NetworkJudge | None:
    card = card_of(weights)
    return NetworkJudge(_opened(weights)) if weights and card and SETTING in card.settings else None


def _opened(weights: Path) -> "OnnxModel":
    exporter = "evdata.tasks.ball.see.network:export"
    return load("evdata.tasks.runtime:OnnxModel").open(weights, "ball", exporter, threads=1)


@kernel
def worth_judging(rings: Rows) -> NDArray[np.int64]:
    numbers, count = np.empty(len(rings), np.int64), 0
    for number in range(len(rings)):
        numbers[count] = number
        count += rings[number].is_confirmed or (
            is_judged(rings[number]) and rings[number].quality > 0.2
        )
    return numbers[:count]


@kernel
def inputs_of(rings: Rows, numbers: NDArray[np.int64]) -> Inputs:
    """Each ring's pattern of events, relative to those that a ball would give, and its measures."""
    pattern = np.empty((len(numbers), *PATTERN), np.float32)
    measures = np.empty((len(numbers), MEASURES), np.float32)
    for row, number in enumerate(numbers):
        ring = rings[number]
        expected = (ring.swept.sum() / SECTORS + 0.2) * ring.unit
        for kind in range(KINDS):
            for band in range(BANDS):
                for i in range(SECTORS):
                    pattern[row, kind, band, i] = np.sqrt(ring.pattern[kind, band, i] / expected)
        sizes = (
            np.log(ring.state[RADIUS] / 8),
            np.log(ring.pace / 0.2 + 0.01),
            np.log(ring.speed + 0.01),
        )
        shape = ring.coverage, ring.purity, ring.contrast, 10 * ring.oval, ring.fresh
        for i, value in enumerate(
            (*sizes, *shape, ring.scatter[1], ring.scatter[0], ring.state[GAP])
        ):
            measures[row, i] = value
    return pattern, measures


@kernel
def _apply(
    rings: Rows,
    numbers: NDArray[np.int64],
    logits: NDArray[np.float32],
    corrections: NDArray[np.float32],
) -> None:
    for row, number in enumerate(numbers):
        ring = rings[number]
        ring.belief = np.tanh(logits[row] / 2)
        for i in range(3):
            ring.correction[i] = corrections[row, i] * ring.is_confirmed
