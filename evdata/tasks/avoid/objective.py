"""The losses, and what each way of learning makes of them."""

import torch
from torch import Tensor

from evdata.tasks.avoid.network import Network
from evdata.tasks.avoid.stages import Learn
from evdata.tasks.training import Batch, mixed_precision

_STEERING_WEIGHT = 10
_NEAREST_WEIGHTED = 0.1


class Objective:
    """Keeps the network's state for each group of lanes, from one of its batches to the next."""

    def __init__(self, network: Network, learn: Learn) -> None:
        self._network, self._learn = network, learn
        self._states: dict[int, Tensor] = {}

    def __call__(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        network, group, is_kept = self._network, int(batch["group"]), ~batch["is_new"][:, None]
        blank = torch.zeros(sum(network.state_sizes), device=is_kept.device)
        memory, plans = (self._states.get(group, blank) * is_kept).split(network.state_sizes, 1)
        terms = {}
        with mixed_precision():
            depth, memory = network.perception(batch["mask"] / 255, memory)
        if self._learn != "no-depth":
            terms["depth_loss"] = depth_loss(depth, batch["depth"])
        if self._learn != "perception":
            given = batch["depth"].nan_to_num(1) if self._learn == "independent" else depth
            output, plans = network.head(network.as_in_flight(given), batch["drift"], plans)
            losses = network.head.losses(output, batch["steer"].nan_to_num(0))
            terms["steering_loss"] = _STEERING_WEIGHT * _mean(losses, batch["steer"].isfinite())
        self._states[group] = torch.cat([memory.float(), plans], 1).detach()
        return torch.stack(list(terms.values())).sum(), terms


def depth_loss(predicted: Tensor, true: Tensor) -> Tensor:
    """Squared error, weighted towards what is near, wherever the depth is known."""
    filled = true.nan_to_num(1)
    return _mean((predicted - filled).square() / (filled + _NEAREST_WEIGHTED), true.isfinite())


def _mean(values: Tensor, counts: Tensor) -> Tensor:
    return (values * counts).sum() / counts.sum().clamp(min=1)
