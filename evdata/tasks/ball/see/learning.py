"""Trains the network on the very rings that the pipeline follows in labelled recordings."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch.nn import functional

from evdata.core import progress
from evdata.core.errors import NotReadyError
from evdata.core.samples import Rows
from evdata.tasks import team
from evdata.tasks.ball.see.detector import SLICE_US, Detector
from evdata.tasks.ball.see.judge import inputs_of, worth_judging
from evdata.tasks.ball.see.network import RingNetwork
from evdata.tasks.ball.see.ring import RADIUS, VX, VY, X, Y
from evdata.tasks.ball.see.rivals import TICK_US
from evdata.tasks.ball.see.truth import Labelled
from evdata.tasks.checkpoint import Checkpoint
from evdata.tasks.options import TrainOptions
from evdata.tasks.run import Run
from evdata.tasks.training import Batch, best_device

_MOST_SLICES = 20_000
"""Longer data is thinned to this many instants, which bounds memory at about 250 MB."""
_LEAST_BALLS = 50
_STEPS = 3000
_SAME, _OTHER = 0.35, 0.7
"""A ring is the ball within this many radii of it, and is not beyond the second."""


def train_network(
    run: Run,
    options: TrainOptions,
    train: Sequence[Labelled],
    val: Sequence[Labelled] = (),
    start: Checkpoint | None = None,
) -> RingNetwork:
    examples, held_out = examples_in(train), examples_in(val)
    is_followed = (
        (examples["is_ball"] > 0) & examples["is_confirmed"] if examples else torch.zeros(0)
    )
    if (balls := int(is_followed.sum())) < _LEAST_BALLS:
        raise NotReadyError(
            f"the train split has {balls} examples of a labelled ball that the detector follows, "
            f"and needs {_LEAST_BALLS}; add flights, and see that `evdata label ball` finds them"
        )
    network = RingNetwork.of(start) if start and start.state else RingNetwork()
    network.get_used_to(examples["measures"][is_followed])
    network, steps = network.to(best_device()), options.steps or _STEPS

    def batches(taken: int) -> Iterator[Batch]:
        for step in range(taken, steps):
            random = np.random.default_rng([options.seed, team.rank(), step])
            rows = random.integers(len(examples["is_ball"]), size=team.share_of(options.batch_size))
            batch = {name: values[rows] for name, values in examples.items()}
            if random.random() < 0.5:  # seen in a mirror
                batch["pattern"] = batch["pattern"].flip(-1)
                batch["correction"][:, 1] *= -1
            yield batch

    def loss_of(batch: Batch) -> tuple[torch.Tensor, Batch]:
        # Corrections of a tenth of a pixel need more digits than half precision has.
        logit, correction = network(batch["pattern"].float(), batch["measures"])
        telling = functional.binary_cross_entropy_with_logits(logit, batch["is_ball"])
        misses = functional.smooth_l1_loss(correction, batch["correction"], None, None, "none", 0.1)
        weights = batch["is_ball"] * batch["is_confirmed"]
        refining = (misses.sum(1) * weights).sum() / weights.sum().clamp(min=1)
        return telling + refining, {"class_loss": telling, "centre_loss": refining}

    @torch.no_grad()
    def validate() -> dict[str, float]:
        batch = {name: values.to(best_device()) for name, values in held_out.items()}
        network.eval()
        terms = loss_of(batch)[1] if batch else {}
        return {f"val_{name}": round(value.item(), 4) for name, value in terms.items()}

    run.fit(network, batches, steps, loss_of, validate)
    return network.cpu()


def examples_in(labelled: Sequence[Labelled]) -> Batch:
    slices = sum(each.span[1] - each.span[0] for each in labelled) / SLICE_US
    every = int(slices // _MOST_SLICES) + 1
    parts = [_examples_of(each, every) for each in progress.track(labelled, "collect rings")]
    parts = [part for part in parts if part and len(part["is_ball"])]
    return {name: torch.cat([part[name] for part in parts]) for name in (parts[0] if parts else ())}


def _examples_of(labelled: Labelled, every: int) -> Batch:
    truth, shown = labelled.truth(), []

    def note(t: int, rings: Rows) -> None:
        if t // SLICE_US % every == 0 and len(numbers := worth_judging(rings)):
            pattern, measures = inputs_of(rings, numbers)
            own = rings["state"][numbers], rings["is_confirmed"][numbers]
            shown.append((np.full(len(numbers), t), pattern.astype(np.float16), measures, *own))

    detector = Detector(labelled.recording[labelled.stream].size, note)
    for events in labelled.blocks():
        detector(events)
    if not shown:
        return {}
    t, pattern, measures, state, is_confirmed = map(np.concatenate, zip(*shown, strict=True))
    # The rings are shown at the end of the tick that is open.
    ball, is_known = truth.at(t + TICK_US)
    dx, dy, growth = (
        ball["x"] - state[:, X],
        ball["y"] - state[:, Y],
        ball["radius"] - state[:, RADIUS],
    )
    apart = np.sqrt(dx**2 + dy**2 + growth**2) / ball["radius"]
    heading = state[:, VX] + 1j * state[:, VY]
    turned = (dx + 1j * dy) * np.exp(-1j * np.angle(heading))
    columns = {
        "pattern": pattern,
        "measures": measures,
        "is_ball": (apart < _SAME).astype(np.float32),
        "is_confirmed": is_confirmed,
        "correction": np.nan_to_num(np.c_[turned.real, turned.imag, growth]).astype(np.float32),
    }
    is_clear = is_known & ~((apart >= _SAME) & (apart < _OTHER))
    return {name: torch.from_numpy(values[is_clear]) for name, values in columns.items()}
