"""The two commands that run other stages."""

from pathlib import Path

from pydantic import Field

from evdata.core.stage import SCHEDULER_HELP, LocalPath, Options, Pairs, Scope, Stage, Text


class Run(Options):
    """Run a recipe, skipping the steps whose inputs and options are unchanged."""

    recipe: Text
    """A YAML file, or the name of a shipped recipe, such as drone, avoid, ball or drone-sim."""
    params: Pairs = {}
    """The recipe's parameters, as KEY=VALUE."""
    scheduler: str | None = Field(None, description=SCHEDULER_HELP)


class Demo(Options):
    """Go from simulated RAW and MP4 files to a trained detector, with no download."""

    folder: LocalPath = Path("demo")
    """Where to put the files, the dataset, the run and report.html."""

    def extras(self) -> tuple[str, ...]:
        return ("train",)


RUN = Stage("run", Run, "evdata.recipe.run:run_recipe", Scope.NONE, ("recipe", "params"))
DEMO = Stage("demo", Demo, "evdata.recipe.demo:demo", Scope.NONE, ("folder",))
