from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import Field

from evdata.core.stage import (
    DatasetOptions,
    LocalPath,
    Names,
    Options,
    Pairs,
    PngPath,
    RecordingOptions,
    RigName,
    Scope,
    Stage,
)
from evdata.formats.hints import Hints

LensChoice = Literal["auto", "radtan", "radtan5", "equidistant"]
LocalPaths = Annotated[dict[str, LocalPath], get_args(Pairs)[1]]


class Calibrate(DatasetOptions):
    """Fit the lenses, poses and time offsets of a recording's cameras, and store the rig."""

    recording: str
    """The take that shows the target."""
    target: LocalPath
    """A Kalibr target file, or one from `evdata target`."""
    streams: Names = []
    """The cameras to calibrate. By default, every stream of events or frames."""
    model: LensChoice = "auto"
    """radtan, radtan5 (with k3) or equidistant. auto is radtan unless equidistant fits better."""
    keep_intrinsics: bool = False
    """Keep the lenses that the rig or the recording's files have, and fit only the rest."""
    refit_intrinsics: bool = False
    """With a wand, fit even the lenses that are known. By default it fits only unknown ones."""
    tracks: LocalPaths = {}
    """A wand's marker tracks, as STREAM=FILE with rows of t, x, y, x, y, x, y."""
    size: Hints.model_fields["size"].annotation = None  # type: ignore[valid-type]
    """The WIDTHxHEIGHT of tracked cameras that neither the recording nor the rig knows."""
    rig: RigName | None = None
    """The rig's name, if not the recording's own. The recording is then tied to it."""
    plot: PngPath | None = None
    """A PNG file for a picture of each camera's coverage and errors."""


class MakeTarget(Options):
    """Write a board as a PDF to print, a blinking page for a screen, and its target file."""

    kind: Literal["aprilgrid", "checkerboard", "circlegrid", "charuco", "wand"] = "aprilgrid"
    """aprilgrid, checkerboard, circlegrid or charuco. A wand gets only its target file."""
    folder: LocalPath = Path()
    """Where to put the files."""
    rows: int | None = Field(None, ge=3, le=24)
    """Of tags, inner corners, circles or ChArUco squares."""
    cols: int | None = Field(None, ge=3, le=24)
    """Likewise."""
    paper: Literal["a4", "a3", "a2", "a1", "a0", "letter", "tabloid"] = "a4"
    """a0 to a4, letter or tabloid."""
    width_mm: float | None = Field(None, ge=10, le=5000)
    """The pattern's width, as wanted or as measured on a screen. By default it fills the paper."""
    overwrite: bool = False
    """Replace files that hold another target."""


class RigImport(DatasetOptions):
    """Store a Kalibr, ROS camera_info, OpenCV or DSEC calibration in a rig."""

    file: LocalPath
    """The calibration, or a folder with one file for each camera."""
    cameras: Pairs = {}
    """Which stream each camera is, as cam0=STREAM. By default they are matched by name or size."""
    rig: RigName = "default"
    """The rig's name. All of its recordings use the new calibration."""
    unit: Literal["m", "cm", "mm"] | None = None
    """Of the file's lengths. By default they are metres, and refused if that is implausible."""


class RigExport(DatasetOptions):
    """Write a rig's calibration for other tools."""

    file: LocalPath
    """The file to write. For ros with several cameras, a folder."""
    format: Literal["kalibr", "ros", "opencv", "dsec"] = "kalibr"
    """kalibr, ros, opencv or dsec."""
    streams: Names = []
    """The cameras to write, in order. By default, all."""
    rig: RigName = "default"
    """The rig's name."""
    recording: str | None = None
    """Write this recording's rig instead, with the calibrations that came with its files."""
    overwrite: bool = False
    """Replace files that hold something else."""


class RigAssign(RecordingOptions):
    """Tie recordings to a rig."""

    rig: RigName
    """The rig's name."""


class RigWorld(DatasetOptions):
    """Give a rig that stands still a world frame with z up, from a lying board or a table."""

    recording: str | None = None
    """The take that shows the board. With --corners, it only selects the rig."""
    target: LocalPath | None = None
    """The board's target file. Its centre is the origin, and x runs along its rows."""
    corners: Pairs = {}
    """A table's corners in pixels, as STREAM=x,y,x,y,x,y,x,y, starting along a long side. Each
    stream lists the same corners in the same order."""
    length_m: float = Field(2.74, gt=0, le=1000)
    """The table's, from the first corner to the second. Its centre is the origin, and this is x."""
    width_m: float = Field(1.525, gt=0, le=1000)
    """The table's, from the second corner to the third."""
    rig: RigName | None = None
    """The rig's name, if not the recording's own or default."""


STAGES = (
    Stage(
        "target", MakeTarget, "evdata.calibrate.targets:make_target", Scope.NONE, ("kind", "folder")
    ),
    Stage(
        "calibrate",
        Calibrate,
        "evdata.calibrate.take:calibrate",
        Scope.DATASET,
        ("dataset", "recording"),
        creates=True,
    ),
    Stage(
        "rig import",
        RigImport,
        "evdata.calibrate.rigs:import_rig",
        Scope.DATASET,
        ("dataset", "file", "cameras"),
        creates=True,
    ),
    Stage(
        "rig export",
        RigExport,
        "evdata.calibrate.export:export_rig",
        Scope.DATASET,
        ("dataset", "file"),
    ),
    Stage(
        "rig assign",
        RigAssign,
        "evdata.calibrate.rigs:assign",
        Scope.DATASET,
        ("dataset", "recording"),
    ),
    Stage(
        "rig world",
        RigWorld,
        "evdata.calibrate.world:set_world",
        Scope.DATASET,
        ("dataset", "recording"),
    ),
)
