from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from evdata.core.stage import RecordingOptions, Scope, Stage

_MAX_SPAN_S = 1e6


def parse_span(text: str) -> tuple[float, float]:
    try:
        start, stop = map(float, text.split("-"))
    except ValueError:
        raise ValueError("write START-END in seconds, such as 12-15.5") from None
    if not start < stop < _MAX_SPAN_S:
        raise ValueError("give seconds from the stream's start, the earlier first")
    return start, stop


def _checked_span(text: str) -> str:
    parse_span(text)
    return text


class Sync(RecordingOptions):
    """Put each device on the recording's clock, or refuse if pulses and pictures cannot tell."""

    stream: str | None = None
    """Sync only this stream's device."""
    span: Annotated[str, AfterValidator(_checked_span)] | None = None
    """Use only these seconds from the start of the stream to be synced, as START-END."""
    offset_us: int | None = None
    """Set the offset instead: the recording's time minus the stream's own."""
    wired_to: str | None = None
    """Declare instead that the stream's times are on this other stream's clock."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(way is not None for way in (self.span, self.offset_us, self.wired_to)) > 1:
            raise ValueError("give only one of --span, --offset-us and --wired-to")
        return self


STAGES = (
    Stage("sync", Sync, "evdata.sync.clocks:sync", Scope.RECORDING, ("dataset", "recording")),
)
