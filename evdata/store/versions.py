"""Naming and listing versions, going back to one, and removing recordings."""

import re

from evdata.core.errors import ConflictError
from evdata.store.change import Change, Outcome
from evdata.store.dataset import Dataset
from evdata.store.record_edits import check_closed
from evdata.store.stages import Log, Remove, Revert, Tag


def tag(dataset: Dataset, options: Tag) -> Outcome:
    name = options.name or next(iter(dataset.tags), None) or _next_name(dataset)
    is_new = dataset.history.tag(name, dataset.version)
    return Outcome(f"version {dataset.version} is {name}", {"tag": name}, unchanged=not is_new)


def log(dataset: Dataset, options: Log) -> Outcome:
    tags: dict[int, list[str]] = {}
    for name, version in dataset.history.tags().items():
        tags.setdefault(version, []).append(name)
    lines, versions = [], []
    for root in map(dataset.history.root, range(dataset.version, 0, -1)[: options.last]):
        names = tags.get(root.version, [])
        versions.append(root.model_dump(include={"version", "time", "message"}) | {"tags": names})
        lines.append(
            f"{root.version:>4}  {root.time}  {root.message}" + "".join(f"  @{n}" for n in names)
        )
    return Outcome("\n".join(lines), {"versions": versions})


def revert(dataset: Dataset, options: Revert) -> Outcome:
    dataset.check_writable()
    current, earlier = list(dataset.values()), dataset.at(options.to)
    if earlier.root.content == dataset.root.content:
        return Outcome(f"it already holds what version {earlier.version} did", unchanged=True)
    for recording in (*current, *earlier.values()):
        if dataset.record(recording.name) != earlier.record(recording.name):
            check_closed(recording)
    # Not a commit, which would merge: this must undo nothing unseen, and must not pass a gc.
    root = dataset.history.advance(
        earlier.root.model_copy(update={"version": dataset.version}), f"revert to {options.to}"
    )
    if root is None:
        raise ConflictError(f"another writer changed {dataset.location} meanwhile; run this again")
    dataset.root = root
    return Outcome(f"version {root.version} holds what version {earlier.version} did")


def remove(dataset: Dataset, options: Remove) -> Outcome:
    chosen = dataset.select(options.recording, options.where)
    for recording in chosen:
        check_closed(recording)
    names, before = [recording.name for recording in chosen], dataset.version
    what = names[0] if len(names) == 1 else f"{len(names)} recordings"
    dataset.commit(Change(records=dict.fromkeys(names)), f"remove: {what}")
    return Outcome(
        f"removed {', '.join(names)}; version {before} still has the data", {"removed": names}
    )


def _next_name(dataset: Dataset) -> str:
    numbers = [int(name[1:]) for name in dataset.history.tags() if re.fullmatch("v[0-9]+", name)]
    return f"v{max(numbers, default=0) + 1}"
