"""Trains or fine-tunes the detector."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from evdata.core.errors import NotReadyError
from evdata.store.change import Outcome
from evdata.store.dataset import Dataset
from evdata.tasks import team
from evdata.tasks.drone.crops import crop_side, crops
from evdata.tasks.drone.evaluate import score
from evdata.tasks.drone.frames import DEFAULT_WINDOW_US, REPRESENTATION
from evdata.tasks.drone.model import Network
from evdata.tasks.drone.stages import TrainDrone
from evdata.tasks.run import Run
from evdata.tasks.samples import Samples

_PASSES, _MAX_PASSES = 16, 200
_STEP_RANGE = 400, 5000
_VALIDATION_FRAMES = 40


@team.joined()
def train(dataset: Dataset, options: TrainDrone) -> Outcome:
    samples = Samples(dataset, "train", options.labels).require_some()
    if not len(samples.boxes):
        raise NotReadyError("the train split has no boxes; check its labels with `evdata report`")
    run = Run("drone", dataset, options, samples.fingerprint)
    if outcome := run.already_done():
        return outcome

    if run.weights:
        network, earlier, notes = Network.adapted(run.weights, samples.classes)
    else:
        network, earlier, notes = Network(options.model, len(samples.classes)), None, []
    if samples.unlabelled:
        notes.append(f"left out for having no labels: {', '.join(samples.unlabelled)}")
    window_us = earlier.window_us if earlier else DEFAULT_WINDOW_US
    window_us = round(options.window_ms * 1000) if options.window_ms else window_us
    held_out = Samples(dataset, "val", options.labels, samples.classes)
    _fit(run, network, samples, held_out, window_us, options)
    card = run.card(
        samples.contents.values(),
        earlier,
        classes=samples.classes,
        representation=REPRESENTATION,
        window_us=window_us,
        label_set=options.labels,
        train_recordings=samples.names,
        notes=notes,
    )
    return run.finish(network.checkpoint(card), exporter=None)


def _fit(
    run: Run,
    network: Network,
    samples: Samples,
    held_out: Samples,
    window_us: int,
    options: TrainDrone,
) -> None:
    steps = options.steps or _default_steps(len(samples) / options.batch_size)
    side = options.crop or crop_side(samples)
    windows, size = crops(samples, side, window_us, options.seed), team.share_of(options.batch_size)
    spread = np.linspace(0, len(held_out) - 1, min(_VALIDATION_FRAMES, len(held_out))).astype(int)

    def validate() -> dict[str, float]:
        scores = score(network, (held_out[number] for number in spread), window_us)
        return {key: scores[key] for key in ("map50", "map50_95") if key in scores}

    def batches(taken: int) -> Iterable[dict[str, Any]]:
        return windows.loader(size, workers=options.workers, steps=steps, skip=taken)

    run.fit(network, batches, steps, network.loss, validate)


def _default_steps(batches_per_pass: float) -> int:
    """A network needs some hundreds of steps to start, unless there is almost nothing to learn."""
    steps = np.clip(_PASSES * batches_per_pass, *_STEP_RANGE)
    return math.ceil(min(steps, _MAX_PASSES * batches_per_pass))
