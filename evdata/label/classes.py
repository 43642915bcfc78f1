"""Maps a detector's classes to the user's."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from evdata.core.errors import FormatError, not_found
from evdata.store.label_sets import UNNAMED_CLASS

_STAND_INS = {"drone": ("airplane", "kite", "bird")}
"""What detectors trained on COCO call the things that COCO lacks."""


def map_classes(wanted: Sequence[str], theirs: Sequence[str]) -> tuple[list[str], NDArray[np.int_]]:
    """The kept class names, and the new id of each of the detector's classes, or -1."""
    if not wanted:
        names = list(dict.fromkeys(theirs))
        return names, np.array([names.index(name) for name in theirs])
    known = np.array([name.casefold() for name in theirs])
    names, ids = [], np.full(len(theirs), -1)
    for name, listed in _rules(wanted):
        if name not in names:
            names.append(name)
        for source in listed or _sources(name, known.tolist()):
            if not (matches := known == source.casefold()).any():
                raise not_found("class", source, dict.fromkeys(theirs), "the detector")
            if (ids[matches] >= 0).any():
                raise FormatError(f"the detector's class {source!r} is used twice in --classes")
            ids[matches] = names.index(name)
    return names, ids


def is_guess(sources: Sequence[str]) -> bool:
    """Whether some of a detector's classes stand in together for one that it lacks."""
    names = {source.casefold() for source in sources}
    return len(names) > 1 and any(names <= set(group) for group in _STAND_INS.values())


def prompts(wanted: Sequence[str]) -> list[str]:
    """What to ask an open-vocabulary detector for."""
    return [text for name, listed in _rules(wanted) for text in listed or [name]]


def _rules(wanted: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    for item in wanted:
        for rule in [item] if "=" in item else item.split(","):
            name, _, listed = (part.strip() for part in rule.partition("="))
            yield name, [source.strip() for source in listed.split(",") if source.strip()]


def _sources(name: str, known: list[str]) -> Sequence[str]:
    if name.casefold() in known:
        return [name]
    if known == [UNNAMED_CLASS]:
        return known
    return [source for source in _STAND_INS.get(name.casefold(), ()) if source in known] or [name]
