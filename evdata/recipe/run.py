"""Runs a recipe's steps in order."""

import textwrap
import time
from pathlib import Path
from typing import Any

from evdata.core import progress
from evdata.core.errors import EvdataError, one_line
from evdata.core.words import counted
from evdata.recipe.cluster import Cluster, connected
from evdata.recipe.commands import Run
from evdata.recipe.document import Step, load_steps
from evdata.recipe.result import Result
from evdata.recipe.runner import run_stage


def run(recipe: str | Path, *, scheduler: str | None = None, **params: Any) -> Result:
    """Run a recipe file or a shipped recipe. Raises an `EvdataError` if anything failed."""
    texts = {key: "" if value is None else str(value) for key, value in params.items()}
    options = Run.parse({"recipe": recipe, "params": texts, "scheduler": scheduler})
    return run_recipe(options).checked()


def run_recipe(options: Run) -> Result:
    steps = load_steps(options.recipe, options.params)
    with connected(options.scheduler) as cluster:
        return _run_steps(steps, cluster)


def _run_steps(steps: list[Step], cluster: Cluster | None) -> Result:
    """A step that fails for some recordings lets the rest go on; one that fails for all stops."""
    reports: list[dict[str, Any]] = []
    errors = []
    for number, step in enumerate(steps, 1):
        progress.say(f"[{number}/{len(steps)}] {step.stage.name}")
        started = time.monotonic()
        result = _run_step(step, cluster)
        seconds = round(time.monotonic() - started, 1)
        reports.append({"stage": step.stage.name, "seconds": seconds, **result.as_json()})
        if result.summary:
            progress.say(textwrap.indent(result.summary, "    "))
        if result.error:
            errors.append(f"step {number}, {step.stage.name}: {result.error}")
        if result.status == "failed":
            return Result("failed", "", {"steps": reports}, error=errors[-1])
    done = sum(report["status"] == "done" for report in reports)
    summary = f"{counted(done, 'step')} run, {len(steps) - done} unchanged"
    return Result(
        "done" if done else "unchanged", summary, {"steps": reports}, error=next(iter(errors), None)
    )


def _run_step(step: Step, cluster: Cluster | None) -> Result:
    try:
        return run_stage(step.stage, step.options, cluster)
    except (EvdataError, OSError) as error:
        return Result("failed", "", error=one_line(error))
