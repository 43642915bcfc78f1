"""Prophesee's Gen1 and 1Mpx detection datasets: a `_td.dat` with its `_bbox.npy` beside it."""

from pathlib import Path

from evdata.core.lazy import load
from evdata.core.model import Size
from evdata.formats.hints import Hints
from evdata.formats.labels.prophesee import label_map_beside, read_prophesee
from evdata.formats.sequences.folders import boxes_beside
from evdata.formats.sequences.streams import add_labels
from evdata.formats.source import Source

# The files only number their classes, and the two datasets number them differently.
_DATASETS: dict[Size | None, tuple[str, tuple[str, ...]]] = {
    (304, 240): ("Gen1", ("car", "pedestrian")),
    (1280, 720): (
        "1Mpx",
        ("pedestrian", "two wheeler", "car", "truck", "bus", "traffic sign", "traffic light"),
    ),
}
_DAT = "evdata.formats.prophesee.dat:open_dat"
_HDF5 = "evdata.formats.sequences.hdf5_events:open_hdf5"


def open_automotive(path: Path, hints: Hints) -> Source:
    source: Source = load(_DAT if path.suffix.lower() == ".dat" else _HDF5)(path, hints)
    if not (stream := source.first("events")):
        return source
    boxes = read_prophesee(companions(path)[0])
    count = int(boxes.boxes["class_id"].max(initial=0)) + 1
    dataset, classes = _DATASETS.get(source.streams[stream].size, ("", ()))
    if boxes.classes:
        classes = boxes.classes
    elif count <= len(classes):
        source.notes.append(f"class names are {dataset}'s, by the sensor's size")
    else:
        classes = tuple(map(str, range(count)))
        source.notes.append("classes are only numbered; name them with `evdata label rename`")
    add_labels(source, stream, boxes, classes)
    return source


def companions(path: Path) -> list[Path]:
    boxes = boxes_beside(path)
    return [boxes, *label_map_beside(boxes)] if boxes else []
