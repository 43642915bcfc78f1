"""Takes out of a record what its owner left out, and what is nobody else's business."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any

from evdata.core.errors import RefusedError, not_found
from evdata.store.record_edits import entries_of
from evdata.store.recording import Recording
from evdata.store.records import RecordingRecord

_PRIVATE_KEY = re.compile(
    r"([^/]*[_. -])?(api_?key|credentials?|e-?mail|host(name)?|passw(or)?d|reviewers?|secret"
    r"|serial([_ -]?(number|no))?|token|url|user(name)?)",
    re.IGNORECASE,
)
_URL = re.compile(r"\b[a-z][a-z0-9+.-]*://\S+")
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(\.[\w-]+)+")
# Up to the last slash, because folders may have spaces in their names.
_FOLDERS = re.compile(r"(?<![\w.])(~|\.\.?|[A-Za-z]:)?[/\\](?=\S)(.*[/\\])?")
_RELATIVE_FOLDERS = re.compile(r"[^:=]*[/\\](?=[^/\\]+\.[A-Za-z]\w{1,10}$)")
_SHORTEST_SECRET = 4
_REPEATED = {"files", "meta"}
"""Options that would repeat source files' names, and metadata that was left out."""
_PLAIN_SECTIONS = {
    "alignments",
    "clocks",
    "edits",
    "labels",
    "rig",
    "split",
    "streams",
    "tracks",
    "true_clocks",
}
"""These hold only numbers, fixed words, and the names that things are found by."""


def is_left_out(name: str, kind: str, without: Iterable[str]) -> bool:
    """`rgb` also stands for `d435.rgb`."""
    words = {name.casefold(), kind, *name.casefold().split(".")}
    return any(fnmatchcase(word, pattern.casefold()) for word in words for pattern in without)


def check_known(without: Iterable[str], recordings: list[Recording]) -> None:
    """A misspelt name must not publish what it was meant to leave out."""
    known = {(n, s.kind) for r in recordings for n, s in r.record.streams.items()}
    keys = {f"meta/{key}" for recording in recordings for key in recording.meta}
    for word in without:
        if word not in keys and not any(is_left_out(*stream, [word]) for stream in known):
            raise not_found("stream", word, sorted({name for name, _ in known} | keys))


def reduced(recording: Recording, without: list[str]) -> RecordingRecord:
    """Without some streams and all that lies on them."""
    record = recording.record
    gone = {name for name, s in record.streams.items() if is_left_out(name, s.kind, without)}
    kept = {name: stream for name, stream in record.streams.items() if name not in gone}
    reference = next((n for n, s in kept.items() if s.kind == "events"), next(iter(kept), None))
    if reference and recording.clock(reference).method != "reference":
        clock = recording.reference
        raise RefusedError(f"{clock} sets the clock of {recording.name}, so it cannot be left out")
    layers = record.labels | record.edits
    sets = {name for name, layer in layers.items() if layer.stream in gone}
    keys = {f"{section}/{name}" for section in ("labels", "edits", "reviews") for name in sets}
    keys |= {f"{section}/{name}" for section in ("streams", "alignments") for name in gone}
    keys |= {f"alignments/{name}" for name, each in record.alignments.items() if each.onto in gone}
    keys |= {f"tracks/{name}" for name, layer in record.tracks.items() if layer.stream in gone}
    keys |= {word for word in without if word.startswith("meta/")}
    for key in entries_of(record):
        if key.removeprefix("provenance/") in keys:
            record = record.with_entry(key, None)
    return record


class Scrubber:
    """Reviewers become numbers. Folders, addresses, secrets and serial numbers go."""

    def __init__(self, records: Iterable[RecordingRecord]) -> None:
        reviews, secrets = [], set[str]()
        for record in records:
            reviews += [each for log in record.reviews.values() for each in log.reviews]
            secrets.update(_private_values(record.model_dump(mode="json")))
        authors = dict.fromkeys(each.author for each in sorted(reviews, key=lambda r: r.time))
        self._aliases = {author: f"reviewer-{number}" for number, author in enumerate(authors, 1)}
        words = [word for word in {*secrets, *authors} if len(word) >= _SHORTEST_SECRET]
        longest_first = map(re.escape, sorted(words, key=len, reverse=True))
        self._secrets = re.compile(rf"(?<![^\W_])({'|'.join(longest_first) or '(?!)'})(?![^\W_])")

    def __call__(self, record: RecordingRecord) -> RecordingRecord:
        document = record.model_dump(mode="json")
        # A lens goes by its camera's own name, which often ends in a serial number.
        lenses = [*dict.fromkeys(stream.lens for stream in record.streams.values())]
        for made in document["provenance"].values():
            made["options"] = {k: v for k, v in made["options"].items() if k not in _REPEATED}
        for name, stream in document["streams"].items():
            stream["lens"] = stream["lens"] and f"lens-{lenses.index(stream['lens']) + 1}"
            if source := stream["source"]:
                source["file"] = name + PurePosixPath(source["file"]).suffix
                stream["source"] = self._scrubbed(source)
        for section in document.keys() - _PLAIN_SECTIONS:
            document[section] = self._scrubbed(document[section], section)
        document["meta"] = {key: value for key, value in document["meta"].items() if value}
        return RecordingRecord.model_validate(document)

    def _scrubbed(self, value: Any, key: str = "", is_option: bool = False) -> Any:
        if isinstance(value, dict):
            is_part = "digest" in value and "files" in value
            is_option = is_option or key == "options"
            if is_part or key == "inputs":
                return value
            return {k: self._scrubbed(item, k, is_option) for k, item in value.items()}
        if isinstance(value, list):
            return value if key == "outputs" else [self._scrubbed(v, key, is_option) for v in value]
        if not isinstance(value, str):
            return value
        if key == "author" and value in self._aliases:
            return self._aliases[value]
        if _PRIVATE_KEY.fullmatch(key):
            return ""
        text = self._secrets.sub(lambda found: self._aliases.get(found[1], "*"), value)
        text = _FOLDERS.sub("", _EMAIL.sub("*", _URL.sub("*", text)))
        return _RELATIVE_FOLDERS.sub("", text) if is_option else text


def _private_values(value: Any, key: str = "") -> Iterator[str]:
    if isinstance(value, dict | list):
        for k, item in value.items() if isinstance(value, dict) else ((key, v) for v in value):
            yield from _private_values(item, k)
    elif isinstance(value, str) and _PRIVATE_KEY.fullmatch(key):
        yield value
