from typing import Annotated, Literal

from pydantic import Field

from evdata.core.stage import DatasetOptions, Options, Plan, Scope, Stage
from evdata.simulate.stages import SensorOptions

Speed = Annotated[float, Field(ge=0.5, le=15)]


class SceneOptions(Options):
    events: Literal["sensor", "difference"] = "sensor"
    """The event sensor model, or the paper's difference of logs between frames at 30 Hz."""
    trees: Literal["pines", "birches"] = "pines"
    """The textures. The shipped policy knows pines, and `simulate walk` films birches."""


class Sight(SceneOptions, SensorOptions):
    """What a flight's camera sees, and how."""


class SimulateForest(Sight, DatasetOptions):
    """Fly the expert through forests, and store events, frames, depth, poses and commands."""

    flights: int = Field(4, ge=1, le=10_000)
    """How many recordings to make, each in its own forest: forest-001 and so on, from seed + 1."""
    seconds: float = Field(8, ge=1, le=600)
    """The length of each flight."""
    speed: Speed = 5
    """In m/s."""
    slowest: Speed | None = None
    """Fly half of the flights at speeds between this and --speed."""


class SimulateWalk(SensorOptions, DatasetOptions):
    """Carry a VGA event camera and a depth camera, with clocks of their own, among other trees."""

    walks: int = Field(4, ge=1, le=10_000)
    """How many recordings to make, each in its own forest: walk-001 and so on, from seed + 1."""
    seconds: float = Field(3, ge=1, le=600)
    """The length of each walk."""
    rig_seed: int = Field(0, ge=0)
    """`simulate board` with this --seed films the same rig, for `calibrate`."""


def plan_flights(options: SimulateForest) -> Plan:
    return _numbered("forest", options, "flights")


def plan_walks(options: SimulateWalk) -> Plan:
    return _numbered("walk", options, "walks")


def _numbered(name: str, options: SensorOptions, count: str) -> Plan:
    seeds = range(options.seed + 1, options.seed + 1 + getattr(options, count))
    return Plan({f"{name}-{n:03}": options.model_copy(update={"seed": n, count: 1}) for n in seeds})


STAGES = (
    Stage(
        "simulate forest",
        SimulateForest,
        "evdata.simulate.forest.flown:simulate_forest",
        Scope.RECORDING,
        creates=True,
        planner="evdata.simulate.forest.stages:plan_flights",
    ),
    Stage(
        "simulate walk",
        SimulateWalk,
        "evdata.simulate.forest.carried:simulate_walk",
        Scope.RECORDING,
        creates=True,
        planner="evdata.simulate.forest.stages:plan_walks",
    ),
)
