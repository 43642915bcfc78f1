"""Moves parts between storages, checking each file on the way."""

import hashlib
from collections import deque
from collections.abc import Container, Iterator

from evdata.core.errors import CorruptError
from evdata.core.threads import map_ahead
from evdata.store.records import Part
from evdata.store.storage import BULK_BYTES, Storage


def checked_blocks(storage: Storage, key: str, sha256: str) -> Iterator[bytes]:
    """A file's bytes, and then a `CorruptError` if they were wrong."""
    state, position = hashlib.sha256(), 0
    try:
        while position % BULK_BYTES == 0 and (
            data := storage.read(key, position, position + BULK_BYTES)
        ):
            state.update(data)
            position += len(data)
            yield data
    except FileNotFoundError:
        raise CorruptError(f"{storage.location}/{key} is missing; restore it from a copy") from None
    if state.hexdigest() != sha256:
        raise CorruptError(f"{storage.location}/{key} is damaged; restore it from a copy")


def is_intact(storage: Storage, key: str, sha256: str) -> bool:
    try:
        deque(checked_blocks(storage, key, sha256), maxlen=0)
    except CorruptError:
        return False
    return True


def send(part: Part, source: Storage, dest: Storage, path: str, there: Container[str]) -> list[int]:
    """Store a part at `path`, but for the files that are `there`. Return the sizes of the rest."""

    def one(name: str) -> int:
        blocks = checked_blocks(source, f"{part.path}/{name}", part.files[name])
        return dest.store(f"{path}/{name}", blocks)

    return list(map_ahead(one, (name for name in part.files if f"{path}/{name}" not in there)))
