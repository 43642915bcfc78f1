"""What every task's `eval` shares: which split is scored, and where the scores are kept."""

from pathlib import Path
from typing import Any

from evdata import __version__
from evdata.core.model import digest
from evdata.formats import run_folder
from evdata.formats.files import fingerprint
from evdata.store.dataset import Dataset


def held_out_split(dataset: Dataset) -> str | None:
    """Test if there is one, else val. A dataset with no splits is scored whole."""
    splits = {block.split for recording in dataset.values() for block in recording.record.split}
    return ("test" if "test" in splits else "val") if splits else None


class KeptScores:
    """A run's folder keeps its latest scores, so that asking again repeats no work.

    `inputs` are all that the scores depend on besides the weights. Other models keep nothing.
    """

    def __init__(self, weights: Path | None, *inputs: Any) -> None:
        self.folder: Path | None = None
        if weights:
            folder = weights.parent if weights.name == run_folder.CHECKPOINT else weights
            if run_folder.read_card(folder):
                self.folder = folder
                model = fingerprint(folder / run_folder.CHECKPOINT)
                self._fingerprint = digest([__version__, model, inputs])

    def current(self) -> dict[str, Any] | None:
        scores = run_folder.read_scores(self.folder) if self.folder else {}
        return scores if scores and scores.get("fingerprint") == self._fingerprint else None

    def keep(self, scores: dict[str, Any]) -> dict[str, Any]:
        if self.folder:
            scores = scores | {"fingerprint": self._fingerprint}
            run_folder.write_json(self.folder / run_folder.SCORES, scores)
        return scores

    def places_for(self, name: str, asked: Path | None) -> list[Path]:
        """Where a picture goes: where it was asked for, and into the run's folder."""
        return [path for path in (asked, self.folder and self.folder / name) if path]
