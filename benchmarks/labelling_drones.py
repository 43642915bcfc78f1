"""Recall, precision and speed of `label detect` with DETR on the public drone clips.

python -m benchmarks.labelling_drones [NUMBER ...]     by default the 26 held-out clips

A hit is a box centred inside the published box. Detecting on every frame would take hours, so its
time is worked out from a few frames of each clip.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import evdata
from benchmarks.inputs import SAMPLES
from benchmarks.labelling import print_review
from benchmarks.tables import print_table
from evdata import stages
from evdata.core.boxes import centres, corners
from evdata.label.detectors import View
from evdata.label.detectors.huggingface import open_hf
from evdata.label.stages import LabelDetect
from evdata.label.video.background import Background
from evdata.store.frame_stream import FrameStream

SEEN_IN_DEVELOPMENT = 5, 9, 21, 27, 31, 41, 43, 47, 53, 55, 59, 65, 69, 77
OPTIONS = {"detector": "hf:facebook/detr-resnet-50", "classes": "drone=airplane,kite,bird"}
_TIMED_FRAMES, _CLIP_FRAMES = 2, 60


def seconds_a_frame(frames: FrameStream) -> float:
    detector = open_hf(Background(frames), LabelDetect.parse({"dataset": "", **OPTIONS}))
    detector.find([View(0, frames[0])])
    start = time.perf_counter()
    for number in range(1, _TIMED_FRAMES + 1):
        detector.find([View(number, frames[number])])
    return (time.perf_counter() - start) / _TIMED_FRAMES


def are_right(boxes: np.ndarray, numbers: np.ndarray, published: np.ndarray) -> np.ndarray:
    """A second box on the same drone is wrong."""
    middles = centres(corners(boxes)) - published[numbers, :2]
    hits = np.flatnonzero(((middles >= 0) & (middles <= published[numbers, 2:])).all(axis=1))
    return np.isin(np.arange(len(boxes)), hits[np.unique(numbers[hits], return_index=True)[1]])


def cells(hits: float, frames: float, boxes: float, seconds: float, every: float) -> list[str]:
    rates = f"{hits / frames:.3f}", f"{hits / max(boxes, 1):.3f}"
    return [*rates, f"{seconds:.0f}", f"{every:.0f}", f"{every / seconds:.1f}"]


def main() -> None:
    chosen = [*map(int, sys.argv[1:])] or sorted({*range(1, 80, 2)} - {*SEEN_IN_DEVELOPMENT})
    counts, clips = {}, []
    with tempfile.TemporaryDirectory() as scratch:
        dataset = Path(scratch, "dataset")
        for name in (f"drone_{number:03}" for number in chosen):
            stages.ingest(dataset, name, SAMPLES / f"drones/{name}.mp4")
            frames = evdata.open(dataset)[name]["rgb"]
            every, start = seconds_a_frame(frames) * len(frames), time.perf_counter()
            stages.label_detect(dataset, name, **OPTIONS)
            seconds = time.perf_counter() - start
            boxes = evdata.open(dataset)[name].labels["rgb"].boxes
            numbers = np.searchsorted(frames.times, boxes["t"])
            rows = np.loadtxt(SAMPLES / f"drones/{name}.txt", delimiter=",")
            is_right = are_right(boxes, numbers, rows[:, 2:6] - (1, 1, 0, 0))
            counts[name] = is_right.sum(), len(frames), len(boxes), seconds, every
            sums = (np.bincount(numbers // _CLIP_FRAMES, w) for w in (boxes["doubt"], ~is_right))
            clips += zip(*sums, strict=True)
    counts["all"] = np.sum(list(counts.values()), axis=0)
    header = ["Clip", "Recall", "Precision", "Seconds", "Seconds for every frame", "Times faster"]
    print_table("label detect", header, [[name, *cells(*each)] for name, each in counts.items()])
    print_review(clips, "wrong boxes")


if __name__ == "__main__":
    main()
