"""Trains or fine-tunes the detector."""

import math

import numpy as np
import torch

from evdata.core.errors import NotReadyError
from evdata.core.model import digest
from evdata.formats import run_folder
from evdata.store.change import Outcome
from evdata.store.dataset import Dataset
from evdata.store.provenance import identity
from evdata.tasks import team
from evdata.tasks.drone.crops import crop_side, crops
from evdata.tasks.drone.evaluate import score
from evdata.tasks.drone.frames import DEFAULT_WINDOW_US, REPRESENTATION
from evdata.tasks.drone.model import Network
from evdata.tasks.drone.stages import TrainDrone
from evdata.tasks.samples import Samples
from evdata.tasks.training import fit

_PASSES, _MAX_PASSES = 16, 200
_STEP_RANGE = 400, 5000
_VALIDATION_FRAMES = 40


@team.joined()
def train(dataset: Dataset, options: TrainDrone) -> Outcome:
    samples = Samples(dataset, "train", options.labels).require_some()
    if not len(samples.boxes):
        raise NotReadyError("the train split has no boxes; check its labels with `evdata report`")
    weights = options.weights and run_folder.checkpoint_path(options.weights)
    settings = identity(options.model_copy(update={"weights": weights}), exclude=("out", "workers"))
    fingerprint = digest([settings, samples.fingerprint])
    team.require_same(fingerprint)
    if (
        card := team.leaders(run_folder.read_card(options.out))
    ) and card.fingerprint == fingerprint:
        return _outcome(card, options, unchanged=True)

    torch.manual_seed(options.seed)
    if weights:
        network, earlier, notes = Network.adapted(weights, samples.classes)
    else:
        network, earlier, notes = Network(options.model, len(samples.classes)), None, []
    if samples.unlabelled:
        notes.append(f"left out for having no labels: {', '.join(samples.unlabelled)}")
    window_us = earlier.window_us if earlier else DEFAULT_WINDOW_US
    window_us = round(options.window_ms * 1000) if options.window_ms else window_us
    held_out = Samples(dataset, "val", options.labels, samples.classes)
    options.out.mkdir(parents=True, exist_ok=True)
    card = run_folder.Card(
        task="drone",
        classes=samples.classes,
        representation=REPRESENTATION,
        window_us=window_us,
        label_set=options.labels,
        dataset_version=dataset.version,
        dataset_tags=dataset.tags,
        dataset_digest=dataset.root.content,
        train_recordings=samples.names,
        train_content=sorted(
            {*samples.contents.values(), *(earlier.train_content if earlier else ())}
        ),
        options=settings,
        fingerprint=fingerprint,
        notes=notes,
        history=_fit(network, samples, held_out, window_us, options),
    )
    if team.is_leader():
        run_folder.set_aside(options.out)
        network.save(options.out / run_folder.CHECKPOINT, card)
        run_folder.write_json(options.out / run_folder.CARD, card.model_dump())
    return _outcome(card, options, unchanged=False)


def _fit(
    network: Network, samples: Samples, held_out: Samples, window_us: int, options: TrainDrone
) -> list[dict[str, float]]:
    steps = options.steps or _default_steps(len(samples) / options.batch_size)
    side = options.crop or crop_side(samples)
    batches = crops(samples, side, window_us, options.seed).loader(
        team.share_of(options.batch_size), workers=options.workers, steps=steps
    )
    spread = np.linspace(0, len(held_out) - 1, min(_VALIDATION_FRAMES, len(held_out))).astype(int)

    def validate() -> dict[str, float]:
        scores = score(network, (held_out[number] for number in spread), window_us)
        return {key: scores[key] for key in ("map50", "map50_95") if key in scores}

    return fit(network, batches, steps, options.learning_rate, network.loss, validate)


def _default_steps(batches_per_pass: float) -> int:
    """A network needs some hundreds of steps to start, unless there is almost nothing to learn."""
    steps = np.clip(_PASSES * batches_per_pass, *_STEP_RANGE)
    return math.ceil(min(steps, _MAX_PASSES * batches_per_pass))


def _outcome(card: run_folder.Card, options: TrainDrone, unchanged: bool) -> Outcome:
    checkpoint, steps = options.out / run_folder.CHECKPOINT, int(card.history[-1]["step"])
    classes = ", ".join(card.classes)
    summary = f"{checkpoint}: {classes}, learnt in {steps} steps on version {card.dataset_version}"
    facts = card.model_dump(include={"classes", "dataset_version", "train_recordings", "notes"})
    facts |= {"checkpoint": str(checkpoint), "steps": steps}
    return Outcome("\n".join([summary, *card.notes]), facts, unchanged=unchanged)
