"""Starts a network from an earlier run, or from an ultralytics checkpoint."""

from pathlib import Path
from typing import NamedTuple, Self

import torch

from evdata.formats.run_folder import Card
from evdata.formats.yolo_weights import UPRIGHT_BOXES, read_yolo
from evdata.tasks.checkpoint import Checkpoint
from evdata.tasks.drone import architecture
from evdata.tasks.drone.model import Network

_FIRST_LAYER = "model.0.conv.weight"

State = dict[str, torch.Tensor]


class Source(NamedTuple):
    name: str
    config: architecture.Config
    state: State
    classes: list[str]
    card: Card | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        if stored := Checkpoint.read(path):
            card, config, state = stored
            card.require_task("drone", path)
            return cls(path.name, architecture.for_boxes(config), state, card.classes, card)
        model = read_yolo(path, (*UPRIGHT_BOXES, "obb")).model
        config, names = architecture.for_boxes(model.yaml), list(model.names.values())
        return cls(path.name, config, model.float().state_dict(), names)

    def load_into(self, network: Network, classes: list[str]) -> list[str]:
        """Copy what fits, and return notes on what had to change."""
        own, state, notes = network.yolo.state_dict(), dict(self.state), []
        theirs, ours = state[_FIRST_LAYER].shape[1], own[_FIRST_LAYER].shape[1]
        if theirs != ours:
            # Each channel gets the filters' response to brightness, whatever its colour.
            shared = state[_FIRST_LAYER].sum(1, keepdim=True) / ours
            state[_FIRST_LAYER] = shared.repeat(1, ours, 1, 1)
            notes.append(f"the first layer was adapted from {theirs} to {ours} channels")
        for key in _score_layers(network) & state.keys():
            state[key] = self._by_name(state[key], own[key], classes)
        if new := [name for name in classes if name not in self.classes]:
            notes.append(f"the class scores start afresh, for {', '.join(new)}")
        fitting = {
            key: state[key] for key in own.keys() & state if own[key].shape == state[key].shape
        }
        network.yolo.load_state_dict(fitting, strict=False)
        return [f"{len(fitting)} of {len(own)} tensors come from {self.name}", *notes]

    def _by_name(
        self, theirs: torch.Tensor, ours: torch.Tensor, classes: list[str]
    ) -> torch.Tensor:
        """A class that both know keeps its scores, whatever its number."""
        rows = ours.clone()
        for number, name in enumerate(classes):
            if name in self.classes and theirs.shape[1:] == ours.shape[1:]:
                rows[number] = theirs[self.classes.index(name)]
        return rows


def _score_layers(network: Network) -> set[str]:
    head = len(network.yolo.model) - 1
    return {
        f"model.{head}.cv3.{level}.2.{part}"
        for level in range(network.head.nl)
        for part in ("weight", "bias")
    }
