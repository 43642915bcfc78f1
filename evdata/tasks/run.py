"""One training run and its folder: what is skipped, what resumes, and what is kept."""

import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch

from evdata.core.model import digest
from evdata.formats import run_folder
from evdata.formats.run_folder import Card
from evdata.store.change import Outcome
from evdata.store.dataset import Dataset
from evdata.store.provenance import identity
from evdata.tasks import team
from evdata.tasks.checkpoint import Checkpoint
from evdata.tasks.options import TrainOptions
from evdata.tasks.training import Batches, History, Loss, Optimiser, fit


class Run:
    """The same options and data make the same run. `data` is a fingerprint of what it learns."""

    def __init__(self, task: str, dataset: Dataset, options: TrainOptions, data: str) -> None:
        self._task, self._dataset, self._options = task, dataset, options
        self.weights = options.weights and run_folder.checkpoint_path(options.weights)
        self._settings = identity(
            options.model_copy(update={"weights": self.weights}), exclude=("out", "workers")
        )
        self._fingerprint = digest([self._settings, data])
        team.require_same(self._fingerprint)
        self._history: History = []
        self._phases = 0
        torch.manual_seed(options.seed)

    @property
    def unfinished(self) -> Path:
        """A folder for what a stopped run resumes from. It goes when the run ends."""
        return self._options.out / f"{run_folder.UNFINISHED}{self._fingerprint[:12]}"

    def already_done(self) -> Outcome | None:
        card = team.leaders(run_folder.read_card(self._options.out))
        is_same = card is not None and card.fingerprint == self._fingerprint
        return self._outcome(card, unchanged=True) if card and is_same else None

    def fit(
        self,
        model: torch.nn.Module,
        batches: Batches,
        steps: int,
        loss_of: Loss,
        validate: Callable[[], dict[str, float]] = dict,
        learning_rate: float | None = None,
        optimiser: Optimiser | None = None,
    ) -> None:
        """Each call is a phase with its own schedule. A resumed run skips those that had ended."""
        self._phases += 1
        self.unfinished.mkdir(parents=True, exist_ok=True)
        earlier = list(self._history)
        before = earlier[-1]["step"] if earlier else 0

        def log(rows: History) -> None:
            self._history = earlier + [row | {"step": row["step"] + before} for row in rows]
            if team.is_leader():
                run_folder.write_curves(self._options.out / run_folder.LIVE_CURVES, self._history)

        snapshot = self.unfinished / f"phase-{self._phases}.pt"
        rate = learning_rate or self._options.learning_rate
        log(fit(model, batches, steps, rate, loss_of, validate, snapshot, log, optimiser))

    def card(self, content: Iterable[str], earlier: Card | None, **fields: Any) -> Card:
        """`content` has the digests of the data learnt, which add to those of an `earlier` run."""
        return Card(
            task=self._task,
            dataset_version=self._dataset.version,
            dataset_tags=self._dataset.tags,
            dataset_digest=self._dataset.root.content,
            train_content=sorted({*content, *(earlier.train_content if earlier else ())}),
            options=self._settings,
            fingerprint=self._fingerprint,
            history=self._history,
            **fields,
        )

    def finish(
        self, checkpoint: Checkpoint, exporter: Callable[[Checkpoint], bytes] | None
    ) -> Outcome:
        """Write the checkpoint, and its ONNX file if it has a network."""
        folder, card = self._options.out, checkpoint.card
        if team.is_leader():
            exported = exporter and exporter(checkpoint)
            folder.mkdir(parents=True, exist_ok=True)
            run_folder.set_aside(folder)
            checkpoint.save(folder / run_folder.CHECKPOINT)
            if exported:
                (folder / run_folder.ONNX).write_bytes(exported)
            if card.history:
                (folder / run_folder.LIVE_CURVES).replace(folder / run_folder.CURVES)
            # The card comes last, since it marks the run as done.
            run_folder.write_json(folder / run_folder.CARD, card.model_dump())
            shutil.rmtree(self.unfinished, ignore_errors=True)
        return self._outcome(card, unchanged=False)

    def _outcome(self, card: Card, unchanged: bool) -> Outcome:
        checkpoint = self._options.out / run_folder.CHECKPOINT
        summary = f"{checkpoint}: {card.learning}" + " (unchanged)" * unchanged
        facts = card.model_dump(include={"classes", "dataset_version", "train_recordings", "notes"})
        facts |= {"checkpoint": str(checkpoint), "steps": card.steps}
        return Outcome("\n".join([summary, *card.notes]), facts, unchanged=unchanged)
