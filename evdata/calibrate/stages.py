from evdata.core.stage import (
    DatasetOptions,
    LocalPath,
    Pairs,
    RecordingOptions,
    RigName,
    Scope,
    Stage,
)


class RigImport(DatasetOptions):
    """Store a Kalibr camchain as a rig's calibration."""

    file: LocalPath
    """The camchain YAML."""
    cameras: Pairs = {}
    """Which stream each camera is, as cam0=STREAM. By default they are matched by resolution."""
    rig: RigName = "default"
    """The rig's name. All of its recordings use the new calibration."""


class RigAssign(RecordingOptions):
    """Tie recordings to a rig."""

    rig: RigName
    """The rig's name."""


STAGES = (
    Stage(
        "rig import",
        RigImport,
        "evdata.calibrate.rigs:import_rig",
        Scope.DATASET,
        ("dataset", "file", "cameras"),
        creates=True,
    ),
    Stage(
        "rig assign",
        RigAssign,
        "evdata.calibrate.rigs:assign",
        Scope.DATASET,
        ("dataset", "recording"),
    ),
)
