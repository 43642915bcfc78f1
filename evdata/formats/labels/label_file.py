"""What every label file reader is given and returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from evdata.core.boxes import NO_TRACK, Origin, make_boxes
from evdata.core.errors import FormatError
from evdata.core.labels import Labels
from evdata.core.model import Size
from evdata.core.samples import Rows, Times

MAX_BOXES = 20_000_000
MAX_CLASSES = 10_000
_MAX_PIXELS = 1e6
_MAX_TIME_US = 2**62


class Target(NamedTuple):
    """The stream that a file's boxes are meant for."""

    recording: str
    size: Size
    frame_times: Times
    """Of the frames that a file may count, in the stream's own time."""
    first_frame: int | None = None
    """The number in the first frame's file name, if the user gave it."""

    def frame_count(self, path: Path) -> int:
        """For a file that counts frames, and so is no use without them."""
        if not len(self.frame_times):
            raise FormatError(
                f"{path} counts frames, and {self.recording} has none; ingest its video first"
            )
        return len(self.frame_times)


@dataclass(frozen=True)
class LabelFile:
    """Boxes in their stream's own time."""

    boxes: Rows
    classes: tuple[str, ...] = ()
    """Empty where the file only numbers them."""
    times: Times = field(default_factory=lambda: np.empty(0, np.int64))
    """The instants that were looked at, besides those with a box."""
    counts_frames: bool = False
    """Whether the times are the target's frames', the file having none of its own."""
    counts: dict[str, int] = field(default_factory=dict)
    """What a user should know was left out or changed, such as `flat_boxes_left_out`."""

    def labels(self, stream: str, classes: Sequence[str] = (), times: ArrayLike = ()) -> Labels:
        """As a label set, in which `times` were looked at too."""
        looked_at = np.union1d(self.times, np.asarray(times, np.int64))
        return Labels.of(stream, classes or self.classes, self.boxes, looked_at)


def checked_boxes(path: Path | str, **fields: ArrayLike) -> tuple[Rows, dict[str, int]]:
    """Boxes from a file's columns, without those of no area, and the count of those.

    Values are checked before they are narrowed, since a cast would wrap them without a word.
    """
    columns = {name: np.asarray(values) for name, values in fields.items()}
    limits = dict.fromkeys("xy", (-_MAX_PIXELS, _MAX_PIXELS)) | {
        "t": (-_MAX_TIME_US, _MAX_TIME_US),
        "w": (0, _MAX_PIXELS),
        "h": (0, _MAX_PIXELS),
        "class_id": (0, MAX_CLASSES - 1),
        "track_id": (-(2**64), 2**64),
        "score": (-1e30, 1e30),
    }
    for name, (low, high) in limits.items():
        with np.errstate(invalid="ignore"):
            values = np.atleast_1d(columns.get(name, 0)).astype(float)
        wrong = ~((values >= low) & (values <= high))
        if name in ("t", "class_id", "track_id"):
            wrong[~wrong] = values[~wrong] % 1 != 0
        if wrong.any():
            raise FormatError(
                f"{path}: box {wrong.argmax() + 1} has {name} = {values[wrong][0]:g}, "
                "which no box can; correct or remove it"
            )
    if "track_id" in columns:
        columns["track_id"] = _small_ids(columns["track_id"])
    boxes = make_boxes(**{"origin": np.asarray(Origin.IMPORTED)} | columns)
    flat = np.minimum(boxes["w"], boxes["h"]) == 0
    return boxes[~flat], {"flat_boxes_left_out": int(flat.sum())}


def _small_ids(ids: Rows) -> Rows:
    """Ids are kept where they fit in 32 bits, and renumbered in order where they do not."""
    small = np.unique(ids, return_inverse=True)[1] if (ids >= 2**31).any() else ids
    return np.where(ids < 0, NO_TRACK, np.maximum(small, 0).astype(np.int64))
