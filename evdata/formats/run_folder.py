"""A run's folder: model.pt, run.json and, once scored, eval.json. Reading it needs no torch."""

import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evdata.core.errors import FormatError, NotFoundError
from evdata.core.model import Model
from evdata.formats.files import existing

CHECKPOINT, CARD, SCORES = "model.pt", "run.json", "eval.json"


class Card(Model):
    """What a checkpoint is, and what it was made from. The checkpoint holds a copy."""

    task: str
    classes: list[str]
    representation: str
    window_us: int
    label_set: str
    dataset_version: int
    dataset_tags: list[str]
    dataset_digest: str
    train_recordings: list[str]
    train_content: list[str]
    """Digests of the event streams trained on, by which `eval` notices a leak."""
    options: dict[str, Any]
    fingerprint: str
    """Of the options and the data: a rerun with the same one is skipped."""
    notes: list[str]
    history: list[dict[str, float]] = []


def checkpoint_path(weights: Path) -> Path:
    if not existing(weights).is_dir():
        return weights
    if not (weights / CHECKPOINT).exists():
        raise NotFoundError(
            f"{weights} has no {CHECKPOINT}; give the --out folder of `evdata train`"
        )
    return weights / CHECKPOINT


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


def set_aside(folder: Path) -> None:
    """Move an earlier run out of the way. Hours of training are never overwritten."""
    if earlier := [path for name in (CHECKPOINT, CARD, SCORES) if (path := folder / name).exists()]:
        number = 1
        while (target := folder / f"earlier-{number}").exists():
            number += 1
        target.mkdir()
        for path in earlier:
            path.rename(target / path.name)
