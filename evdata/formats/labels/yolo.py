"""YOLO: a text file for each image, with rows of `class cx cy w h[ score][ track]`.

Classes count from 0, and positions are shares of the image. An empty file is an empty frame, and
a frame with no file is unlabelled.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import yaml

from evdata.core.boxes import BOX, NO_TRACK, centres, corners, sides
from evdata.core.camera import Floats
from evdata.core.errors import FormatError
from evdata.core.model import Size
from evdata.core.samples import Rows
from evdata.formats.labels.documents import Foreign, numbered_classes, parse, read_class_list
from evdata.formats.labels.image_names import place_images
from evdata.formats.labels.label_file import LabelFile, Target, checked_boxes
from evdata.formats.number_table import NumberTable
from evdata.formats.yaml_file import read_yaml

_CLASS_FILES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names")
_NOT_LABELS = re.compile(r"(?i)\..*|(classes|labels|train|val|valid|test|readme.*)\.txt")
_LARGEST_SHARE = 2
"""Boxes may overhang the image, but a value past this is in pixels."""


class _Settings(Foreign):
    names: dict[int, str]


def read_yolo(path: Path, target: Target) -> LabelFile:
    files = sorted(
        file
        for file in path.rglob("*.[tT][xX][tT]")
        if not _NOT_LABELS.fullmatch(file.name) and file.is_file()
    )
    if not files:
        raise FormatError(f"{path} has no YOLO .txt files; give their folder, or one label file")
    placed = place_images(path, [file.relative_to(path).as_posix() for file in files], target)
    pieces, flat = [np.empty(0, BOX)], 0
    for place, t in placed.times.items():
        classes, cx, cy, w, h, score, track = _rows(files[place]).T
        width, height = target.size
        boxes, counts = checked_boxes(
            files[place],
            t=t,
            x=(cx - w / 2) * width,
            y=(cy - h / 2) * height,
            w=w * width,
            h=h * height,
            class_id=classes,
            track_id=track,
            score=score,
        )
        pieces.append(boxes)
        flat += counts["flat_boxes_left_out"]
    lists = class_file_near(path)
    return LabelFile(
        np.concatenate(pieces),
        _read_classes(lists[0]) if lists else (),
        np.array(sorted(placed.times.values()), np.int64),
        placed.counts_frames,
        {"flat_boxes_left_out": flat},
    )


def class_file_near(path: Path) -> list[Path]:
    """In the folder itself or, for one such as `labels/train` or `train/labels`, above it."""
    folder = path.absolute()
    is_part = "labels" in folder.parts[-2:] or folder.name.startswith("obj_")
    folders = [folder, *folder.parents[: 2 * is_part]]
    return [f / name for f in folders for name in _CLASS_FILES if (f / name).is_file()][:1]


def write_yolo(path: Path, boxes: Rows, size: Size) -> None:
    """One image's boxes, which must lie within it."""
    edges = corners(boxes) / (size * 2)
    rows = np.column_stack([boxes["class_id"], centres(edges), sides(edges)])
    np.savetxt(path, rows, "%d %.7f %.7f %.7f %.7f")


def write_settings(path: Path, classes: Sequence[str], images: Mapping[str, str]) -> None:
    """With no `path`, ultralytics looks beside the file, so the folder can be moved."""
    settings = {"train": None, "val": None, **images, "names": dict(enumerate(classes))}
    path.write_text(yaml.safe_dump(settings, sort_keys=False))


def _rows(file: Path) -> Floats:
    """Class, the four shares, score and track."""
    table = NumberTable(file, min_columns=5)
    if table.is_blank:
        return np.empty((0, 7))
    values = table.floats()
    if not 5 <= table.columns <= 7 or (values[:, 6:] % 1).any():
        raise FormatError(
            f"{file} does not hold rows of class, cx, cy, w, h; export boxes, "
            "not polygons or keypoints"
        )
    if (largest := np.abs(values[:, 1:5]).max()) > _LARGEST_SHARE:
        raise FormatError(f"{file} holds {largest:g}; YOLO's positions are shares, from 0 to 1")
    rows = np.column_stack([values[:, :5], np.tile([1, NO_TRACK], (len(values), 1))])
    # A sixth column alone is a score or a track, and only tracks are whole numbers.
    is_track = table.columns == 6 and not (values[:, 5] % 1).any()
    rows[:, 5 + is_track : table.columns + is_track] = values[:, 5:]
    return rows


def _read_classes(path: Path) -> tuple[str, ...]:
    if path.suffix not in (".yaml", ".yml"):
        return read_class_list(path)
    settings = read_yaml(path)
    if isinstance(settings.get("names"), list):
        settings["names"] = dict(enumerate(settings["names"]))
    return numbered_classes(path, parse(path, _Settings, settings).names)
