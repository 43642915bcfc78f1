"""What running a stage came to."""

from dataclasses import dataclass, field
from typing import Any, Literal

from evdata.core.errors import EvdataError

Status = Literal["done", "planned", "unchanged", "failed"]
"""A stage takes the first of these that any of its recordings has."""


@dataclass(frozen=True)
class Result:
    """`result["map50"]` reads the same keys as `--json` prints."""

    status: Status
    summary: str
    facts: dict[str, Any] = field(default_factory=dict)
    recordings: dict[str, "Result"] = field(default_factory=dict)
    error: str | None = None
    """One line on what failed, be it everything or only some recordings."""

    @classmethod
    def failure(cls, reason: str) -> "Result":
        return cls("failed", reason, error=reason)

    def as_json(self) -> dict[str, Any]:
        document = {"status": self.status, "summary": self.summary, **self.facts}
        if self.recordings:
            document["recordings"] = {name: r.as_json() for name, r in self.recordings.items()}
        return document | ({"error": self.error} if self.error else {})

    def __getitem__(self, key: str) -> Any:
        return self.as_json()[key]

    def checked(self) -> "Result":
        if self.error:
            raise StageError(self)
        return self


class StageError(EvdataError):
    """Some recordings failed. The others were done and committed; `result` lists them all."""

    def __init__(self, result: Result) -> None:
        super().__init__(result.error)
        self.result = result
