"""Name patterns such as `{day}/{n}.raw`, which turn folders of files into recordings."""

import fnmatch
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

from evdata.core.errors import FormatError, NotFoundError, not_found
from evdata.core.stage import DatasetOptions, Pairs, Plan, RigName

_FIELD = re.compile(r"\{(\w+)\}")
_WILDCARD = re.compile(r"\*|\?|\[\w[\w-]*\]")
_TOKEN = re.compile(rf"(\{{\w+\}}|{_WILDCARD.pattern})")
_NAME = "name"

Fields = dict[str, str]


class PatternOptions(DatasetOptions):
    recording: str
    """The recording's name. It may use the paths' {fields}; {name} is a file's own name."""
    dry_run: bool = False
    """List what would be read, and change nothing."""

    @property
    def paths(self) -> list[Path]:
        raise NotImplementedError

    def for_files(self, paths: Sequence[Path], fields: Fields) -> Self:
        """These options, for one recording's files."""
        raise NotImplementedError


class NewRecordingOptions(PatternOptions):
    meta: Pairs = {}
    """Metadata, as KEY=VALUE. The paths' {fields} are added to it."""
    rig: RigName | None = None
    """The rig that made the recording, if not `default`."""

    def entries(self) -> dict[str, str]:
        rig = {"rig": self.rig} if self.rig else {}
        return {f"meta/{key}": value for key, value in self.meta.items() if key} | rig

    def meta_with(self, fields: Fields) -> Fields:
        return {key: value for key, value in fields.items() if key != _NAME} | self.meta


def plan(options: PatternOptions) -> Plan:
    """Pair up the files whose fields agree."""
    found = [_find(pattern) for pattern in options.paths]
    if len({frozenset(dict(next(iter(files)))) for files in found}) > 1:
        raise FormatError("every path needs the same {fields}, so that its files can be paired")
    jobs: dict[str, PatternOptions] = {}
    for key in found[0]:
        if all(key in files for files in found):
            paths = [files[key] for files in found]
            name = _name(options.recording, dict(key), paths[0])
            if name in jobs:
                raise FormatError(
                    f"{jobs[name].paths[0]} and {paths[0]} would both be named {name!r}; "
                    "use every {field} of the paths in the recording's name"
                )
            jobs[name] = options.for_files(paths, dict(key))
    orphans = [
        str(path)
        for files in found
        for key, path in files.items()
        if any(key not in f for f in found)
    ]
    if not jobs:
        raise NotFoundError(
            f"no file has a partner with the same fields; the first is {orphans[0]}"
        )
    previews = {name: ", ".join(map(str, job.paths)) for name, job in jobs.items()}
    return Plan(jobs, orphans, previews if options.dry_run else None)


def _find(pattern: Path) -> dict[tuple[tuple[str, str], ...], Path]:
    if pattern.exists() or not _TOKEN.search(str(pattern)):
        return {(): pattern}
    files: dict[tuple[tuple[str, str], ...], Path] = {}
    for path, fields in _walk(Path(), pattern.parts, {}):
        key = tuple(sorted((fields or {_NAME: path.stem}).items()))
        if key in files:
            raise FormatError(f"{files[key]} and {path} both match {pattern}; add a {{field}}")
        files[key] = path
    if not files:
        raise NotFoundError(f"no file matches {pattern}; check the folder and the extension")
    return files


def _walk(folder: Path, parts: Sequence[str], fields: Fields) -> Iterator[tuple[Path, Fields]]:
    if not parts:
        if folder.exists():
            yield folder, fields
    elif not _TOKEN.search(parts[0]):
        yield from _walk(folder / parts[0], parts[1:], fields)
    elif folder.is_dir():
        expression = _compile(parts[0], fields)
        for entry in sorted(folder.iterdir()):
            if not entry.name.startswith(".") and (match := expression.fullmatch(entry.name)):
                yield from _walk(entry, parts[1:], fields | match.groupdict())


def _compile(part: str, known: Fields) -> re.Pattern[str]:
    pieces, seen = [], set()
    for piece in _TOKEN.split(part):
        field = piece[1:-1] if _FIELD.fullmatch(piece) else None
        if _WILDCARD.fullmatch(piece):
            unanchored = fnmatch.translate(piece)[:-2]
            pieces.append(".*" if piece == "*" else unanchored)
        elif field is None:
            pieces.append(f"(?i:{re.escape(piece)})")  # cameras write .MP4 as readily as .mp4
        elif not field.isidentifier():
            raise FormatError(f"{piece} is no field name; start it with a letter")
        elif field in known:
            pieces.append(re.escape(known[field]))
        else:
            pieces.append(f"(?P={field})" if field in seen else f"(?P<{field}>.+?)")
            seen.add(field)
    return re.compile("".join(pieces))


def _name(template: str, fields: Fields, first: Path) -> str:
    in_path_order = sorted(fields.values(), key=str(first).rfind)
    values = {_NAME: "-".join(in_path_order) or first.absolute().stem} | fields
    if unknown := [field for field in _FIELD.findall(template) if field not in values]:
        raise not_found("field", unknown[0], values, "the paths")
    return _FIELD.sub(lambda field: values[field[1]], template)
