from evdata.core.stage import RecordingOptions, Scope, Stage


class Sync(RecordingOptions):
    """Find each frame stream's time offset from the events, or refuse if the scene cannot tell."""

    stream: str | None = None
    """Sync only this stream's device."""
    offset_us: int | None = None
    """Set the offset instead: event time minus the stream's own. 0 declares a shared clock."""


STAGES = (
    Stage("sync", Sync, "evdata.sync.clocks:sync", Scope.RECORDING, ("dataset", "recording")),
)
