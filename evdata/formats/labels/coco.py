"""COCO's JSON: images, categories, and boxes as `[x, y, w, h]` in pixels.

A listed image with no box is empty, and any other frame is unlabelled.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import AliasChoices, AliasPath, Field

from evdata.core.boxes import NO_TRACK
from evdata.core.errors import FormatError
from evdata.core.model import Size
from evdata.core.samples import Rows
from evdata.formats.labels.documents import Foreign, parse, read_json
from evdata.formats.labels.image_names import place_images
from evdata.formats.labels.label_file import LabelFile, Target, checked_boxes

_TRACK_KEYS = AliasChoices("track_id", "instance_id", AliasPath("attributes", "track_id"))


class _Image(Foreign):
    id: str
    file_name: str
    width: int | None = None
    height: int | None = None


class _Category(Foreign):
    id: int
    name: str = Field(min_length=1)


class _Annotation(Foreign):
    image_id: str
    category_id: int
    bbox: tuple[float, float, float, float]
    iscrowd: bool = False
    score: float | None = None
    track: int | None = Field(None, validation_alias=_TRACK_KEYS, gt=-(2**63), lt=2**63)


class _Document(Foreign):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


class CocoImage(NamedTuple):
    file_name: str
    size: Size
    boxes: Rows
    extras: dict[str, Any]


def read_coco(path: Path, target: Target) -> LabelFile:
    content = read_json(path)
    if isinstance(content, list):
        raise FormatError(f"{path} is a list of COCO results; give a file that names its images")
    document = parse(path, _Document, content)
    placed = place_images(path, [image.file_name for image in document.images], target)
    times = {_fitting(path, document.images[n], target).id: t for n, t in placed.times.items()}
    categories = sorted(document.categories, key=lambda category: category.id)
    class_ids = {category.id: number for number, category in enumerate(categories)}
    image_ids = {image.id for image in document.images}
    if len(image_ids) < len(document.images) or len(class_ids) < len(categories):
        raise FormatError(f"{path} gives one id to two images or categories; renumber them")
    for box in document.annotations:
        if box.image_id not in image_ids or box.category_id not in class_ids:
            raise FormatError(
                f"{path} has a box of image {box.image_id[:40]} and category {box.category_id}, "
                "and does not list both; correct it"
            )
    own = [box for box in document.annotations if box.image_id in times]
    kept = [box for box in own if not box.iscrowd]
    boxes, counts = checked_boxes(
        path,
        t=[times[box.image_id] for box in kept],
        **dict(zip("xywh", np.reshape([box.bbox for box in kept], (-1, 4)).T, strict=True)),
        class_id=[class_ids[box.category_id] for box in kept],
        track_id=[NO_TRACK if box.track is None else box.track for box in kept],
        score=[1 if box.score is None else box.score for box in kept],
    )
    return LabelFile(
        boxes,
        tuple(category.name for category in categories),
        np.array(sorted(times.values()), np.int64),
        placed.counts_frames,
        counts | {"crowd_regions_left_out": len(own) - len(kept)},
    )


def write_coco(path: Path, images: Sequence[CocoImage], classes: Sequence[str]) -> None:
    """Ids count from 1: pycocotools takes an annotation's id of 0 to mean no match."""
    sections: dict[str, Iterable[dict[str, Any]]] = {
        "categories": ({"id": n, "name": name} for n, name in enumerate(classes, 1)),
        "images": (
            {"id": n, "file_name": name, "width": size[0], "height": size[1], **extras}
            for n, (name, size, _, extras) in enumerate(images, 1)
        ),
        "annotations": ({"id": n, **box} for n, box in enumerate(_annotations(images), 1)),
    }
    with path.open("w") as file:
        file.write('{"info": {}, "licenses": []')
        for key, items in sections.items():
            file.write(f',\n"{key}": [')
            file.writelines(f"{',' * bool(n)}\n{json.dumps(item)}" for n, item in enumerate(items))
            file.write("]")
        file.write("}\n")


def _annotations(images: Sequence[CocoImage]) -> Iterator[dict[str, Any]]:
    for number, image in enumerate(images, 1):
        for *place, class_id, track in image.boxes[[*"xywh", "class_id", "track_id"]].tolist():
            yield {
                "image_id": number,
                "category_id": class_id + 1,
                "bbox": [round(value, 3) for value in place],
                "area": round(place[2] * place[3], 3),
                "iscrowd": 0,
            } | ({} if track == NO_TRACK else {"track_id": track})


def _fitting(path: Path, image: _Image, target: Target) -> _Image:
    if image.width and image.height and (image.width, image.height) != target.size:
        raise FormatError(
            f"{path} is for images of {image.width}x{image.height}, and the stream is "
            f"{target.size[0]}x{target.size[1]}; check --on, or export without resizing"
        )
    return image
