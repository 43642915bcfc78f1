from glob import glob
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from evdata.core.errors import ConflictError, NotFoundError
from evdata.core.stage import DatasetOptions, LocalPath, Plan, RigName, Scope, Stage
from evdata.simulate.stages import SensorOptions


class SimulateBall(SensorOptions, DatasetOptions):
    """Film table tennis with two event cameras and two frame cameras, and keep the truth."""

    rallies: int = Field(4, ge=1, le=1000)
    """How many recordings to make. They are named rally-01 and so on, from seed + 1."""
    seconds: float = Field(2, ge=0.05, le=60)
    """The length of each rally."""
    paths: LocalPath | None = None
    """Fly measured paths instead: a CSV file of t, x, y, z, or a folder or glob of such files.

    Each gives one recording, up to --rallies of them, starting after the first --seed files.
    """
    min_speed: float = Field(5, ge=4, le=40)
    """Of the ball as it leaves a racket, in m/s."""
    max_speed: float = Field(25, ge=4, le=40)
    """In m/s."""
    ball: Literal["bright", "dark", "either"] = "either"
    """How the ball stands out from the hall. With either, it is dark in every fourth rally."""
    players: bool = True
    """Leave out the two players and their rackets."""
    frames: bool = True
    """Leave out the 149 Hz frame cameras."""
    focal_px: float = Field(1100, ge=400, le=3000)
    """Of every lens. The default gives the ball a radius of 6 to 12 pixels."""
    rig: RigName = "default"
    """The name under which the true calibration is stored."""

    @model_validator(mode="after")
    def _check_speeds(self) -> Self:
        if self.min_speed > self.max_speed:
            raise ValueError("--min-speed is above --max-speed; swap them, or give both")
        return self


def plan_rallies(options: SimulateBall) -> Plan:
    seeds = range(options.seed + 1, options.seed + 1 + options.rallies)
    jobs: dict[str, dict[str, object]]
    if not options.paths:
        jobs = {f"rally-{seed:02}": {"seed": seed} for seed in seeds}
    else:
        every = _flight_files(options.paths)
        if not (files := every[options.seed : options.seed + options.rallies]):
            raise NotFoundError(
                f"{options.paths} gives {len(every)} CSV files, and --seed skips {options.seed}; "
                "check the path, or lower --seed"
            )
        numbered = zip(seeds, files, strict=False)
        jobs = {f"flight-{file.stem}": {"seed": n, "paths": file} for n, file in numbered}
        if len(jobs) < len(files):
            raise ConflictError(f"two of {options.paths} have the same name; rename one")
    return Plan(
        {name: options.model_copy(update=own | {"rallies": 1}) for name, own in jobs.items()}
    )


def _flight_files(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(file for file in path.iterdir() if file.suffix.lower() == ".csv")
    return [path] if path.exists() else sorted(map(Path, glob(str(path))))  # noqa: PTH207


STAGES = (
    Stage(
        "simulate ball",
        SimulateBall,
        "evdata.simulate.ball.take:simulate_ball",
        Scope.RECORDING,
        creates=True,
        planner="evdata.simulate.ball.stages:plan_rallies",
    ),
)
