"""Pictures for people: boxes, text and depth."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.core.boxes import corners
from evdata.core.model import Size
from evdata.core.samples import Image, Rows
from evdata.represent.brightness import colour

CLASS_RGB = ((70, 255, 110), (255, 170, 40), (255, 90, 220), (60, 220, 255), (255, 240, 70))
_HALF_COLOUR_M = 3


def with_boxes(
    image: Image, size: Size, boxes: Rows, classes: Sequence[str] = (), thickness: int = 1
) -> Image:
    """An RGB copy at another size. Each box has its class's colour, and its name if given."""
    scale = np.divide(size, image.shape[1::-1])
    how = cv2.INTER_AREA if scale[1] < 1 else cv2.INTER_NEAREST_EXACT
    picture = cv2.resize(colour(image), size, interpolation=how)
    edges = np.rint(corners(boxes) * np.tile(scale, 2)).clip(-9999, 9999).astype(int).tolist()
    for (left, top, right, bottom), class_id in zip(edges, boxes["class_id"], strict=True):
        shade = CLASS_RGB[class_id % len(CLASS_RGB)]
        # A dark rim keeps the line visible against a bright sky.
        cv2.rectangle(picture, (left - 2, top - 2), (right + 1, bottom + 1), (0, 0, 0), thickness)
        cv2.rectangle(picture, (left - 1, top - 1), (right, bottom), shade, thickness)
        if classes:
            write(picture, classes[class_id], (left, top - 6), shade)
    return picture


def write(
    image: Image, text: str, place: tuple[int, int], shade: tuple[int, int, int] = (255, 255, 255)
) -> None:
    for (dx, dy), ink in (((1, 1), (0, 0, 0)), ((0, 0), shade)):
        corner = place[0] + dx, place[1] + dy
        cv2.putText(image, text, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.5, ink, 1, cv2.LINE_AA)


def depth_picture(metres: NDArray[np.float32]) -> Image:
    """Bright is near, and black is unknown."""
    nearness = np.nan_to_num(255 * _HALF_COLOUR_M / (_HALF_COLOUR_M + metres)).astype(np.uint8)
    return cv2.applyColorMap(nearness, cv2.COLORMAP_INFERNO)[..., ::-1].copy()


def jpeg(image: Image) -> bytes:
    """With colour at full resolution, which single events and thin lines need."""
    sampling = cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444
    flags = [cv2.IMWRITE_JPEG_QUALITY, 85, *sampling]
    return cv2.imencode(".jpg", image[..., ::-1], flags)[1].tobytes()
