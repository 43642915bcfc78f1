"""The training loop that every task shares."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

from evdata.core import progress
from evdata.core.errors import RefusedError
from evdata.tasks import team

Batch = dict[str, torch.Tensor]
Batches = Callable[[int], Iterable[dict[str, Any]]]
"""From the number of steps already taken to the batches that remain."""
Loss = Callable[[Batch], tuple[torch.Tensor, dict[str, torch.Tensor]]]
"""The loss to minimise, and its named terms for the curves."""
History = list[dict[str, float]]
Optimiser = Callable[[torch.nn.Module], torch.optim.Optimizer]

_WARM_UP_SHARE = 0.05
_FINAL_RATE_SHARE = 0.02
_WEIGHT_DECAY = 0.05
_MAX_GRADIENT_NORM = 10.0
_LOGS, _LOGS_PER_VALIDATION = 40, 5
_SNAPSHOT_EVERY_S = 60.0


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def mixed_precision() -> torch.autocast:
    """For a network's forward pass in training. Losses stay outside it, in float32."""
    return torch.autocast(best_device().type, _half_type(), enabled=_half_type() is not None)


def fit(
    model: torch.nn.Module,
    batches: Batches,
    steps: int,
    learning_rate: float,
    loss_of: Loss,
    validate: Callable[[], dict[str, float]] = dict,
    snapshot: Path | None = None,
    log: Callable[[History], None] = lambda history: None,
    optimiser: Optimiser | None = None,
) -> History:
    """Train in place on a cosine schedule, by default with AdamW, and return the curves.

    The last weights are the result. Validation chooses nothing, so its score stays unbiased.
    Progress is saved in `snapshot` every minute, and goes on from there. In a team, gradients are
    averaged, and the curves are the leader's.
    """
    learner = _Learner(model, steps, learning_rate, optimiser or _adamw)
    if snapshot and (taken := learner.resume(snapshot)) and taken < steps:
        progress.say(f"resuming after step {taken:,} of {steps:,}")
    if learner.step == steps:
        return learner.history
    if team.size() > 1:
        # A batch with no boxes leaves a detector's box head unused.
        loss_of = DistributedDataParallel(_Scored(model, loss_of), find_unused_parameters=True)
    terms: dict[str, list[torch.Tensor]] = defaultdict(list)
    saved_at = time.monotonic()
    for batch in progress.track(batches(learner.step), "train", steps - learner.step):
        for name, value in learner.learn(batch, loss_of).items():
            terms[name].append(value.detach().float())
        step, is_last = learner.step, learner.step == steps
        if step * _LOGS // steps > (step - 1) * _LOGS // steps:
            means = {name: round(torch.stack(v).mean().item(), 4) for name, v in terms.items()}
            is_due = (len(learner.history) + 1) % _LOGS_PER_VALIDATION == 0 or is_last
            scores = validate() if is_due and team.is_leader() else {}
            learner.history.append({"step": step, **means, **scores})
            log(learner.history)
            terms.clear()
        if snapshot and (is_last or time.monotonic() - saved_at >= _SNAPSHOT_EVERY_S):
            learner.save(snapshot)
            saved_at = time.monotonic()
        if is_last:
            break
    return learner.history


class _Learner:
    """A model with everything else that its next step depends on."""

    def __init__(
        self, model: torch.nn.Module, steps: int, learning_rate: float, optimiser: Optimiser
    ) -> None:
        self.step = 0
        self.history: History = []
        self._model, self._steps, self._learning_rate = model, steps, learning_rate
        self._device = next(model.parameters()).device
        self._optimiser = optimiser(model)
        self._scaler = torch.GradScaler(enabled=_half_type() is torch.float16)

    def learn(self, batch: dict[str, Any], loss_of: Loss) -> dict[str, torch.Tensor]:
        self._model.train()
        for group in self._optimiser.param_groups:
            group["lr"] = self._learning_rate * _rate_share(self.step, self._steps)
        tensors = {key: value for key, value in batch.items() if isinstance(value, torch.Tensor)}
        loss, terms = loss_of({key: value.to(self._device) for key, value in tensors.items()})
        self._optimiser.zero_grad()
        self._scaler.scale(loss).backward()
        self._scaler.unscale_(self._optimiser)
        norm = torch.nn.utils.clip_grad_norm_(self._model.parameters(), _MAX_GRADIENT_NORM)
        self.step += 1
        # In float16 an overflow only lowers the scale, until none is left to lower. Every process
        # has the same gradients, so they all stop together.
        if not norm.isfinite() and self._scaler.get_scale() <= 1:
            raise RefusedError(f"training diverged at step {self.step}; lower --learning-rate")
        self._scaler.step(self._optimiser)
        self._scaler.update()
        return terms

    def save(self, path: Path) -> None:
        if team.is_leader():
            states = {name: part.state_dict() for name, part in self._parts().items()}
            rest = {"step": self.step, "history": self.history, "random": torch.get_rng_state()}
            torch.save(states | rest, draft := path.with_suffix(".draft"))
            draft.replace(path)

    def resume(self, path: Path) -> int:
        is_there = team.is_leader() and path.exists()
        if stored := team.leaders(is_there and torch.load(path, "cpu", weights_only=True)):
            for name, part in self._parts().items():
                if stored[name]:  # the scaler has no state outside float16
                    part.load_state_dict(stored[name])
            self.step, self.history = stored["step"], stored["history"]
            torch.set_rng_state(stored["random"])
        return self.step

    def _parts(self) -> dict[str, Any]:
        return {"model": self._model, "optimiser": self._optimiser, "scaler": self._scaler}


class _Scored(torch.nn.Module):
    """A model whose forward pass is its loss, since that is the call that a team hooks into."""

    def __init__(self, model: torch.nn.Module, loss_of: Loss) -> None:
        super().__init__()
        self.model, self._loss_of = model, loss_of

    def forward(self, batch: Batch) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        return self._loss_of(batch)


@cache
def _half_type() -> torch.dtype | None:
    """Only where the hardware computes in it: emulation is slower than float32."""
    if torch.cuda.is_available():
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if has_bfloat16 else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None


def parameter_groups(model: torch.nn.Module, weight_decay: float) -> list[dict[str, Any]]:
    """Biases and norms do not decay."""
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    return [
        {"params": [p for p in trained if p.ndim > 1], "weight_decay": weight_decay},
        {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
    ]


def _adamw(model: torch.nn.Module) -> torch.optim.Optimizer:
    return torch.optim.AdamW(parameter_groups(model, _WEIGHT_DECAY), betas=(0.9, 0.99), fused=True)


def _rate_share(step: int, steps: int) -> float:
    warm = min((step + 1) / max(_WARM_UP_SHARE * steps, 1), 1)
    cosine = (1 + math.cos(math.pi * step / steps)) / 2
    return warm * (_FINAL_RATE_SHARE + (1 - _FINAL_RATE_SHARE) * cosine)
