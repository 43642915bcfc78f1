"""Deletes what no version uses, without a lock."""

import re
import time
from collections import defaultdict
from datetime import datetime

from evdata.core.words import megabytes
from evdata.store.change import Outcome
from evdata.store.dataset import Dataset
from evdata.store.history import History
from evdata.store.record_edits import is_open
from evdata.store.records import parts_of
from evdata.store.stages import Gc

_PART = re.compile(r"(recordings/[^/]+/[^/]+/[0-9a-f]{16})/.+")
_DRAFT = re.compile(r"([^.].*/)?\.[0-9a-f]{16}")


def gc(dataset: Dataset, options: Gc) -> Outcome:
    dataset.check_writable()
    history, storage = dataset.history, dataset.history.storage
    cutoff, expired = time.time() - 3600 * options.grace_hours, history.expired()
    if options.expire_days is not None:
        expired = max(expired, _replaced_before(history, time.time() - 86400 * options.expire_days))
        if expired > history.expired() and not options.dry_run:
            _expire(history, expired)

    # Files are listed before versions are read, so that a commit in between keeps its parts.
    files = storage.files("")
    live, spared = _in_use(history, expired)
    # A long ingest leaves its first parts untouched for hours, but not its recording's folder.
    spared |= {_owner(key) for key, file in files.items() if file.time > cutoff}
    doomed: dict[str, int] = defaultdict(int)
    waiting = 0
    for key, file in files.items():
        if (part := _PART.fullmatch(key)) and part[1] not in live:
            if _owner(key) in spared:
                waiting += file.size
            else:
                doomed[part[1]] += file.size
        elif _DRAFT.fullmatch(key) and file.time <= cutoff:
            doomed[key] = file.size
    if not options.dry_run:
        for key in doomed:
            storage.remove(key)

    freed = sum(doomed.values())
    verb = "would delete" if options.dry_run else "deleted"
    summary = f"{verb} {megabytes(freed)} of unused parts and drafts"
    if waiting:
        summary += f"; spared {megabytes(waiting)} that a writer may still need"
    facts = {"deleted": sorted(doomed), "bytes": freed, "spared_bytes": waiting, "expired": expired}
    return Outcome(summary, facts, unchanged=options.dry_run or not doomed)


def _owner(key: str) -> str:
    return "/".join(key.split("/")[:2])


def _replaced_before(history: History, cutoff: float) -> int:
    """The newest version that was changed before the cutoff."""
    for version in range(history.latest(), 1, -1):
        root = history.root(version)
        is_old = datetime.fromisoformat(root.time).timestamp() <= cutoff
        if is_old and root.content != history.root(version - 1).content:
            return version - 1
    return 0


def _expire(history: History, version: int) -> None:
    history.expire(version)
    # A revert that did not see the mark either comes before this version, or fails.
    while not history.advance(history.root(history.latest()), f"gc: expire up to {version}"):
        pass


def _in_use(history: History, expired: int) -> tuple[set[str], set[str]]:
    """The parts of the versions that are kept, and the folders of open takes."""
    # By listing, so that a lost version file stops gc instead of hiding the versions after it.
    latest = max(int(n[:8]) for n in history.storage.names("versions") if n[:8].isdecimal())
    versions = {*range(expired + 1, latest), latest, *history.tags().values()}
    buckets = {address for v in versions for address in history.root(v).buckets.values()}
    records = {address for bucket in buckets for address in history.bucket(bucket).values()}
    live = {part.path for address in records for part in parts_of(history.recording(address))}
    newest = history.addresses(history.root(latest))
    return live, {f"recordings/{n}" for n, a in newest.items() if is_open(history.recording(a))}
