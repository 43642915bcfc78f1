"""Stored video is the camera's own file, which may hold voices and places besides pictures."""

import tempfile
from functools import partial

from evdata.core.model import digest
from evdata.publish.destination import Destination
from evdata.store.parts import PartReader, PartWriter
from evdata.store.records import Part, RecordingRecord
from evdata.store.storage import LocalStorage, Storage


def pictures_only(record: RecordingRecord, storage: Storage, dest: Destination) -> RecordingRecord:
    """Sends a bare copy of each video that holds more, and returns the record that names those."""
    for name, stream in record.streams.items():
        parts = tuple(bare for part in stream.parts for bare in _bare(part, storage, dest))
        record = record.with_entry(f"streams/{name}", stream.model_copy(update={"parts": parts}))
    return record


def _bare(part: Part, storage: Storage, dest: Destination) -> list[Part]:
    if part.attributes.get("kind") != "video":
        return [part]
    from evdata.store.remux import has_extras, remuxed

    if not has_extras(reader := PartReader(storage, part)):
        return [part]
    folder, sent = part.path.rpartition("/")[0], []
    with tempfile.TemporaryDirectory() as temporary:
        scratch = LocalStorage(temporary)
        for bare in remuxed(reader, 0, part.count, partial(PartWriter, scratch, "video")):
            # Named by content, so that the next release finds it there.
            sent.append(bare.model_copy(update={"path": f"{folder}/{digest(bare.files)[:16]}"}))
            dest.send(bare, scratch, sent[-1].path)
    return sent
