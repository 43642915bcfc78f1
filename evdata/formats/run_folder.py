"""A training run's folder. Reading it needs no torch."""

import csv
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evdata.core.errors import ConflictError, FormatError, NotFoundError, NotReadyError
from evdata.core.model import Model
from evdata.formats.files import existing

CHECKPOINT, ONNX, CARD, SCORES = "model.pt", "model.onnx", "run.json", "eval.json"
CURVES, LIVE_CURVES = "curves.csv", "curves-so-far.csv"
GALLERY, FLIGHT_PLOT = "errors.png", "flight.png"
UNFINISHED = ".unfinished-"


class Card(Model):
    """What a checkpoint is, and what it was made from. The checkpoint holds a copy."""

    task: str
    classes: list[str] = []
    representation: str
    window_us: int
    label_set: str | None = None
    settings: dict[str, Any] = {}
    """What else the task needs to prepare the network's input and to read its output."""
    dataset_version: int
    dataset_tags: list[str]
    dataset_digest: str
    train_recordings: list[str]
    train_content: list[str]
    """Digests of the event streams trained on, by which `eval` notices a leak."""
    options: dict[str, Any]
    fingerprint: str
    """Of the options and the data: a rerun with the same one is skipped."""
    notes: list[str] = []
    history: list[dict[str, float]] = []

    @property
    def steps(self) -> int:
        return int(self.history[-1]["step"]) if self.history else 0

    @property
    def learning(self) -> str:
        """What was learnt, for how long and from which version, in words."""
        length = f" in {self.steps:,} steps" if self.steps else ""
        version = ", ".join(self.dataset_tags) or f"version {self.dataset_version}"
        return ", ".join([*self.classes, f"learnt{length} on {version}"])

    def require_task(self, task: str, path: Path) -> None:
        if self.task != task:
            raise FormatError(
                f"{path} is a model for the task {self.task}; give one from `evdata train {task}`"
            )

    def require_unseen(self, contents: Mapping[str, str]) -> None:
        """`contents` has a digest of each recording that is to be scored."""
        for name, content in contents.items():
            if content in self.train_content:
                raise ConflictError(
                    f"the checkpoint was trained on the data of {name}, so its score would "
                    "mislead; score it on other recordings"
                )


def checkpoint_path(weights: Path) -> Path:
    if not existing(weights).is_dir():
        return weights
    if not (weights / CHECKPOINT).exists():
        if any(weights.glob(f"{UNFINISHED}*")):
            raise NotReadyError(
                f"training in {weights} has not ended; if it was stopped, run the same "
                "`evdata train` command again"
            )
        raise NotFoundError(
            f"{weights} has no {CHECKPOINT}; give the --out folder of `evdata train`"
        )
    return weights / CHECKPOINT


def runnable_path(weights: Path) -> Path:
    """A run's ONNX file where it has one, since that needs no torch."""
    return weights / ONNX if (weights / ONNX).is_file() else checkpoint_path(weights)


def read_card(folder: Path) -> Card | None:
    if not ((folder / CARD).exists() and (folder / CHECKPOINT).exists()):
        return None
    try:
        return Card.model_validate_json((folder / CARD).read_bytes())
    except ValidationError:
        raise FormatError(
            f"{folder / CARD} was not written by `evdata train`; give another folder"
        ) from None


def read_scores(folder: Path) -> dict[str, Any]:
    return json.loads((folder / SCORES).read_bytes()) if (folder / SCORES).exists() else {}


def write_json(path: Path, document: Any) -> None:
    draft = path.with_name(f".{path.name}")
    draft.write_text(json.dumps(document, indent=2))
    draft.replace(path)


def write_curves(path: Path, history: list[dict[str, float]]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, dict.fromkeys(key for row in history for key in row))
        writer.writeheader()
        writer.writerows(history)


def set_aside(folder: Path) -> None:
    """Move an earlier run out of the way. Hours of training are never overwritten."""
    names = CHECKPOINT, ONNX, CARD, SCORES, CURVES, GALLERY, FLIGHT_PLOT
    if earlier := [path for name in names if (path := folder / name).exists()]:
        number = 1
        while (target := folder / f"earlier-{number}").exists():
            number += 1
        target.mkdir()
        for path in earlier:
            path.rename(target / path.name)
