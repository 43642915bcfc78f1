from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import Field

from evdata.core.stage import DatasetOptions, LocalPath, Options, Plan, RigName, Scope, Stage
from evdata.ingest.patterns import Fields, NewRecordingOptions
from evdata.ingest.stages import PLANNER


class SensorOptions(Options):
    threshold: float = Field(0.2, ge=0.02, le=2)
    """The change in log brightness that fires an event."""
    mismatch: float = Field(0.1, ge=0, le=0.5)
    """How much thresholds differ between pixels, as a share of the threshold."""
    refractory_us: int = Field(100, ge=0, le=100_000)
    """How long a pixel is blind after an event."""
    latency_us: int = Field(200, ge=0, le=50_000)
    """The mean delay of an event. It varies by a quarter of itself."""
    noise_hz: float = Field(0.1, ge=0, le=100)
    """Background events per pixel and second."""
    hot_pixels: int = Field(4, ge=0, le=10_000)
    """How many pixels fire on their own, hundreds of times a second."""
    seed: int = Field(0, ge=0)
    """Seeds everything random."""


class SimulateVideo(SensorOptions, NewRecordingOptions):
    """Store a video with the events that a sensor behind the same lens would have given."""

    video: LocalPath
    """A video file. The path may hold {fields} and wildcards."""

    @property
    def paths(self) -> list[Path]:
        return [self.video]

    def for_files(self, paths: Sequence[Path], fields: Fields) -> Self:
        return self.model_copy(update={"video": paths[0], "meta": self.meta_with(fields)})


class FlightOptions(SensorOptions):
    seconds: float = Field(5, ge=1, le=3600)
    """The length of each flight."""


class SimulateDrone(FlightOptions, DatasetOptions):
    """Film a drone with a simulated rig of two lenses and two clocks, and keep the truth."""

    flights: int = Field(4, ge=1, le=1000)
    """How many recordings to make. They are named flight-01 and so on, from seed + 1."""
    shake_deg: float = Field(0, ge=0, le=10, exclude_if=lambda degrees: not degrees)
    """Shake the rig by about this angle on each axis, and give the event camera a gyroscope."""
    rig: RigName = "default"
    """The name under which the true calibration is stored."""


class SimulateBoard(SensorOptions, DatasetOptions):
    """Film a board with a simulated rig of two lenses and clocks, and keep the truth."""

    recording: str = "board"
    """The new recording's name."""
    target: LocalPath | None = None
    """The board's target file. By default, the AprilGrid that `evdata target` writes."""
    seconds: float = Field(10, ge=1, le=600)
    """The length of the take."""
    width: int = Field(640, ge=160, le=1280, multiple_of=32)
    """Of the event camera, in pixels. The video is a quarter larger."""
    blinking: bool = False
    """Show the board blinking, as the page from `evdata target` does, and at rest between moves."""
    truth: RigName = "truth"
    """The name under which the true calibration is stored. The recording does not use it."""


def plan_board(options: SimulateBoard) -> Plan:
    return Plan({options.recording: options})


def plan_flights(options: SimulateDrone) -> Plan:
    seeds = range(options.seed + 1, options.seed + 1 + options.flights)
    jobs = {
        f"flight-{seed:02}": options.model_copy(update={"seed": seed, "flights": 1})
        for seed in seeds
    }
    return Plan(jobs)


STAGES = (
    Stage(
        "simulate video",
        SimulateVideo,
        "evdata.simulate.video:simulate_video",
        Scope.RECORDING,
        ("dataset", "recording", "video"),
        creates=True,
        planner=PLANNER,
    ),
    Stage(
        "simulate drone",
        SimulateDrone,
        "evdata.simulate.flight:simulate_drone",
        Scope.RECORDING,
        creates=True,
        planner="evdata.simulate.stages:plan_flights",
    ),
    Stage(
        "simulate board",
        SimulateBoard,
        "evdata.simulate.board:simulate_board",
        Scope.RECORDING,
        ("dataset", "recording"),
        creates=True,
        planner="evdata.simulate.stages:plan_board",
    ),
)
