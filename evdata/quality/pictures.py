"""What the cameras saw, with their boxes, as data URIs for the report."""

import base64

import cv2
import numpy as np

from evdata.core.boxes import BOX, area, centres, corners, sides
from evdata.core.camera import pixel_grid
from evdata.core.labels import Labels
from evdata.core.samples import Image, Rows
from evdata.quality.labels import WINDOW_US
from evdata.represent import Preview, drawing
from evdata.represent.brightness import colour, grey
from evdata.store.recording import Recording

_HEIGHT_PX, _CLOSE_UP_PX = 360, 160
_INSET_PX, _INSET_BELOW_SHARE = 120, 0.08
_LEAST_WINDOW_US = 2000


def seen(recording: Recording, name: str, t: int, labels: Labels | None) -> Image | None:
    """Any camera's view at an instant, unless it has none near it.

    Events span one step of the labels, so that a fast ball does not become a streak.
    """
    stream = recording[name]
    if stream.record.kind == "events":
        steps = np.diff(labels.times) if labels and len(labels.times) > 1 else [WINDOW_US]
        half = int(np.clip(np.median(steps), _LEAST_WINDOW_US, WINDOW_US)) // 2
        return stream.render(Preview(), t - half, t + half)
    if (number := stream.nearest(t)) is None:
        return None
    is_depth = stream.record.kind == "depth"
    return drawing.depth_picture(stream[number]) if is_depth else colour(stream[number])


def labels_on(recording: Recording, stream: str) -> Labels | None:
    """The set that is named after a stream, or else the first that is on it."""
    sets = (recording.labels[name] for name in sorted(recording.labels, key=stream.__ne__))
    return next((labels for labels in sets if labels.stream == stream), None)


def preview(recording: Recording, name: str, t: int) -> str | None:
    """A small object also gets a magnified inset."""
    labels = labels_on(recording, name)
    if (image := seen(recording, name, t, labels)) is None:
        return None
    boxes = labels.nearest(t) if labels and labels.covers(t) else np.empty(0, BOX)
    picture = _fitted(image, boxes, labels.classes if labels and len(labels.classes) > 1 else ())
    if len(boxes):
        edges = corners(boxes)[largest := area(corners(boxes)).argmax()]
        is_small = sides(edges).max() < _INSET_BELOW_SHARE * image.shape[1]
        if is_small and picture.shape[1] > _INSET_PX:
            inset = _around(image, boxes[[largest]], _INSET_PX)
            cv2.rectangle(inset, (0, 0), (_INSET_PX - 1, _INSET_PX - 1), (200, 200, 200))
            is_left = centres(edges)[0] < image.shape[1] / 2
            picture[-_INSET_PX:, slice(-_INSET_PX, None) if is_left else slice(_INSET_PX)] = inset
    return _uri(picture)


def close_up(recording: Recording, labels: Labels, box: Rows) -> str | None:
    image = seen(recording, labels.stream, int(box["t"][0]), labels)
    return None if image is None else _uri(_around(image, box, _CLOSE_UP_PX))


def overlay(recording: Recording, name: str, t: int) -> str | None:
    """The events on a frame that is carried into their pixels, which shows sync and calibration."""
    events, alignment = recording.events(), recording.record.alignments.get(name)
    if not recording.clock(name).is_synced or (number := recording[name].nearest(t)) is None:
        return None
    frame, t = grey(recording[name][number]), int(recording[name].times[number])
    if not recording.share_pixels(name, events.name):
        if recording.is_calibrated(name, events.name):
            lookup = recording.rig.warp(events.name, name, pixel_grid(events.size))
        elif alignment and alignment.onto == events.name:
            own = pixel_grid(recording[name].size)[::8, ::8].reshape(-1, 2)
            lookup = alignment.fit(name, alignment.warp(own), own).warp(pixel_grid(events.size))
        else:
            return None
        lookup = np.nan_to_num(lookup, nan=-9).astype(np.float32)
        frame = cv2.remap(frame, lookup, None, cv2.INTER_LINEAR)
    picture, window = colour(frame) // 4 * 3, events.window(t - WINDOW_US // 6, t + WINDOW_US // 6)
    picture[window.y, window.x] = np.array([(0, 190, 255), (255, 60, 60)])[window.p]
    return _uri(_fitted(picture, np.empty(0, BOX), ()))


def data_uri(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def _uri(image: Image) -> str:
    return data_uri("image/jpeg", drawing.jpeg(image))


def _fitted(image: Image, boxes: Rows, classes: tuple[str, ...]) -> Image:
    width = max(round(image.shape[1] * _HEIGHT_PX / image.shape[0]), 1)
    return drawing.with_boxes(image, (width, _HEIGHT_PX), boxes, classes)


def _around(image: Image, box: Rows, side_px: int) -> Image:
    """A square of twice one box's size."""
    edges, moved = corners(box)[0], box.copy()
    side = int(min(max(2 * sides(edges).max(), 16), *image.shape[:2]))
    limits = np.subtract(image.shape[1::-1], side)
    left, top = np.clip(centres(edges) - side / 2, 0, limits).astype(int)
    moved["x"], moved["y"] = box["x"] - left, box["y"] - top
    return drawing.with_boxes(image[top : top + side, left : left + side], (side_px,) * 2, moved)
