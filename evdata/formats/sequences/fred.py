"""A FRED sequence's folder: events, RGB frames that are aligned to them, and drone boxes.

Frames and boxes are on a 30 Hz grid that starts where Metavision starts the events, which is not
the sensor's zero. They are moved onto the sensor's clock.
"""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from evdata.core.lazy import load
from evdata.formats.hints import Hints
from evdata.formats.labels.fred import read_fred
from evdata.formats.prophesee.header import read_header, time_offset
from evdata.formats.registry import recognise
from evdata.formats.sequences.folders import FRED_EVENTS, find, list_images
from evdata.formats.sequences.images import add_images
from evdata.formats.sequences.streams import add_labels
from evdata.formats.source import Source, StreamInfo

_FRAME_US = 33_333
_TIME_HIGH, _TIME_LOW_BITS = 8, 12
_SEARCHED_WORDS = 1 << 16


def open_fred(path: Path, hints: Hints) -> Source:
    events = find(path, *FRED_EVENTS) or path
    source: Source = load(recognise(events).reader)(events, hints)
    start = _metavision_start(events) if source.format == "RAW EVT3" else 0
    source.format = "FRED"
    source.notes.append(f"time 0 of the frames and boxes is {start:,} us on the events' clock")
    labelled = ["events"]
    if (folder := find(path, "padded_rgb", "rgb")) and (images := list_images(folder)):
        timed = [(start + _FRAME_US * number, image) for number, image in enumerate(images, 1)]
        rendered = find(path, "event/frames")
        # The grid holds only if no frame was taken out, which the rendered event frames show.
        if rendered and len(list_images(rendered)) not in (0, len(images)):
            source.notes.append(
                f"{folder.name} and Event/Frames differ in count, so rgb is unsynced"
            )
            add_images(source, "rgb", StreamInfo("frames", clock="rgb"), timed)
        else:
            add_images(source, "rgb", StreamInfo("frames"), timed)
            if source.streams["rgb"].size == source.streams["events"].size:
                labelled.append("rgb")
    if listing := find(path, "coordinates.txt", "interpolated_coordinates.txt"):
        file = read_fred(listing)
        boxes = file.boxes.copy()
        boxes["t"] += start
        for stream in labelled:
            add_labels(source, stream, replace(file, boxes=boxes))
    return source


def _metavision_start(raw: Path) -> int:
    """As its index file states, or as it works that out: one step before the first TIME_HIGH."""
    header, payload_start = read_header(raw)
    index = raw.with_name(f"{raw.name}.tmp_index")
    stated = read_header(index)[0].get("ts_shift_us", "") if index.is_file() else ""
    if re.fullmatch("[0-9]{1,15}", stated):
        return time_offset(header) + int(stated)
    words = np.fromfile(raw, "<u2", _SEARCHED_WORDS, offset=payload_start)
    highs = words[words >> _TIME_LOW_BITS == _TIME_HIGH] % (1 << _TIME_LOW_BITS)
    return time_offset(header) + (max(int(highs[0]) - 1, 0) << _TIME_LOW_BITS if len(highs) else 0)
