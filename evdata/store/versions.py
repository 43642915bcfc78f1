"""Naming and listing versions."""

import re

from evdata.store.change import Outcome
from evdata.store.dataset import Dataset
from evdata.store.stages import Log, Tag


def tag(dataset: Dataset, options: Tag) -> Outcome:
    name = options.name or next(iter(dataset.tags), None) or _next_name(dataset)
    is_new = dataset.history.tag(name, dataset.version)
    return Outcome(f"version {dataset.version} is {name}", {"tag": name}, unchanged=not is_new)


def log(dataset: Dataset, options: Log) -> Outcome:
    tags: dict[int, list[str]] = {}
    for name, version in dataset.history.tags().items():
        tags.setdefault(version, []).append(name)
    lines, versions = [], []
    for root in map(dataset.history.root, range(dataset.version, 0, -1)):
        names = tags.get(root.version, [])
        versions.append(root.model_dump(include={"version", "time", "message"}) | {"tags": names})
        lines.append(
            f"{root.version:>4}  {root.time}  {root.message}" + "".join(f"  @{n}" for n in names)
        )
    return Outcome("\n".join(lines), {"versions": versions})


def _next_name(dataset: Dataset) -> str:
    numbers = [int(name[1:]) for name in dataset.history.tags() if re.fullmatch("v[0-9]+", name)]
    return f"v{max(numbers, default=0) + 1}"
