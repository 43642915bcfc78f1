"""Small takes whose events follow from geometry alone, without evdata's sensor model."""

import numpy as np

import evdata
from evdata import stages
from evdata.core.boxes import corners, paired_iou
from evdata.core.samples import Frame
from evdata.formats.source import Source, StreamInfo
from evdata.store.change import Change
from evdata.store.writing import write_streams
from tests.calibrate.test_rigs import camchain, pose
from tests.support import raw_file, video_file

SIZE, FRAMES, START_US = (240, 160), 50, 5_000_000
SECONDS = np.arange(FRAMES) / 25


def swaying(left, top, width, height, sway=(25, 12), shift=(0, 0)):
    """From seconds to corners."""

    def path(seconds):
        moved = np.multiply(sway, [np.sin(2.5 * seconds), np.cos(3.1 * seconds)]) + shift
        return np.array([left, top, left + width, top + height]) + np.tile(moved, 2)

    return path


def covered(paths, seconds):
    x, y = (np.arange(side) + 0.5 for side in SIZE)
    mask = np.zeros(SIZE[::-1], bool)
    for left, top, right, bottom in (path(seconds) for path in paths):
        mask |= np.outer((top <= y) & (y < bottom), (left <= x) & (x < right))
    return mask


def edge_events(paths, noise=2000):
    """Three events whenever an edge passes a pixel's middle."""
    random, before = np.random.default_rng(0), covered(paths, -0.02)
    rows = [
        random.integers(0, (2_000_000, *SIZE, 2), (noise, 4)),
        [[-20_000, 0, 0, 0], [2_000_000, 0, 0, 0]],
    ]
    for t in range(-18_000, 2_000_000, 2000):
        now = covered(paths, (t + 1000) / 1e6)
        y, x = np.nonzero(now != before)
        rows += [np.stack([t + 0 * x, x, y, before[y, x]], -1)] * 3
        before = now
    t, x, y, p = (rows := np.concatenate(rows))[rows[:, 0].argsort()].T
    return evdata.Events(t + START_US, x, y, p, SIZE)


def film(dataset, in_rgb, in_events, baseline_m=0.05, dark=range(0), noise=2000):
    """Both cameras have f = 1000 px. With no baseline given, there is no calibration."""
    frames = [np.where(covered(in_rgb, s), 30, 180).astype("u1") for s in SECONDS]
    frames = [frame // 40 if n in dark else frame for n, frame in enumerate(frames)]
    folder = dataset.parent
    files = raw_file(folder / "a.raw", edge_events(in_events, noise)), folder / "a.mp4"
    video_file(files[1], frames)
    stages.ingest(dataset, "take", list(files))
    stages.sync(dataset, offset_us=START_US)
    if baseline_m is not None:
        chain = camchain(folder / "c.yaml", pose(translation=(baseline_m, 0, 0)), size=SIZE)
        stages.rig_import(dataset, chain, ["cam0=rgb", "cam1=events"])


def detections(dataset, paths, missing=range(0), jitter=0.0, slack=0.0):
    """Stored as a computed set, the way that a detector's would be."""
    random, recording = np.random.default_rng(1), evdata.open(dataset)["take"]
    rows = [
        (n + 1, track, *(path(s) + slack * np.array([-1, -1, 1, 1]) + random.normal(0, jitter, 4)))
        for track, path in enumerate(paths, 1)
        for n, s in enumerate(SECONDS)
        if n not in missing
    ]
    lines = (f"{n},{i},{x + 1},{y + 1},{r - x},{b - y},1,1,1\n" for n, i, x, y, r, b in rows)
    (file := dataset.parent / "gt.txt").write_text("".join(lines))
    stages.label_import(dataset, recording.name, file, on="rgb", names="drone")


def add_depth(dataset, frames, device="rgb", lens="", scale=0.001):
    """Frames of stored units at 25 Hz, on the clock of a stream that is there."""
    recording = evdata.open(dataset)["take"]
    start = recording[device].record.parts[0].t_first
    info = StreamInfo("depth", frames[0].shape[::-1], lens, depth_scale=scale)
    packets = (("depth", Frame(start + 40_000 * n, each)) for n, each in enumerate(frames))
    source = Source("test", "", {"depth": info}, packets)
    stored = write_streams(recording, source, {"depth": "depth"}, recording[device].record.device)
    recording.dataset.commit(Change({"take": {"streams/depth": stored["depth"]}}), "depth")


def transferred(dataset, name="take", **options):
    stages.label_transfer(dataset, name, **options)
    return evdata.open(dataset)[name].labels["events"]


def overlaps(boxes, path):
    truth = np.array([path((t - START_US) / 1e6) for t in boxes["t"]])
    return paired_iou(corners(boxes), np.clip(truth, 0, SIZE * 2))
