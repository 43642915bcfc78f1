"""Runs jobs on Dask distributed, one task for each recording.

Workers write parts under random names and hand back a change. Only the runner commits, so a task
that dies or runs twice leaves nothing but unused parts, which `evdata gc` removes.
"""

import copy
import ctypes
import logging
import platform
import secrets
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from evdata import __version__
from evdata.core import progress
from evdata.core.errors import NotReadyError, one_line
from evdata.core.lazy import require_extra
from evdata.recipe.job import Draft, Job, commit, prepare
from evdata.recipe.result import Result
from evdata.store.dataset import Dataset
from evdata.store.dataset import open as open_dataset
from evdata.store.records import RecordingRecord

_CONNECT_S = 10
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_SHARE = "keep the dataset on storage that the workers and this machine share, at one path"


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client

    def run(self, jobs: Sequence[Job], dataset: Dataset) -> Iterator[tuple[str, Result]]:
        """Each recording's result, committed as soon as it arrives."""
        start = copy.copy(dataset)
        if not self._client.nthreads():
            progress.say("waiting for the first worker to join")
        for job, draft in self._drafts(jobs, start):
            # Committing from the version that the worker saw shows clashes with other writers.
            writer = copy.copy(start)
            result = commit(job, _if_visible(draft, start), writer)
            dataset.root = max(dataset.root, writer.root, key=lambda root: root.version)
            yield job.recording, result

    def _drafts(self, jobs: Sequence[Job], dataset: Dataset) -> Iterator[tuple[Job, Draft]]:
        from distributed import KilledWorker, as_completed

        place = dataset.location if "://" in dataset.location else _whole(Path(dataset.location))
        seen = str(place), dataset.pin, dataset.version, __version__
        group, suspects = secrets.token_hex(16), []
        pending = {
            self._client.submit(
                _work, _whole(job), *seen, key=(f"{job.stage.name}-{group}", number)
            ): job
            for number, job in enumerate(jobs)
        }
        for future in as_completed(list(pending), loop=self._client.loop):
            job = pending.pop(future)
            try:
                draft = future.result()
            except KilledWorker:
                if len(jobs) > 1:
                    suspects.append(job)
                    continue
                draft = _failed("it killed every worker that ran it; give them more memory")
            except CancelledError:
                raise NotReadyError(
                    "the scheduler is gone; what was finished is stored, so run it again to go on"
                ) from None
            except Exception as error:
                draft = _failed(f"{type(error).__name__} on the cluster: {one_line(error)}")
            yield job, draft
        # Dask blames all the tasks that a dead worker held, so each gets a try on its own.
        for job in suspects:
            yield from self._drafts([job], dataset)


@contextmanager
def connected(address: str | None) -> Iterator[Cluster | None]:
    """Without an address there is no cluster, and jobs run in this process."""
    if address is None:
        yield None
        return
    require_extra("scale")
    from distributed import Client

    # The client logs tracebacks for what is reported here in one line.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError):
        raise NotReadyError(
            f"no Dask scheduler answers at {address!r}; give the tcp://HOST:PORT that "
            "`dask scheduler` printed"
        ) from None
    try:
        yield Cluster(client)
    finally:
        client.close()


def _work(job: Job, location: str, pin: str | None, version: int, release: str) -> Draft:
    if release != __version__:
        return _failed(f"a worker has evdata {__version__}; install {release} there too")
    _keep_freed_memory()
    dataset = open_dataset(location, create=True)
    if dataset.version < version:
        return _failed(f"a worker does not see {location}; {_SHARE}")
    dataset.root, dataset.pin = dataset.history.root(version), pin
    draft = None
    try:
        return (draft := prepare(job, dataset))
    finally:
        if not (draft and draft.change):
            with dataset.drafting():
                pass  # leaving the block deletes what the job wrote


def _keep_freed_memory() -> None:
    """Dask makes glibc hand back each freed block of events, only to fault it in again.

    These are the limits that glibc reaches by itself in any other process.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def _if_visible(draft: Draft, dataset: Dataset) -> Draft:
    """Parts on a worker's own disk must never be committed."""
    for entries in draft.change.recordings.values() if draft.change else ():
        record = RecordingRecord()
        for key, value in entries.items():
            record = record.with_entry(key, value)
        if not all(dataset.history.storage.exists(f"{p.path}/zarr.json") for p in record.parts):
            return _failed(f"what the worker wrote is not in {dataset.location}; {_SHARE}")
    return draft


def _whole(value: Any) -> Any:
    """With every path made absolute, since workers have working folders of their own."""
    if isinstance(value, Path):
        return value.expanduser().absolute()
    if isinstance(value, Job):
        return value._replace(options=_whole(value.options))
    if isinstance(value, BaseModel):
        changed = {key: whole for key, item in value if (whole := _whole(item)) != item}
        return value.model_copy(update=changed)
    return [_whole(item) for item in value] if isinstance(value, list) else value


def _failed(reason: str) -> Draft:
    return Draft(Result.failure(reason))
