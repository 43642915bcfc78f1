"""Checks stored files against the checksums in their records."""

from evdata.core import progress
from evdata.core.errors import CorruptError
from evdata.store.change import Outcome
from evdata.store.dataset import Dataset
from evdata.store.stages import Verify
from evdata.store.transfer import is_intact


def verify(dataset: Dataset, options: Verify) -> Outcome:
    files: dict[str, str] = {}
    for recording in dataset.values():
        parts = recording.record.parts
        files |= {f"{p.path}/{name}": sha256 for p in parts for name, sha256 in p.files.items()}
    for name in dataset.root.rigs:
        dataset.rig(name)
    storage = dataset.history.storage
    problems = [
        f"{key} is {'damaged' if storage.exists(key) else 'missing'}"
        for key, sha256 in progress.track(files.items(), "verify")
        if not is_intact(storage, key, sha256)
    ]
    if problems:
        raise CorruptError(f"in {dataset.location}, {'; '.join(problems)}; restore from a copy")
    return Outcome(
        f"all {len(files):,} files of version {dataset.version} are intact", {"files": len(files)}
    )
