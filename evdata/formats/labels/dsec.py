"""DSEC-Detection's `tracks.npy`: Prophesee's fields, in any order and width, with fixed classes.

Boxes are in the left event camera's raw pixels. Times are the images', which is the events' once
`t_offset` is added.
"""

from pathlib import Path

from evdata.formats.labels.label_file import LabelFile, Target
from evdata.formats.labels.prophesee import read_box_array

CLASSES = ("pedestrian", "rider", "car", "bus", "truck", "bicycle", "motorcycle", "train")


def read_dsec(path: Path, target: Target | None = None) -> LabelFile:
    boxes, counts = read_box_array(path)
    return LabelFile(boxes, CLASSES, counts=counts)


def is_dsec(path: Path) -> bool:
    """Prophesee's files can have the very same fields, so only the name tells the classes."""
    return path.name.lower().endswith("tracks.npy")
