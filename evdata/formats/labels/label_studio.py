"""Label Studio's JSON export: one task for a video, or one for each image.

A task's boxes are its ground-truth annotation's, else its newest one's. Predictions count only in
a file with no annotation. A task with neither stays unlabelled.
"""

import re
from collections import Counter
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import numpy as np
from pydantic import Field

from evdata.core.boxes import BOX
from evdata.core.errors import FormatError
from evdata.formats.labels.documents import Foreign, parse, read_json
from evdata.formats.labels.image_names import place_images
from evdata.formats.labels.label_file import LabelFile, Target
from evdata.formats.labels.regions import TRACK, Numbers, region_boxes

_MEDIA = re.compile(r"(?i)\.(?:(mp4|webm|mov|mkv|avi|m4v)|png|jpe?g|bmp|webp|tiff?)(?=$|[?&#])")
_DURATION_TOLERANCE = 0.02

Result = list[dict[str, Any]]


class _Answer(Foreign):
    result: Result = []
    was_cancelled: bool = False
    ground_truth: bool = False
    updated_at: str | None = None


class _Task(Foreign):
    data: dict[str, Any] = {}
    annotations: list[_Answer] = []
    predictions: list[Any] = []
    """Only their ids, in most exports."""
    result: Result | None = None
    """Where the item is itself an annotation or a prediction."""

    @property
    def media(self) -> re.Match[str] | None:
        texts = (unquote(value) for value in self.data.values() if isinstance(value, str))
        return next(filter(None, map(_MEDIA.search, texts)), None)

    @property
    def file(self) -> str:
        media = self.media
        return media.string[: media.end()].rpartition("?d=")[2] if media else ""


class _Length(Foreign):
    frames: int | None = Field(None, alias="framesCount", ge=0, lt=2**31)
    duration: float | None = None


def read_label_studio(path: Path, target: Target) -> LabelFile:
    document = read_json(path)
    tasks = parse(path, list[_Task], document if isinstance(document, list) else [document])
    if not all(task.model_fields_set for task in tasks):
        raise FormatError(f"{path} holds no Label Studio tasks; export as JSON, not JSON-MIN")
    found = _read_answers(path, _answered(path, tasks), target)
    if found.counts.get("other_regions_left_out") and not len(found.boxes):
        raise FormatError(f"{path} has regions, but no rectangles; evdata reads only those")
    return found


def _read_answers(path: Path, answered: list[tuple[_Task, Result]], target: Target) -> LabelFile:
    videos = [(task, result) for task, result in answered if _is_video(task, result)]
    if not videos:
        return _read_images(path, answered, target)
    if len(videos) > 1:
        named = re.compile(rf"([0-9a-f]{{8}}-)?{re.escape(target.recording)}")
        own = [video for video in videos if named.fullmatch(PurePosixPath(video[0].file).stem)]
        if len(own) != 1:
            raise FormatError(
                f"{path} has {len(videos)} videos, {len(own)} of them named "
                f"{target.recording!r}; export the one task"
            )
        videos = own
    return _read_video(path, videos[0][1], target)


def _answered(path: Path, tasks: list[_Task]) -> list[tuple[_Task, Result]]:
    annotated, answered = any(task.annotations for task in tasks), []
    for task in tasks:
        answers = [answer for answer in task.annotations if not answer.was_cancelled]
        if not annotated:
            whole = [answer for answer in task.predictions if isinstance(answer, dict)]
            answers = parse(path, list[_Answer], whole)
        answers.sort(key=lambda answer: (answer.ground_truth, answer.updated_at or ""))
        if (result := answers[-1].result if answers else task.result) is not None:
            answered.append((task, result))
    return answered


def _is_video(task: _Task, result: Result) -> bool:
    return any(region.get("type") == TRACK for region in result) or bool(
        task.media and task.media[1]
    )


def _read_video(path: Path, result: Result, target: Target) -> LabelFile:
    count, times = target.frame_count(path), target.frame_times
    values = [region.get("value") for region in result if region.get("type") == TRACK]
    length = next((each for each in parse(path, list[_Length], values) if each.frames), _Length())
    is_retimed = bool(length.frames and abs(length.frames - count) > 1)
    elapsed = (times - times[0]) / 1e6
    seconds = elapsed[-1] * count / max(count - 1, 1)

    def frames_of(numbers: Numbers) -> Numbers:
        if not is_retimed:
            if numbers.max() > count + 1:
                raise FormatError(
                    f"{path} has frame {numbers.max()}, past the stream's {count}; check the video"
                )
            return numbers - 1
        # Label Studio counts at the project's frame rate, which is 24 unless someone set it.
        assert length.frames
        slack = max(_DURATION_TOLERANCE * seconds, 2 * seconds / count)
        if not length.duration or abs(length.duration - seconds) > slack:
            raise FormatError(
                f"{path} is for a video of {length.frames} frames, and {target.recording} has "
                f"{count} in {seconds:.1f} s; check the video"
            )
        shown = (numbers - 1) * length.duration / length.frames
        return np.searchsorted(elapsed, shown + 1e-3, "right") - 1

    found = region_boxes(result, target.size, count, path, frames_of)
    found.boxes["t"] = times[found.boxes["t"]]
    counts = found.counts | {"tracks_retimed_from_another_frame_rate": is_retimed * len(values)}
    return LabelFile(found.boxes, found.classes, times, True, counts)


def _read_images(path: Path, answered: list[tuple[_Task, Result]], target: Target) -> LabelFile:
    placed = place_images(path, [task.file for task, _ in answered], target)
    classes: dict[str, int] = {}
    pieces, counts = [np.empty(0, BOX)], Counter[str]()
    for place, t in placed.times.items():
        found = region_boxes(answered[place][1], target.size, source=path)
        numbers = np.array([classes.setdefault(name, len(classes)) for name in found.classes], int)
        found.boxes["t"], found.boxes["class_id"] = t, numbers[found.boxes["class_id"]]
        pieces.append(found.boxes)
        counts.update(found.counts)
    times = np.array(sorted(placed.times.values()), np.int64)
    return LabelFile(np.concatenate(pieces), tuple(classes), times, placed.counts_frames, counts)
