"""Detectors. A back end is one module and one entry in `BACKENDS`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from evdata.core.errors import suggest
from evdata.core.model import Model

if TYPE_CHECKING:
    from evdata.core.samples import Image, Rows, Times

GPU_BATCH = 8
VOTING_SHARE = 1 / 3
"""Networks report boxes down to this share of --min-score, since duplicates add up."""


class View(NamedTuple):
    number: int
    pixels: "Image"
    """That frame, or for a network any part of it."""


class Detector(NamedTuple):
    classes: Sequence[str]
    find: Callable[[Sequence[View]], Sequence["Rows | None"]]
    """From views of one size to the boxes in each, or `None` for one that it cannot judge."""
    batch: int = 1
    """How many views it takes at once."""


class EventDetector(NamedTuple):
    classes: Sequence[str]
    times: "Times"
    """The instants to look at."""
    inputs: list[str]
    """The keys of the recording's entries that it reads."""
    find: Callable[[int], "Rows"]


class Backend(NamedTuple):
    function: str
    """`"module:function"`, from a `Background` and `LabelDetect` options to a `Detector`."""
    argument: str | None = None
    """What follows the colon, if anything does."""
    extras: tuple[str, ...] = ()
    key_frame_step: int = 1
    is_network: bool = True
    """Whether it judges by looks alone, so that it can be shown tiles and close-ups."""
    reads_events: bool = False
    """If so, `function` is from a recording, a stream's name and options to an `EventDetector`."""


_HUGGING_FACE = "evdata.label.detectors.huggingface:open_hf"
BACKENDS = {
    "motion": Backend("evdata.label.detectors.motion:open_motion", is_network=False),
    "yolo": Backend("evdata.label.detectors.yolo:open_yolo", "WEIGHTS", ("train",)),
    "hf": Backend(_HUGGING_FACE, "MODEL", ("train",), 15),
    "text": Backend(_HUGGING_FACE, None, ("train",), 15),
    "events": Backend(
        "evdata.tasks.drone.watch:open_for_labelling", "WEIGHTS", ("predict",), reads_events=True
    ),
}


class Choice(Model):
    backend: str
    name: str = ""
    file: Path | None = None
    """Set where the name is a local file or folder."""


def parse_choice(value: Any) -> Choice:
    if isinstance(value, Choice):
        return value
    backend, _, name = str(value).partition(":")
    if backend not in BACKENDS:
        spellings = [
            f"{key}:{each.argument}" if each.argument else key for key, each in BACKENDS.items()
        ]
        raise ValueError(f"no such detector; {suggest(backend, spellings)}")
    if bool(name) != bool(argument := BACKENDS[backend].argument):
        raise ValueError(f"write {backend}:{argument}" if argument else f"write just {backend}")
    if name and (path := Path(name).expanduser()).exists():
        return Choice(backend=backend, file=path)
    return Choice(backend=backend, name=name)
