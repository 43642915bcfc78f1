"""Label accuracy on simulated rigs, beside the drone paper's method, and the speed of label depth.

python -m benchmarks.labelling [FOLDER]     FOLDER keeps the simulated takes for the next run
"""

import shutil
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

import evdata
from benchmarks.labelling_rig import RATE_HZ, RIG, Take
from benchmarks.tables import print_table
from evdata import stages
from evdata.core.boxes import area, clip, corners, paired_iou
from evdata.core.labels import Labels
from evdata.core.samples import Frame
from evdata.formats.source import Source, StreamInfo
from evdata.store.change import Change
from evdata.store.labelled import labelled
from evdata.store.writing import write_streams

SEED = 500
TAKES = {
    f"{metres} m": [
        Take(shape, metres, SEED + 10 * metres + n)
        for n, shape in enumerate(("drone", "crate", "ball"))
    ]
    for metres in (1, 3, 8, 20, 50)
} | {
    title: [Take("drone", metres, SEED + metres + 2 * n, trouble) for metres in (3, 20)]
    for n, (title, trouble) in enumerate(
        {"1.2 s of dark frames": "dark", "3 Hz noise": "noisy", "panning rig": "pan"}.items()
    )
}
COLUMNS = "paper", "evdata", "evdata, boxes 40% too large", "evdata, no calibration"
_WRONG_IOU, _CLIP_FRAMES, _DEPTH_FRAMES = 0.7, 15, 90


def overlaps(take: Take, times: np.ndarray, t: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """For each frame with the object or a box in it. A missing box scores 0."""
    truth, scores = take.true_edges("events"), np.zeros(len(times))
    numbers = np.searchsorted(times, t)
    scores[numbers] = paired_iou(edges, truth[numbers])
    return scores[(area(truth) > 0) | np.isin(times, t)]


def by_the_paper(boxes: np.ndarray) -> np.ndarray:
    """Each box's corners are moved as if the object were infinitely far."""
    points = RIG.warp("rgb", "events", corners(boxes).reshape(-1, 2, 2) - 0.5) + 0.5
    return clip(points.reshape(-1, 4), RIG["events"].size)


def transferred(dataset: Path, take: Take, is_loose: bool) -> np.ndarray:
    recording = evdata.open(dataset)[take.name]
    times = recording["rgb"].times
    labels = Labels.of("rgb", [take.shape], take.detections(times, is_loose), times)
    recording.dataset.commit(labelled(recording, None, labels, []).change, "detections")
    try:
        stages.label_transfer(dataset, take.name)
    except evdata.EvdataError as error:
        print(f"{take.name} scores 0: {error}", file=sys.stderr)
        return labels.boxes[:0]
    return evdata.open(dataset)[take.name].labels["events"].boxes


def accuracy(dataset: Path) -> None:
    scores, paper_frames, clips = defaultdict(lambda: defaultdict(list)), [], []
    for title, takes in TAKES.items():
        for take in takes:
            times = evdata.open(dataset)[take.name]["rgb"].times
            given = take.detections(times, False)
            found = [transferred(dataset, take, is_loose) for is_loose in (False, True)]
            stages.rig_assign(dataset, take.name, rig="uncalibrated")
            stages.sync(dataset, take.name)
            found.append(transferred(dataset, take, False))
            results = [(given["t"], by_the_paper(given)), *((b["t"], corners(b)) for b in found)]
            for column, (t, edges) in zip(COLUMNS, results, strict=True):
                scores[title][column].append(overlaps(take, times, t, edges).mean())
            truth = take.true_edges("events")
            paper_frames += [paired_iou(results[0][1], truth[np.searchsorted(times, given["t"])])]
            for boxes in found:
                numbers = np.searchsorted(times, boxes["t"])
                is_wrong = paired_iou(corners(boxes), truth[numbers]) < _WRONG_IOU
                sums = (np.bincount(numbers // _CLIP_FRAMES, w) for w in (boxes["doubt"], is_wrong))
                clips += zip(*sums, strict=True)
    scores["all"] = {c: [s for each in scores.values() for s in each[c]] for c in COLUMNS}
    rows = [[t, *(f"{np.mean(each[c]):.3f}" for c in COLUMNS)] for t, each in scores.items()]
    print_table("Mean IoU in the event camera", ["Takes", *COLUMNS], rows)
    print(f"\nThe paper's method, on frames with a box: {np.concatenate(paper_frames).mean():.3f}")
    print_review(clips, f"boxes with an IoU under {_WRONG_IOU}")


def print_review(clips: list[tuple[float, float]], what: str) -> None:
    """From each clip's summed doubt, by which `review push` ranks, and its count of wrong boxes."""
    wrong = np.array(sorted(clips, reverse=True))[:, 1]
    tenth = round(len(wrong) / 10)
    print(
        f"\nThe most doubtful {tenth} of {len(wrong)} clips hold {wrong[:tenth].sum():.0f} of the "
        f"{wrong.sum():.0f} {what}."
    )


def depth_speed(dataset: Path) -> None:
    """VGA depth of a slanted wall with sensor noise and holes, from a third camera."""
    name, random = TAKES["3 m"][0].name, np.random.default_rng(0)
    recording = evdata.open(dataset)[name]
    lens = RIG["rgb"].model_copy(update={"size": (640, 480), "centre": (320, 240)})
    rig = RIG.model_copy(
        update={
            "cameras": RIG.cameras | {"depth": lens},
            "camera_from_rig": RIG.camera_from_rig | {"depth": RIG.camera_from_rig["rgb"]},
        }
    )
    wall = np.linspace(1500, 5000, 640) * (random.random((480, 640)) > 0.05)
    packets = (
        ("depth", Frame(int(t), (wall * random.normal(1, 0.004, wall.shape)).astype(np.uint16)))
        for t in recording["rgb"].own_times[:_DEPTH_FRAMES]
    )
    info = StreamInfo("depth", lens.size, "depth", depth_scale=0.001)
    streams = write_streams(
        recording, Source("", "", {"depth": info}, packets), {"depth": "depth"}, "rgb"
    )
    entries = {"streams/depth": streams["depth"], "rig": "with-depth"}
    recording.dataset.commit(Change({name: entries}, {"with-depth": rig}), "depth")
    rates = []
    for stream in ("first", "second"):
        start = time.perf_counter()
        frames = stages.label_depth(dataset, name, name=stream)["recordings"][name]["frames"]
        rates.append(frames / (time.perf_counter() - start))
    print_table(
        "label depth, VGA to VGA, with reading and storing",
        ["Recording of a rig", "Frames/s", f"Times real time at {RATE_HZ} Hz"],
        [
            [which, f"{r:.0f}", f"{r / RATE_HZ:.1f}"]
            for which, r in zip(("first", "later"), rates, strict=True)
        ],
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        takes = Path(sys.argv[1] if len(sys.argv) > 1 else scratch) / "takes"
        takes.parent.mkdir(exist_ok=True)
        for take in (take for group in TAKES.values() for take in group):
            if not takes.exists() or take.name not in evdata.open(takes):
                take.store(takes)
        dataset = shutil.copytree(takes, Path(scratch, "dataset"))
        accuracy(dataset)
        depth_speed(dataset)


if __name__ == "__main__":
    main()
