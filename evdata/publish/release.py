"""A release is a dataset that holds only tagged versions, with documents that describe it."""

from contextlib import closing
from datetime import UTC, datetime

from pydantic import ValidationError

from evdata.core import progress
from evdata.core.errors import ConflictError, CorruptError, NotReadyError
from evdata.core.model import digest
from evdata.core.words import counted, megabytes
from evdata.publish import privacy
from evdata.publish.about import About
from evdata.publish.destination import Destination, destination_at
from evdata.publish.documents import documents
from evdata.publish.stages import Publish
from evdata.publish.videos import pictures_only
from evdata.store.backends.web import RELEASE
from evdata.store.change import Change, Outcome
from evdata.store.dataset import Dataset
from evdata.store.history import History
from evdata.store.record_edits import Draft, check_closed, settled
from evdata.store.recording import Recording
from evdata.store.records import RecordingRecord, Root, parts_of


def publish(dataset: Dataset, options: Publish) -> Outcome:
    tag, recordings = _tag_of(dataset), list(dataset.values())
    for recording in recordings:
        check_closed(recording)
    privacy.check_known(options.without or (), recordings)
    with closing(destination_at(options.dest, options.public)) as dest:
        history = History(dest.storage)
        about = _about(dest, options)
        reduced = [(r, privacy.reduced(r, about.without)) for r in recordings]
        _check_not_there(dest, reduced, about.without)
        reduced = [(recording, record) for recording, record in reduced if record.streams]
        if not reduced:
            raise NotReadyError(f"no recording of {tag} is left to publish; leave out less")
        source, tags = digest([dataset.root.content, about.without]), history.tags()
        if tag in tags and about.tags.get(tag) != source:
            raise ConflictError(
                f"{options.dest} already has another {tag}, and a release never changes; use "
                "another tag or another place"
            )
        if tag in tags and tags[tag] != history.latest():
            return Outcome(f"{options.dest} already has {tag}", {"tag": tag}, unchanged=True)
        if tag not in tags:
            about = about.model_copy(update={"date": datetime.now(UTC).date().isoformat()})
        about = about.model_copy(update={"tags": about.tags | {tag: source}})
        # First, so that a resumed or later run leaves out the same.
        dest.write(RELEASE, about.model_dump_json(indent=2).encode())

        scrub, drafts = privacy.Scrubber(r.record for r in recordings), []
        for recording, record in progress.track(reduced, "publish"):
            record = settled(recording, _sent(recording, record, dest))
            drafts.append(Draft(recording, scrub(record)))
        root = _root(dataset, drafts, history)
        for name, text in documents(about, tag, drafts).items():
            dest.write(name, text.encode())
        if tag not in tags:
            _release(history, root, tag)
        dest.commit(f"Release {tag}")
    facts = {"tag": tag, "files": len(dest.sent), "bytes": sum(dest.sent)}
    summary = f"{options.dest}@{tag}: {counted(len(drafts), 'recording')}"
    summary += f", {megabytes(sum(dest.sent))} new"
    if about.without:
        summary += f", without {', '.join(about.without)}"
    return Outcome(summary, facts, unchanged=tag in tags and not dest.is_changed)


def _tag_of(dataset: Dataset) -> str:
    if dataset.pin and not dataset.pin.isdecimal():
        return dataset.pin
    if not (tags := dataset.tags):
        raise NotReadyError(
            f"version {dataset.version} has no tag; run `evdata tag`, or publish DATASET@TAG"
        )
    return tags[-1]


def _about(dest: Destination, options: Publish) -> About:
    """The options, with those of the last release for any that are not given."""
    title = options.dest.replace("\\", "/").rstrip("/.").rpartition("/")[2] or "dataset"
    earlier = About(title=title)
    if RELEASE in dest.keys:
        try:
            earlier = About.model_validate_json(dest.storage.read(RELEASE))
        except ValidationError:
            raise CorruptError(f"{options.dest}/{RELEASE} is damaged; use another place") from None
    elif any(not key.startswith(".") for key in dest.keys):
        raise ConflictError(f"{options.dest} is not a release, and not empty; give a new place")
    given = options.model_dump(include=set(About.model_fields), exclude_none=True)
    if "without" in given:
        given["without"] = sorted(set(given["without"]))
    return earlier.model_copy(update=given)


def _check_not_there(
    dest: Destination, reduced: list[tuple[Recording, RecordingRecord]], without: list[str]
) -> None:
    folders = {tuple(key.split("/")[1:3]) for key in dest.keys if key.startswith("recordings/")}
    for recording, record in reduced:
        for name in recording:
            if name not in record.streams and (recording.name, name) in folders:
                raise ConflictError(
                    f"{dest.storage.location} already holds {name} of {recording.name}, from an "
                    f"earlier run; to leave out {', '.join(without)}, publish to a new place"
                )


def _sent(recording: Recording, record: RecordingRecord, dest: Destination) -> RecordingRecord:
    """The record, once the destination has its parts."""
    storage = recording.dataset.history.storage
    record = pictures_only(record, storage, dest)
    for part in parts_of(record):
        dest.send(part, storage)
    return record


def _root(dataset: Dataset, drafts: list[Draft], history: History) -> Root:
    """Stores the records, and returns a root that points to them alone."""
    used = {draft.record.rig for draft in drafts}
    rigs = {name: rig for name in used if (rig := dataset.rig(name))}
    change = Change(rigs=rigs, records={draft.name: draft.record for draft in drafts})
    return Dataset(history, Root()).applied(change, Root())


def _release(history: History, root: Root, tag: str) -> None:
    """The version file makes all of it appear. A run that was killed may have written it."""
    head = history.root(history.latest())
    if head.content != root.content:
        added = history.advance(root.model_copy(update={"version": head.version}), f"release {tag}")
        if added is None:
            place = history.storage.location
            raise ConflictError(f"another release reached {place}; run this again")
        head = added
    history.tag(tag, head.version)
