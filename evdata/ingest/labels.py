"""Imports boxes that were made elsewhere."""

from evdata.core.boxes import area, clip, corners
from evdata.core.errors import FormatError
from evdata.core.labels import Labels
from evdata.formats.labels.mot import read_mot
from evdata.ingest.label_stages import LabelImport
from evdata.store.change import Outcome
from evdata.store.label_sets import class_names
from evdata.store.labelled import labelled
from evdata.store.recording import Recording

_MAX_OUTSIDE_SHARE = 0.2


def import_labels(recording: Recording, options: LabelImport) -> Outcome:
    stream = recording[options.on]
    # Boxes on events are numbered by the frames of the recording's camera.
    frames = recording.frames(None if options.on in recording.names("events") else options.on)
    inputs = [f"streams/{options.on}", *recording.clocks_between(options.on, frames.name)]
    boxes, ignored = read_mot(options.file, frames.times, options.allow_empty)
    needed = int(boxes["class_id"].max(initial=0)) + 1
    if options.names and needed > len(options.names):
        raise FormatError(
            f"{options.file} has class {needed}, but --names lists {len(options.names)}; "
            "name them all"
        )
    outside = int((area(clip(corners(boxes), stream.size)) == 0).sum())
    if outside > _MAX_OUTSIDE_SHARE * len(boxes):
        raise FormatError(
            f"{outside} of the {len(boxes)} boxes in {options.file} lie outside the "
            f"{stream.size[0]}x{stream.size[1]} pixels of {options.on}; check --on"
        )
    labels = Labels.of(options.on, options.names or class_names(boxes), boxes, frames.times)
    return labelled(recording, options.name, labels, inputs, rows_marked_ignore=ignored)
