"""Trains or fine-tunes the detector."""

import math
from functools import partial

import numpy as np

from evdata.core.errors import NotReadyError
from evdata.core.events import Events
from evdata.store.change import Outcome
from evdata.store.dataset import Dataset
from evdata.tasks import team
from evdata.tasks.drone import architecture
from evdata.tasks.drone.deploy import exported
from evdata.tasks.drone.detector import Detector
from evdata.tasks.drone.evaluate import samples_for, score
from evdata.tasks.drone.frames import Framing
from evdata.tasks.drone.model import Network
from evdata.tasks.drone.presets import PRESETS, box_side
from evdata.tasks.drone.shake import SteadySamples
from evdata.tasks.drone.stages import TrainDrone
from evdata.tasks.drone.transfer import Source
from evdata.tasks.run import Run
from evdata.tasks.samples import Samples

_PASSES, _MAX_PASSES = 16, 200
_STEP_RANGE = 1500, 10_000
_FEWEST_STEPS = 400
_VALIDATION_FRAMES = 200


@team.joined()
def train(dataset: Dataset, options: TrainDrone) -> Outcome:
    samples = Samples(dataset, "train", options.labels).require_some()
    if not len(samples.boxes):
        raise NotReadyError("the train split has no boxes; check its labels with `evdata report`")
    run = Run("drone", dataset, options, samples.fingerprint)
    if outcome := run.already_done():
        return outcome

    source = Source.read(run.weights) if run.weights else None
    network, framing = _network(samples, source, options)
    notes = source.load_into(network, samples.classes) if source else []
    if framing.scale < 1:
        notes.append(f"frames are shrunk to {framing.scale:.0%}")
    if samples.unlabelled:
        notes.append(f"left out for having no labels: {', '.join(samples.unlabelled)}")
    if framing.steady:
        samples = SteadySamples(dataset, "train", options.labels)
        notes += samples.notes
    held_out = samples_for(framing, dataset, "val", options.labels, samples.classes)
    framing = _fit(run, network, framing, samples, held_out, options)
    card = run.card(
        samples.contents.values(),
        source.card if source else None,
        classes=samples.classes,
        label_set=options.labels,
        train_recordings=samples.names,
        notes=notes,
        **framing.card_fields(),
    )
    return run.finish(network.checkpoint(card), exported)


def _network(
    samples: Samples, source: Source | None, options: TrainDrone
) -> tuple[Network, Framing]:
    """What the options leave open is as it was in an earlier run."""
    preset = PRESETS[options.preset]
    before = Framing.of(source.card) if source and source.card else Framing()
    framing = Framing(
        options.representation or before.name,
        round(options.window_ms * 1000) if options.window_ms else before.window_us,
        steady=options.steady or before.steady,
    )
    representation = framing.representation()
    channels = len(representation.planes(representation(Events.allocate(0, (1, 1)))))
    kept = source.config.get("scaling") if source and framing.name == before.name else None
    large = box_side(samples, 99) * (options.scale or 1)
    config = source.config if source else architecture.named(options.model, large)
    scaling = preset.scaling or kept or framing.scaling()
    network = Network(config, len(samples.classes), channels, scaling)
    scale = options.scale or min(before.scale, preset.scale(samples, network.reach))
    return network, framing._replace(scale=scale, stride=network.stride)


def _fit(
    run: Run,
    network: Network,
    framing: Framing,
    samples: Samples,
    held_out: Samples,
    options: TrainDrone,
) -> Framing:
    preset = PRESETS[options.preset]
    steps = options.steps or _default_steps(len(samples) / options.batch_size)
    crop = preset.crop(samples, framing, options.crop)
    framing = framing._replace(margin=preset.margin(crop))
    crops = preset.crops(samples, framing, crop, options.seed)
    detector = Detector(network.infer, framing)
    # A short run spends little of its time on scoring.
    frames = min(_VALIDATION_FRAMES, len(held_out), max(steps // 20, 8))
    spread = [held_out[n] for n in np.linspace(0, len(held_out) - 1, frames).astype(int)]

    def validate() -> dict[str, float]:
        scores = score(detector, spread)
        return {key: scores[key] for key in ("map50", "map50_95") if key in scores}

    batches = partial(
        crops.batches, team.share_of(options.batch_size), steps, workers=options.workers
    )
    loss = partial(network.loss, own_scores=preset.own_scores)
    run.fit(network, batches, steps, loss, validate, optimiser=preset.optimiser)
    return framing


def _default_steps(batches_per_pass: float) -> int:
    """Few frames need fewer steps, but a network takes some hundreds to find anything."""
    steps = np.clip(_PASSES * batches_per_pass, *_STEP_RANGE)
    return math.ceil(max(min(steps, _MAX_PASSES * batches_per_pass), _FEWEST_STEPS))
