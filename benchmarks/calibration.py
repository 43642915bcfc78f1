"""Calibration: speed beside the aprilgrid package, and accuracy on public and simulated takes.

python -m benchmarks.calibration [--simulated SEEDS]
"""

import argparse
import tempfile
import time
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np

import evdata
from evdata import stages
from evdata.calibrate.find.finder import Finder
from evdata.formats.calibration import read_calibration
from evdata.formats.calibration.target_file import read_target

DATA = Path(__file__).parents[2] / "shared" / "data" / "calibration"


def table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print()


def finding():
    from aprilgrid import Detector

    board, peer = read_target(DATA / "aprilgrid_6x6.yaml"), Detector("t36h11")
    images = [cv2.imread(str(path), 0) for path in sorted((DATA / "aprilgrid_d435i").iterdir())]

    def by_peer(image):
        pixels = np.full((6, 2, 6, 2, 2), np.nan)
        for tag in peer.detect(image):
            if tag.tag_id < 36:
                row, col = divmod(tag.tag_id, 6)
                pixels[row, [0, 0, 1, 1], col, [0, 1, 1, 0]] = np.reshape(tag.corners, (4, 2))
        return pixels.reshape(-1, 2)

    rows = []
    for name, find in (("evdata", Finder(board).find), ("aprilgrid", by_peer)):
        seconds = []
        for _ in range(3):
            start = time.process_time()
            found = [find(image) for image in images]
            seconds.append(time.process_time() - start)
        views = [np.c_[board.points, each][np.isfinite(each[:, 0])].astype("f4") for each in found]
        usable = [view for view in views if len(view) >= 16]
        points, pixels = [v[:, :3].copy() for v in usable], [v[:, 3:].copy() for v in usable]
        rms = cv2.calibrateCamera(
            points, pixels, images[0].shape[::-1], None, None, flags=cv2.CALIB_FIX_K3
        )[0]
        corners, each_ms = np.mean([*map(len, views)]), 1000 * min(seconds) / len(images)
        rows.append([name, f"{corners:.1f}", f"{rms:.3f}", f"{each_ms:.1f}"])
    table(
        ["aprilgrid_d435i", "Corners a photo", "RMS in OpenCV's fit (px)", "CPU ms a photo"], rows
    )


def published(folder):
    stages.target("checkerboard", folder)
    stages.ingest(folder / "dvs", "take", [f"dvs={DATA / 'event_checkerboard'}"])
    stages.calibrate(folder / "dvs", "take", target=folder / "checkerboard.yaml")
    theirs = read_calibration(DATA / "files" / "ros_event_checkerboard.yaml")["cam0"]
    rows = [
        [
            "event_checkerboard: fx, fy, cx, cy (px)",
            lens_gaps(evdata.open(folder / "dvs")["take"].rig["dvs"], theirs),
        ]
    ]
    stages.target("wand", folder)
    stages.rig_import(folder / "wand", DATA / "wand", unit="mm")
    theirs = evdata.open(folder / "wand").rig("default")
    tracks = {name: DATA / "wand" / f"{name}.csv" for name in theirs.cameras}
    for refit in (False, True):
        result = stages.calibrate(
            folder / "wand",
            "take",
            target=folder / "wand.yaml",
            tracks=tracks,
            refit_intrinsics=refit,
        )
        ours = evdata.open(folder / "wand").rig("default")
        lengths = np.array(
            [
                [np.linalg.norm(r.transform(*pair)[:3, 3]) for pair in combinations(tracks, 2)]
                for r in (ours, theirs)
            ]
        )
        held_out = np.mean([camera["held_out_px"] for camera in result["cameras"].values()])
        gaps = ", ".join(f"{gap:+.2%}" for gap in lengths[0] / lengths[1] - 1)
        rows.append(
            [
                f"wand baselines, {'refitted' if refit else 'published'} lenses "
                f"(held out {held_out:.2f} px)",
                gaps,
            ]
        )
    table(["Public data", "Ours less the published"], rows)


def simulated(folder, seeds):
    stages.target("aprilgrid", folder)
    rows = []
    for seed in range(seeds):
        dataset = folder / f"simulated-{seed}"
        stages.simulate_board(dataset, seconds=20, seed=seed)
        start = time.perf_counter()
        stages.calibrate(dataset, "board", target=folder / "aprilgrid.yaml")
        seconds = time.perf_counter() - start
        take, truth = evdata.open(dataset)["board"], evdata.open(dataset).rig("truth")
        gap = take.rig.transform("events", "rgb") @ truth.transform("rgb", "events")
        late_us = take.clock("rgb").offset_us - take.record.true_clocks["rgb"].offset_us
        rows.append(
            [
                f"{len(take['events']) / 1e6:.0f} M",
                lens_gaps(take.rig["events"], truth["events"]),
                f"{np.degrees(np.linalg.norm(cv2.Rodrigues(gap[:3, :3])[0])):.3f}",
                f"{1000 * np.linalg.norm(gap[:3, 3]):.2f}",
                f"{late_us / 1000:+.2f}",
                f"{seconds:.0f}",
            ]
        )
    table(
        [
            "20 s of simulated VGA events",
            "fx, fy, cx, cy (px)",
            "Pose (°)",
            "Pose (mm)",
            "Clock (ms)",
            "Seconds",
        ],
        rows,
    )


def lens_gaps(ours, theirs):
    return ", ".join(
        f"{gap:+.2f}" for gap in (ours.matrix - theirs.matrix)[[0, 1, 0, 1], [0, 1, 2, 2]]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--simulated", type=int, default=0, help="how many takes to simulate, at over a minute each"
    )
    seeds = parser.parse_args().simulated
    with tempfile.TemporaryDirectory() as folder:
        if seeds:
            simulated(Path(folder), seeds)
        else:
            finding()
            published(Path(folder))


if __name__ == "__main__":
    main()
