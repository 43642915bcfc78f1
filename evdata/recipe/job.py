"""A stage's work on one recording: prepared wherever it runs, and committed by the runner."""

from typing import NamedTuple

from evdata.core.errors import EvdataError, one_line
from evdata.core.lazy import load
from evdata.core.model import check_name
from evdata.core.stage import Options, Stage
from evdata.recipe.result import Result
from evdata.store import provenance
from evdata.store.change import Change, Outcome
from evdata.store.dataset import Dataset
from evdata.store.recording import Recording


class Job(NamedTuple):
    stage: Stage
    recording: str
    options: Options


class Draft(NamedTuple):
    """What a job came to. The parts of its change are written, but in no version yet."""

    result: Result
    change: Change | None = None


def prepare(job: Job, dataset: Dataset) -> Draft:
    stage, name, options = job
    try:
        recording = (
            Recording(dataset, check_name("recording", name)) if stage.creates else dataset[name]
        )
        identity = provenance.identity(options)
        if made := provenance.already_made(recording, stage.name, identity):
            return Draft(Result("unchanged", made.summary, made.facts))
        outcome: Outcome = load(stage.function)(recording, options)
        if outcome.change is None:
            return Draft(Result("unchanged", outcome.summary, outcome.facts))
        change = provenance.stamped(recording, stage.name, identity, outcome)
        return Draft(Result("done", outcome.summary, outcome.facts), change)
    except (EvdataError, OSError) as error:
        return Draft(Result.failure(one_line(error)))


def commit(job: Job, draft: Draft, dataset: Dataset) -> Result:
    try:
        if draft.change and not dataset.commit(draft.change, f"{job.stage.name}: {job.recording}"):
            return Result("unchanged", draft.result.summary, draft.result.facts)
    except (EvdataError, OSError) as error:
        return Result.failure(one_line(error))
    return draft.result


def run_here(job: Job, dataset: Dataset) -> Result:
    with dataset.drafting():
        return commit(job, prepare(job, dataset), dataset)
