"""Training sets of images: YOLO, COCO and MOT. Only labelled instants get an image."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from evdata.core import progress
from evdata.core.samples import Image, Kind, Times, nearest_index
from evdata.core.threads import map_ahead
from evdata.export.clips import Clip, labelled_clips
from evdata.export.selection import Selection
from evdata.formats.labels import mot
from evdata.formats.labels.coco import CocoImage, write_coco
from evdata.formats.labels.image_names import stamped
from evdata.formats.labels.yolo import write_settings, write_yolo
from evdata.represent import Preview
from evdata.store.events.stream import EventStream
from evdata.store.frame_stream import FrameStream

_KINDS: tuple[Kind, ...] = ("events", "frames")
_ENCODINGS = {".png": [], ".jpg": [cv2.IMWRITE_JPEG_QUALITY, 95]}


def write_yolo_set(folder: Path, selection: Selection) -> Counter[str]:
    counts = Counter[str]()
    for clip in labelled_clips(selection, _KINDS):
        labels = folder / "labels" / clip.split
        labels.mkdir(parents=True, exist_ok=True)
        for t, image in _write_stamped(folder / "images" / clip.split, clip, selection).items():
            write_yolo(labels / f"{image.stem}.txt", clip.labels.at(t), clip.size)
            counts[clip.split] += 1
    write_settings(folder / "data.yaml", selection.classes, {s: f"images/{s}" for s in counts})
    return counts


def write_coco_set(folder: Path, selection: Selection) -> Counter[str]:
    images = defaultdict(list)
    for clip in labelled_clips(selection, _KINDS):
        for t, image in _write_stamped(folder / "images" / clip.split, clip, selection).items():
            extras = {"recording": clip.recording.name, "t_us": t}
            images[clip.split].append(CocoImage(image.name, clip.size, clip.labels.at(t), extras))
    (folder / "annotations").mkdir()
    for split, listed in images.items():
        write_coco(folder / "annotations" / f"instances_{split}.json", listed, selection.classes)
    return Counter({split: len(listed) for split, listed in images.items()})


def write_mot_set(folder: Path, selection: Selection) -> Counter[str]:
    """MOT takes a frame with no row as empty, so each labelled span is a sequence of its own."""
    counts = Counter[str]()
    for whole in labelled_clips(selection, _KINDS):
        for clip in whole.cut(whole.labels.spans[1:, 0]):
            sequence, suffix = folder / clip.split / clip.name, _suffix(clip)
            times = clip.labels.times[:: selection.options.every]
            boxes = clip.labels.boxes[np.isin(clip.labels.boxes["t"], times)]
            mot.write_sequence(sequence, boxes, times, selection.classes, clip.size, suffix)
            paths = [sequence / mot.IMAGES / f"{n + 1:06d}{suffix}" for n in range(len(times))]
            _write_images(paths, clip, times, selection)
            counts[clip.split] += len(times)
    return counts


def events_picture(events: EventStream, t: int, window_us: int) -> Image:
    """Centred on `t`, as the drone detector sees it."""
    t0 = t - window_us // 2
    return events.render(Preview(), t0, t0 + window_us)


def _suffix(clip: Clip) -> str:
    return ".png" if clip.labels.stream in clip.recording.names("events") else ".jpg"


def _write_stamped(folder: Path, clip: Clip, selection: Selection) -> dict[int, Path]:
    """Named by the stream's own time, which no later sync changes, so labels can come back."""
    stream, times = (
        clip.recording[clip.labels.stream],
        clip.labels.times[:: selection.options.every],
    )
    own = stream.clock.to_device(times)
    if isinstance(stream, FrameStream):
        own = stream.own_times[_numbers(stream, times)]
    paths = [folder / f"{stamped(clip.name, t)}{_suffix(clip)}" for t in own.tolist()]
    _write_images(paths, clip, times, selection)
    return dict(zip(times.tolist(), paths, strict=True))


def _write_images(paths: Sequence[Path], clip: Clip, times: Times, selection: Selection) -> None:
    stream, window_us = clip.recording[clip.labels.stream], selection.options.window_us
    if isinstance(stream, FrameStream):
        pictures = (stream[number] for number in _numbers(stream, times))
    else:
        pictures = (events_picture(stream, t, window_us) for t in times.tolist())
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    saved = map_ahead(lambda job: _save(*job), zip(paths, pictures, strict=True))
    for _ in progress.track(saved, clip.name, len(paths)):
        pass


def _numbers(frames: FrameStream, times: Times) -> list[int]:
    return [nearest_index(frames.times, t) for t in times.tolist()]


def _save(path: Path, picture: Image) -> None:
    pixels = picture if picture.ndim == 2 else cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)
    # `imwrite` would answer a full disk with a quiet False.
    path.write_bytes(cv2.imencode(path.suffix, pixels, _ENCODINGS[path.suffix])[1].tobytes())
