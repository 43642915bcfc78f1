from typing import Annotated

from pydantic import Field

from evdata.core.stage import (
    DatasetOptions,
    LocalPath,
    Options,
    Pairs,
    RigName,
    Scope,
    Stage,
    Texts,
)


class DeviceOptions(Options):
    streams: Texts = []
    """Each as [STREAM=]DEVICE. A device is evk4, davis346, dvxplorer or realsense, each with an
    optional :SERIAL, or uvc:/dev/video0, a camera's URL, gst:PIPELINE, replay:PATH or sim."""
    devices: LocalPath | None = None
    """A devices file, or a shipped one: evk4-rgb, events-d435 or stereo-evk4."""
    set: Pairs = {}
    """A device's setting, as STREAM.KEY=VALUE, such as events.biases.diff_on=20."""
    seconds: Annotated[float, Field(gt=0, le=1e6)] | None = None
    """Stop after this long, if not by Ctrl-C."""
    port: int = Field(0, ge=0, le=65535)
    """Of the preview's page on this computer. 0 takes a free one."""


class Record(DeviceOptions, DatasetOptions):
    """Record devices into a dataset, as a take that survives a crash."""

    recording: str = "take-{n}"
    """The take's name. A name that is in use, or one with {n}, gets the next number."""
    meta: Pairs = {}
    """Metadata, as KEY=VALUE."""
    rig: RigName | None = None
    """The rig that makes the recording, if not `default`."""
    preview: bool = False
    """Also serve the cameras' pictures to a browser."""


class Preview(DeviceOptions):
    """Show the cameras in a browser, to set focus and biases. Nothing is recorded."""


class Doctor(Options):
    """List the attached cameras, and say what is missing to record them."""

    write: LocalPath | None = None
    """Write a devices file for the cameras that were found."""


STAGES = (
    Stage("doctor", Doctor, "evdata.capture.doctor:doctor", Scope.NONE, ()),
    Stage("preview", Preview, "evdata.capture.preview:preview", Scope.NONE, ("streams",)),
    Stage(
        "record",
        Record,
        "evdata.capture.record:record",
        Scope.DATASET,
        ("dataset", "recording", "streams"),
        creates=True,
    ),
)
