"""What the streams of several files or devices are called in one recording."""

from collections import Counter
from collections.abc import Sequence

from evdata.core.errors import ConflictError
from evdata.core.samples import CAMERA_KINDS
from evdata.formats.source import Source


def stream_names(given: Sequence[str | None], sources: Sequence[Source]) -> list[dict[str, str]]:
    """For each source and the name that a user gave it, the stored name of each of its streams."""
    wanted = [_wanted_names(name, source) for name, source in zip(given, sources, strict=True)]
    uses = Counter(name for names in wanted for name in names.values())
    for asked, source, names in zip(given, sources, wanted, strict=True):
        for own, name in names.items():
            if uses[name] > 1 and name != asked:
                names[own] = f"{source.device}.{name}"
    uses = Counter(name for names in wanted for name in names.values())
    if clashes := [name for name, count in uses.items() if count > 1]:
        raise ConflictError(
            f"two files both give the stream {clashes[0].rpartition('.')[2]!r}; name them, as in "
            "left=PATH right=PATH"
        )
    return wanted


def _wanted_names(given: str | None, source: Source) -> dict[str, str]:
    """A given name goes to a file's only camera. Everything else takes it as a prefix."""
    if given is None or given in source.streams:
        return {name: name for name in source.streams}
    cameras = [name for name, info in source.streams.items() if info.kind in CAMERA_KINDS]
    return {name: given if [name] == cameras else f"{given}.{name}" for name in source.streams}
