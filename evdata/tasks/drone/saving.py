"""Keeps what `predict` found: in a label file, or as a label set."""

from pathlib import Path

import numpy as np

from evdata.core.errors import ConflictError
from evdata.core.labels import Labels
from evdata.core.model import check_name
from evdata.core.samples import Times
from evdata.formats.labels.coco import CocoImage, write_coco
from evdata.formats.labels.image_names import stamped
from evdata.formats.labels.mot import write_mot
from evdata.formats.labels.prophesee import write_prophesee
from evdata.store import provenance
from evdata.store.labelled import labelled
from evdata.store.recording import Recording
from evdata.tasks.drone.live_stages import PredictDrone
from evdata.tasks.feed import Feed

_STAGE = "predict drone"


def write_boxes(path: Path, labels: Labels, feed: Feed, source: str, window_us: int) -> None:
    """In the format of the path's suffix."""
    if path.suffix == ".npy":
        write_prophesee(path, labels.boxes)
    elif path.suffix == ".txt":
        write_mot(path, labels.boxes, _numbered_frames(labels.times, feed, window_us))
    else:
        # The images get the names that `export` would give them.
        size, times = feed.cameras[labels.stream], labels.times.tolist()
        images = [CocoImage(f"{stamped(source, t)}.png", size, labels.at(t), {}) for t in times]
        write_coco(path, images, labels.classes)


def _numbered_frames(times: Times, feed: Feed, window_us: int) -> Times:
    """A video's own frames, or else all windows, with those that were dropped."""
    if feed.recording and feed.recording.names("frames"):
        return np.union1d(feed.recording.frames().times, times)
    return np.arange(times[0], times[-1] + 1, window_us) if len(times) else times


def require_free(recording: Recording, name: str) -> None:
    """Only an earlier prediction may be replaced."""
    recording.dataset.check_writable()
    made = recording.record.provenance.get(f"labels/{check_name('label set', name)}")
    if name in recording.labels and not (made and made.stage == _STAGE):
        raise ConflictError(
            f"{recording.name} has other labels named {name!r}; give --label-set another name"
        )


def store(recording: Recording, labels: Labels, inputs: list[str], options: PredictDrone) -> None:
    with recording.dataset.drafting():
        outcome = labelled(recording, options.label_set, labels, inputs)
        settings = provenance.identity(options, exclude=("source", "boxes", "video"))
        change = provenance.stamped(recording, _STAGE, settings, outcome)
        recording.dataset.commit(change, f"{_STAGE}: {recording.name}")
