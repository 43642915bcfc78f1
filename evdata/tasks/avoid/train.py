"""Pre-trains a policy, or fine-tunes one."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from tempfile import TemporaryFile

import numpy as np
import torch

from evdata.core import progress
from evdata.formats.run_folder import Card
from evdata.simulate.forest.flight import PERIOD_US, ForestId, Use
from evdata.store.change import Outcome
from evdata.store.dataset import Dataset
from evdata.tasks import team
from evdata.tasks.avoid.architecture import PRESETS
from evdata.tasks.avoid.clips import CLIP_STEPS, as_batch, batches
from evdata.tasks.avoid.network import Network, export
from evdata.tasks.avoid.objective import Objective
from evdata.tasks.avoid.practice import practise
from evdata.tasks.avoid.stages import SHIPPED, TrainAvoid
from evdata.tasks.avoid.takes import Takes
from evdata.tasks.avoid.tracks import Tracks
from evdata.tasks.checkpoint import Checkpoint
from evdata.tasks.run import Run
from evdata.tasks.runtime import OnnxModel
from evdata.tasks.training import Batch, best_device

_PASSES, _STEP_RANGE = 25, (300, 20_000)
_PRACTICE_AT = 0.15, 0.3, 0.45, 0.6
"""The shares of the steps after which the policy flies a round of DAgger."""
_VALIDATION_TAKES, _VALIDATION_STEPS, _VALIDATION_CLIP = 4, 160, 8


@team.joined()
def train(dataset: Dataset, options: TrainAvoid) -> Outcome:
    takes = Takes(dataset, "train").require_some()
    if options.learns != "perception":
        takes.require_commands()
    if not options.preset:
        options = options.model_copy(update={"weights": options.weights or SHIPPED})
    run = Run("avoid", dataset, options, takes.fingerprint)
    if done := run.already_done():
        return done
    earlier = Checkpoint.load(run.weights, "avoid") if run.weights else None
    network = _network(earlier, options, takes.half_width)

    def checkpoint() -> Checkpoint:
        plain = network.architecture.model_dump(mode="json")
        card = _card(run, takes, earlier.card if earlier else None, plain)
        return Checkpoint(card, plain, network.state_dict())

    run.unfinished.mkdir(parents=True, exist_ok=True)
    with TemporaryFile(dir=run.unfinished) as first, TemporaryFile(dir=run.unfinished) as second:
        tracks, held_out = Tracks(network.architecture, first), Tracks(network.architecture, second)
        _read(takes, tracks, Takes(dataset, "val"), held_out, options)
        steps = options.steps or _default_steps(len(tracks.steps), options.batch_size)

        def remaining(taken: int) -> Iterator[Batch]:
            random = np.random.default_rng([options.seed, team.rank(), taken])
            stream = batches(tracks, team.share_of(options.batch_size), random)
            rounds = _rounds(options, steps)
            for step in range(taken, steps):
                while rounds and rounds[0][0] <= step:
                    practise(OnnxModel(export(checkpoint()), 1), rounds.pop(0)[1], tracks)
                yield next(stream)

        validate = partial(_validate, network, held_out, options)
        run.fit(network, remaining, steps, Objective(network, options.learns), validate)
    return run.finish(checkpoint(), export)


def _network(earlier: Checkpoint | None, options: TrainAvoid, half_width: float | None) -> Network:
    steers = options.learns != "perception"
    if earlier:
        network = Network.of(earlier)
        steers |= network.architecture.steers
    else:
        preset = PRESETS[options.preset or "small"]
        network = Network(preset.model_copy(update={"head": options.head or preset.head}))
    view = {"steers": steers, "half_width": half_width or network.architecture.half_width}
    network.architecture = network.architecture.model_copy(update=view)
    network.head.requires_grad_(options.learns != "perception")
    return network.to(best_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]


def _read(takes: Takes, tracks: Tracks, val: Takes, held_out: Tracks, options: TrainAvoid) -> None:
    steers = options.learns != "perception"
    for take in progress.track(takes.all, "read"):
        tracks.add_take(take, steers)
    for take in val.all[:_VALIDATION_TAKES]:
        start = replace(take, times=take.times[:_VALIDATION_STEPS])
        held_out.add_take(start, steers and bool(take.recording.names("commands")))


def _default_steps(windows: int, batch_size: int) -> int:
    return int(np.clip(_PASSES * windows / (batch_size * CLIP_STEPS), *_STEP_RANGE))


def _rounds(options: TrainAvoid, steps: int) -> list[tuple[int, list[ForestId]]]:
    """The step of each round, and this process's share of its forests."""
    mine = np.arange(options.dagger)[team.rank() :: team.size()]
    return [
        (int(share * steps), [ForestId(Use.PRACTICE, options.seed, n) for n in numbers.tolist()])
        for share, numbers in zip(
            _PRACTICE_AT, np.array_split(mine, len(_PRACTICE_AT)), strict=True
        )
        if len(numbers)
    ]


@torch.no_grad()
def _validate(network: Network, held_out: Tracks, options: TrainAvoid) -> dict[str, float]:
    objective, found = Objective(network.eval(), options.learns), defaultdict(list)
    for first, stop in pairwise(held_out.edges):
        for begin in range(first, stop, _VALIDATION_CLIP):
            steps = held_out.steps[begin : min(begin + _VALIDATION_CLIP, stop), None]
            batch = as_batch(steps, 0, (begin == first,))
            _, terms = objective({key: each.to(best_device()) for key, each in batch.items()})
            for name, value in terms.items():
                found[f"val_{name}"].append(value.item())
    return {name: round(float(np.mean(values)), 4) for name, values in found.items()}


def _card(run: Run, takes: Takes, earlier: Card | None, settings: dict[str, object]) -> Card:
    return run.card(
        takes.contents.values(),
        earlier,
        representation="EventMask",
        window_us=PERIOD_US,
        settings=settings,
        train_recordings=list(takes.contents),
        notes=takes.notes,
    )
