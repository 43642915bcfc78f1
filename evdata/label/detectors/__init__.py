"""Detectors for frames. A back end is one module and one entry in `BACKENDS`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from evdata.core.errors import suggest
from evdata.core.model import Model
from evdata.core.samples import Image, Rows


class Detector(NamedTuple):
    classes: Sequence[str]
    find: Callable[[int, Image], Rows | None]
    """From a frame's number and pixels to its boxes, or `None` if it cannot judge the frame."""


class Backend(NamedTuple):
    function: str
    """`"module:function"`, from a frame stream and `LabelDetect` options to a `Detector`."""
    argument: str | None = None
    """What follows the colon, if anything does."""
    extras: tuple[str, ...] = ()
    key_frame_step: int = 1


BACKENDS = {
    "motion": Backend("evdata.label.detectors.motion:open_motion"),
    "yolo": Backend("evdata.label.detectors.yolo:open_yolo", "WEIGHTS", ("train",)),
    "hf": Backend("evdata.label.detectors.huggingface:open_hf", "MODEL", ("train",), 8),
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
