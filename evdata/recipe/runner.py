"""Runs one stage: plans its jobs, skips what is unchanged and commits the rest."""

from collections import Counter
from typing import get_args

from evdata.core import progress
from evdata.core.errors import NotFoundError
from evdata.core.lazy import load, require_extra
from evdata.core.stage import DatasetOptions, Options, Plan, RecordingOptions, Scope, Stage
from evdata.recipe.cluster import Cluster
from evdata.recipe.job import Job, run_here
from evdata.recipe.result import Result, Status
from evdata.store.change import Outcome
from evdata.store.dataset import Dataset
from evdata.store.dataset import open as open_dataset


def run_stage(stage: Stage, options: Options, cluster: Cluster | None = None) -> Result:
    """A cluster takes the stages that work recording by recording. The others run here."""
    for extra in options.extras():
        require_extra(extra)
    if stage.scope is Scope.NONE:
        outcome = load(stage.function)(options)
        return outcome if isinstance(outcome, Result) else _result(outcome, committed=False)
    assert isinstance(options, DatasetOptions)
    dataset = open_dataset(options.dataset, create=stage.creates)
    if stage.scope is Scope.RECORDING:
        plan = _plan(stage, dataset, options)
        results = _run_plan(stage, dataset, plan, cluster)
        if stage.verdict:
            return _judged(stage.verdict, dataset, options, results)
        return _gathered(stage, dataset, plan, results)
    with dataset.drafting():
        outcome = load(stage.function)(dataset, options)
        committed = bool(outcome.change and dataset.commit(outcome.change, stage.name))
    return _result(outcome, committed, version=dataset.version)


def _result(outcome: Outcome, committed: bool, **facts: int) -> Result:
    unchanged = outcome.unchanged or (outcome.change is not None and not committed)
    return Result("unchanged" if unchanged else "done", outcome.summary, facts | outcome.facts)


def _plan(stage: Stage, dataset: Dataset, options: Options) -> Plan:
    if stage.planner:
        return load(stage.planner)(options)
    assert isinstance(options, RecordingOptions)
    chosen = dataset.select(options.recording, options.where)
    if stage.skips_calibration:
        chosen = [r for r in chosen if r.name == options.recording or not r.is_calibration_take]
        if not chosen:
            raise NotFoundError(f"{stage.name} found only calibration takes; name one to use it")
    return Plan({recording.name: options for recording in chosen})


def _run_plan(
    stage: Stage, dataset: Dataset, plan: Plan, cluster: Cluster | None
) -> dict[str, Result]:
    if plan.previews is not None:
        return {name: Result("planned", files) for name, files in plan.previews.items()}
    jobs = [Job(stage, name, options) for name, options in plan.jobs.items()]
    here = ((job.recording, run_here(job, dataset)) for job in jobs)
    finished = cluster.run(jobs, dataset) if cluster else here
    results = dict(progress.track(finished, stage.name, len(jobs)))
    return {name: results[name] for name in plan.jobs}


def _judged(verdict: str, dataset: Dataset, options: Options, results: dict[str, Result]) -> Result:
    documents = {name: result.as_json() for name, result in results.items()}
    outcome, error = load(verdict)(dataset, options, documents)
    facts = {"version": dataset.version} | outcome.facts
    return Result("failed" if error else "done", outcome.summary, facts, error=error)


def _gathered(stage: Stage, dataset: Dataset, plan: Plan, results: dict[str, Result]) -> Result:
    counts = Counter(result.status for result in results.values())
    lines = [f"{name}: {_line(result)}" for name, result in results.items() if not result.error]
    failed = {name: result.error for name, result in results.items() if result.error}
    if len(results) > 1:
        lines += [f"{name}: failed: {reason}" for name, reason in failed.items()]
    lines += [f"orphan, with no partner: {path}" for path in plan.orphans]
    if len(results) > 1:
        lines.append(", ".join(f"{count} {status}" for status, count in counts.items()))
    error = None
    if failed:
        name, reason = next(iter(failed.items()))
        several = f"{len(failed)} of {len(results)} recordings failed, first {name}: "
        error = f"{several if len(results) > 1 else ''}{reason}"
    status = min(counts, key=get_args(Status).index)
    facts = {"version": dataset.version} | ({"orphans": plan.orphans} if stage.planner else {})
    return Result(status, "\n".join(lines), facts, results, error)


def _line(result: Result) -> str:
    return f"{result.summary} (unchanged)" if result.status == "unchanged" else result.summary
