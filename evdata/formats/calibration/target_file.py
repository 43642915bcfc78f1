"""Kalibr's target YAML, with ChArUco boards and wands as two more types."""

import difflib
from pathlib import Path

import yaml
from pydantic import ValidationError

from evdata.core.errors import FormatError, suggest
from evdata.core.stage import explain
from evdata.formats.calibration.boards import Checkerboard, CircleGrid, Target, Wand
from evdata.formats.calibration.tag_boards import AprilGrid, Charuco
from evdata.formats.yaml_file import read_yaml

MAX_SPAN_M = 5.0
TARGETS: dict[str, type[Target]] = {
    kind.__name__.lower(): kind for kind in (AprilGrid, Checkerboard, CircleGrid, Charuco, Wand)
}


def read_target(path: Path) -> Target:
    """Keys that the type does not use are ignored, as Kalibr ignores them."""
    entries = {_plain(key): value for key, value in read_yaml(path).items()}
    if (word := _plain(entries.get("targettype", ""))) not in TARGETS:
        found = f"has the target_type {word!r}" if word else "has no target_type"
        raise FormatError(f"{path} {found}; {suggest(word, TARGETS)}")
    kind = TARGETS[word]
    keys = [str(field.alias) for field in kind.model_fields.values()]
    if stray := [key for key in entries if _is_misspelt(key, keys, entries)]:
        raise FormatError(f"{path} has the unknown key {stray[0]!r}; {suggest(stray[0], keys)}")
    try:
        target = kind.model_validate({k: entries[_plain(k)] for k in keys if _plain(k) in entries})
    except ValidationError as error:
        raise FormatError(f"{path}: {explain(error, kind)}") from None
    if target.span > MAX_SPAN_M:
        raise FormatError(
            f"{path} describes a target {target.span:.0f} m across; lengths must be metres, not "
            "millimetres or centimetres"
        )
    return target


def write_target(path: Path, target: Target) -> None:
    entries = target.model_dump(mode="json", by_alias=True)
    document = {"target_type": type(target).__name__.lower()} | entries
    path.write_text(yaml.safe_dump(document, sort_keys=False))


def _plain(key: object) -> str:
    return str(key).lower().replace("_", "")


def _is_misspelt(key: str, keys: list[str], entries: dict[str, object]) -> bool:
    """Whether it resembles a key that is absent, whose default would then apply unnoticed."""
    absent = [_plain(each) for each in keys if _plain(each) not in entries]
    known = key == "targettype" or key in map(_plain, keys)
    return not known and bool(difflib.get_close_matches(key, absent, cutoff=0.7))
