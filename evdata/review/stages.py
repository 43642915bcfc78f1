from ipaddress import IPv4Address
from typing import Annotated, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from evdata.core.stage import DatasetOptions, Names, RecordingOptions, Scope, Stage, Text

MAX_CLIP_FRAMES = 1000


def _ipv4(host: str) -> str:
    return str(IPv4Address(host.replace("localhost", "127.0.0.1")))


def _distinct(names: list[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, names)))


class _OnServer(DatasetOptions):
    url: str | None = None
    """The address of an existing Label Studio. It is remembered for this dataset."""
    token: SecretStr | None = Field(None, exclude=True)
    """An access token for --url. Setting LABEL_STUDIO_API_KEY instead keeps it out of the shell's
    history. It is remembered for that address."""

    def extras(self) -> tuple[str, ...]:
        return ("review",)


class ReviewServe(_OnServer):
    """Start Label Studio in the background, installing it on first use, or connect to one."""

    dataset: Text | None = None  # type: ignore[assignment]
    """The dataset to review there."""
    host: Annotated[str, AfterValidator(_ipv4)] = "127.0.0.1"
    """The IPv4 address to listen on. 0.0.0.0 lets other machines in, over unencrypted HTTP."""
    port: int | None = Field(None, ge=1, le=65535)
    """By default 8080, or a free one."""
    stop: bool = False
    """Stop the server. It keeps its clips and answers for the next start."""


class ReviewPush(_OnServer, RecordingOptions):
    """Send the most doubtful clips that nobody has reviewed yet to Label Studio."""

    labels: str | None = None
    """The label set to review. By default the event camera's."""
    clips: int = Field(50, ge=0)
    """Send doubtful clips until this many are waiting to be reviewed or pulled."""
    sample: int = Field(0, ge=0)
    """Also send this many random clips, from which `pull` estimates the quality of the rest."""
    reviewers: Annotated[Names, AfterValidator(_distinct)] = []
    """Share the clips out among these people, each of whom gets a link."""
    copies: int = Field(1, ge=1)
    """Give each clip to this many of the reviewers, who do not see each other's answers."""
    frames: int = Field(60, ge=1, le=MAX_CLIP_FRAMES)
    """The most labelled instants in a clip."""
    tolerance_px: float | None = Field(None, ge=0)
    """How far keyframes may leave a box's edges from their stored place. By default 5% of the
    box, and at least 1. Boxes that nobody moves come back as they were stored."""
    seed: int = Field(0, ge=0)
    """For the random sample."""

    @model_validator(mode="after")
    def _enough_reviewers(self) -> Self:
        if self.copies > max(len(self.reviewers), 1):
            raise ValueError(f"--copies {self.copies} needs as many names in --reviewers")
        return self


class ReviewStatus(_OnServer, RecordingOptions):
    """Show each reviewer's progress, and the disagreements."""


class ReviewPull(_OnServer, RecordingOptions):
    """Commit the submitted corrections, and the spans that were confirmed empty."""

    prefer: str | None = None
    """Settle disagreements in favour of this author."""


class ReviewReopen(RecordingOptions):
    """Mark reviewed clips as due again. Their boxes stay, and the next push sends them first."""

    recording: str
    """A recording's name, or a glob."""
    labels: str | None = None
    """The label set. By default the event camera's."""
    start_s: float = Field(0, ge=0, le=1e9)
    """From this many seconds after the stream's start."""
    end_s: float | None = Field(None, gt=0, le=1e9)
    """Up to this many. By default to the end."""


_SELECTED = ("dataset", "recording")
STAGES = (
    Stage("review serve", ReviewServe, "evdata.review.serve:serve", Scope.NONE),
    Stage("review push", ReviewPush, "evdata.review.push:push", Scope.DATASET, _SELECTED),
    Stage("review status", ReviewStatus, "evdata.review.status:status", Scope.DATASET, _SELECTED),
    Stage("review pull", ReviewPull, "evdata.review.pull:pull", Scope.DATASET, _SELECTED),
    Stage("review reopen", ReviewReopen, "evdata.review.reopen:reopen", Scope.DATASET, _SELECTED),
)
