"""Runs one stage: plans its jobs, skips what is unchanged and commits the rest."""

from collections import Counter
from typing import get_args

from evdata.core import progress
from evdata.core.errors import EvdataError, NotFoundError, one_line
from evdata.core.lazy import load, require_extra
from evdata.core.model import check_name
from evdata.core.stage import DatasetOptions, Options, Plan, RecordingOptions, Scope, Stage
from evdata.recipe.result import Result, Status
from evdata.store import provenance
from evdata.store.change import Outcome
from evdata.store.dataset import Dataset
from evdata.store.dataset import open as open_dataset
from evdata.store.recording import Recording


def run_stage(stage: Stage, options: Options) -> Result:
    for extra in options.extras():
        require_extra(extra)
    if stage.scope is Scope.NONE:
        outcome = load(stage.function)(options)
        return outcome if isinstance(outcome, Result) else _result(outcome, committed=False)
    assert isinstance(options, DatasetOptions)
    dataset = open_dataset(options.dataset, create=stage.creates)
    if stage.scope is Scope.RECORDING:
        return _run_plan(stage, dataset, _plan(stage, dataset, options))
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


def _run_plan(stage: Stage, dataset: Dataset, plan: Plan) -> Result:
    if plan.previews is not None:
        results = {name: Result("planned", files) for name, files in plan.previews.items()}
    else:
        jobs = progress.track(plan.jobs.items(), stage.name)
        results = {name: _run_job(stage, dataset, name, options) for name, options in jobs}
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


def _run_job(stage: Stage, dataset: Dataset, name: str, options: Options) -> Result:
    try:
        recording = (
            Recording(dataset, check_name("recording", name)) if stage.creates else dataset[name]
        )
        identity = provenance.identity(options)
        if made := provenance.already_made(recording, stage.name, identity):
            return Result("unchanged", made.summary, made.facts)
        with dataset.drafting():
            outcome: Outcome = load(stage.function)(recording, options)
            if outcome.change is None:
                return Result("unchanged", outcome.summary, outcome.facts)
            change = provenance.stamped(recording, stage.name, identity, outcome)
            return _result(outcome, dataset.commit(change, f"{stage.name}: {name}"))
    except (EvdataError, OSError) as error:
        reason = one_line(error)
        return Result("failed", reason, error=reason)
