"""The training loop that every task shares."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

from evdata.core import progress
from evdata.core.errors import RefusedError
from evdata.tasks import team

Batch = dict[str, torch.Tensor]
Loss = Callable[[Batch], tuple[torch.Tensor, dict[str, torch.Tensor]]]
"""The loss to minimise, and its named terms for the curves."""

_WARM_UP_SHARE = 0.05
_FINAL_RATE_SHARE = 0.02
_WEIGHT_DECAY = 0.05
_MAX_GRADIENT_NORM = 10.0
_LOGS, _LOGS_PER_VALIDATION = 40, 5


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fit(
    model: torch.nn.Module,
    batches: Iterable[dict[str, Any]],
    steps: int,
    learning_rate: float,
    loss_of: Loss,
    validate: Callable[[], dict[str, float]],
) -> list[dict[str, float]]:
    """Train in place with AdamW on a cosine schedule, and return the curves.

    The last weights are the result. Validation chooses nothing, so its score stays unbiased.
    In a team, gradients are averaged, and the curves are the leader's.
    """
    optimiser, device = _optimiser(model, learning_rate), next(model.parameters()).device
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: _rate_share(step, steps))
    if team.size() > 1:
        # A batch with no boxes leaves a detector's box head unused.
        loss_of = DistributedDataParallel(_Scored(model, loss_of), find_unused_parameters=True)
    history: list[dict[str, float]] = []
    terms: dict[str, list[torch.Tensor]] = defaultdict(list)
    for step, batch in enumerate(progress.track(batches, "train", steps), 1):
        model.train()
        tensors = {key: value for key, value in batch.items() if isinstance(value, torch.Tensor)}
        loss, named = loss_of({key: value.to(device) for key, value in tensors.items()})
        optimiser.zero_grad()
        loss.backward()
        # Every process has the same gradients, so they all stop together.
        if not torch.nn.utils.clip_grad_norm_(model.parameters(), _MAX_GRADIENT_NORM).isfinite():
            raise RefusedError(f"training diverged at step {step}; lower --learning-rate")
        optimiser.step()
        schedule.step()
        for name, value in named.items():
            terms[name].append(value)
        if step * _LOGS // steps > (step - 1) * _LOGS // steps:
            means = {
                name: round(torch.stack(values).mean().item(), 4) for name, values in terms.items()
            }
            is_due = (len(history) + 1) % _LOGS_PER_VALIDATION == 0 or step == steps
            scores = validate() if is_due and team.is_leader() else {}
            history.append({"step": step, **means, **scores})
            terms.clear()
    return history


class _Scored(torch.nn.Module):
    """A model whose forward pass is its loss, since that is the call that a team hooks into."""

    def __init__(self, model: torch.nn.Module, loss_of: Loss) -> None:
        super().__init__()
        self.model, self._loss_of = model, loss_of

    def forward(self, batch: Batch) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        return self._loss_of(batch)


def _optimiser(model: torch.nn.Module, learning_rate: float) -> torch.optim.Optimizer:
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups: list[dict[str, Any]] = [
        {"params": [p for p in trained if p.ndim > 1], "weight_decay": _WEIGHT_DECAY},
        {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, learning_rate, betas=(0.9, 0.99), fused=True)


def _rate_share(step: int, steps: int) -> float:
    warm = min((step + 1) / max(_WARM_UP_SHARE * steps, 1), 1)
    cosine = (1 + math.cos(math.pi * step / steps)) / 2
    return warm * (_FINAL_RATE_SHARE + (1 - _FINAL_RATE_SHARE) * cosine)
