"""Errors that a user can act on. Each message is one line with the cause and the fix."""

import difflib
from collections.abc import Iterable

_NAMES_LISTED = 12


class EvdataError(Exception):
    """Something is wrong with the input or the request, not with evdata."""


class NotFoundError(EvdataError, KeyError):
    """A file, dataset, recording, stream or other name does not exist."""

    __str__ = Exception.__str__  # KeyError would quote the message


class FormatError(EvdataError, ValueError):
    """A file or value is not what it should be."""


class CorruptError(EvdataError):
    """Stored data is missing or fails its checksum."""


class ConflictError(EvdataError):
    """A change would overwrite something that must stay."""


class NotReadyError(EvdataError):
    """An earlier stage has to run first."""


class RefusedError(EvdataError):
    """The data does not support a trustworthy estimate."""


def not_found(kind: str, name: str, known: Iterable[str], where: str = "") -> NotFoundError:
    """The error for a wrong name, with the closest right one or a list of them."""
    place = f" in {where}" if where else ""
    return NotFoundError(f"no {kind} {name!r}{place}; {suggest(name, known)}")


def suggest(name: str, known: Iterable[str]) -> str:
    names = list(known)
    if close := difflib.get_close_matches(name, names, n=1):
        return f"did you mean {close[0]!r}?"
    if not names:
        return "there are none"
    more = ", ..." if len(names) > _NAMES_LISTED else ""
    return f"choose from {', '.join(names[:_NAMES_LISTED])}{more}"


def one_line(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return " ".join(str(error).split())
