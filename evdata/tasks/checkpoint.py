"""Checkpoints are plain data, so loading one runs no code."""

import pickle
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from pydantic import ValidationError

from evdata.core.errors import FormatError
from evdata.formats.run_folder import Card, checkpoint_path


class Checkpoint(NamedTuple):
    card: Card
    architecture: dict[str, Any]
    """What the task needs to build the network again."""
    state: dict[str, torch.Tensor]

    @classmethod
    def load(cls, weights: Path, task: str) -> Self:
        """From a file or a run's folder."""
        if not (checkpoint := cls.read(path := checkpoint_path(weights))):
            raise FormatError(
                f"{path} was not written by `evdata train`; give a run's model.pt or its folder"
            )
        checkpoint.card.require_task(task, path)
        return checkpoint

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """`None` for any file that evdata did not write."""
        try:
            stored = torch.load(path, map_location="cpu", weights_only=True)
            return cls(Card.model_validate(stored["card"]), stored["architecture"], stored["state"])
        except (
            pickle.UnpicklingError,
            EOFError,
            RuntimeError,
            LookupError,
            TypeError,
            ValidationError,
        ):
            return None

    def save(self, path: Path) -> None:
        state = {key: value.cpu() for key, value in self.state.items()}
        stored = {"card": self.card.model_dump(), "architecture": self.architecture, "state": state}
        torch.save(stored, path)
