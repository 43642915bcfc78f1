import cv2
import numpy as np
import pytest

import evdata
from evdata import EvdataError, stages
from evdata.calibrate.find.streams import find_target
from evdata.formats.calibration.target_file import read_target
from tests.calibrate.scenes import MATRIX, SIZE, drawing, photo, pose_error, target_file, views
from tests.support import raw_file

KINDS = ["aprilgrid", "checkerboard", "circlegrid", "charuco"]


def events_of(images, step_us, threshold=0.25):
    """An ideal sensor, whose events fall evenly within each step."""
    level, parts = np.log(images[0] + 1.0), []
    for number, image in enumerate(images):
        counts = np.trunc((np.log(image + 1.0) - level) / threshold)
        level += counts * threshold
        y, x = (
            np.repeat(axis, np.abs(counts[counts != 0]).astype(int)) for axis in np.nonzero(counts)
        )
        order = np.random.default_rng(number).permutation(len(x))
        t = (number + np.arange(len(x)) / max(len(x), 1)) * step_us
        parts.append([t.astype(int), x[order], y[order], counts[y, x][order] > 0])
    return evdata.Events(
        *(np.concatenate(column).astype(int) for column in zip(*parts, strict=True)), SIZE
    )


def stream_of(dataset, events):
    stages.ingest(dataset, "take", [raw_file(dataset.parent / "take.raw", events)])
    return evdata.open(dataset)["take"]["events"]


def gaps(board, found, truth):
    options = [np.linalg.norm(found[order] - truth, axis=-1) for order in board.symmetries]
    return min(options, key=np.nanmedian)


def true_pixels(board, camera_from_board):
    points = board.points - (board.points.min(axis=0) + board.points.max(axis=0)) / 2
    inside = (points @ camera_from_board[:3, :3].T + camera_from_board[:3, 3]) @ MATRIX.T
    return inside[:, :2] / inside[:, 2:]


@pytest.mark.parametrize("kind", KINDS)
def test_each_board_is_found_moving(dataset, tmp_path, kind):
    board, view = read_target(target_file(tmp_path, kind)), views(1, distance=0.42)[0]
    still, step_us, velocity = photo(drawing(kind), view).astype("f4"), 5000, np.array([110, -70])
    shifts = [np.c_[np.eye(2), velocity * (n - 70) * step_us / 1e6] for n in range(140)]
    images = [
        cv2.warpAffine(still, shift, SIZE, borderMode=cv2.BORDER_REPLICATE) for shift in shifts
    ]
    track = find_target(stream_of(dataset, events_of(images, step_us)), board)
    assert len(track) >= 3
    for t, found in zip(track.times, track.pixels, strict=True):
        truth = true_pixels(board, view) + velocity * (t - 71 * step_us) / 1e6
        assert np.nanmedian(gaps(board, found, truth)) < 0.5


@pytest.mark.parametrize(
    ("kind", "off"),
    [*zip(KINDS, ["white", "negative", "black", "negative"], strict=True), ("aprilgrid", "black")],
)
def test_each_board_is_found_blinking(dataset, tmp_path, kind, off):
    board, view, sheet = (
        read_target(target_file(tmp_path, kind)),
        views(1, distance=0.42)[0],
        drawing(kind),
    )
    other = {"black": sheet * 0, "white": sheet | 255, "negative": ~sheet}[off]
    blinks = events_of([photo(each, view) for each in (other, sheet) * 3], 10_000)
    t = blinks.t // 10_000 * 100_000 + blinks.t % 10_000
    track = find_target(stream_of(dataset, evdata.Events(t, *blinks.columns[1:], SIZE)), board)
    assert len(track) >= 3
    assert (
        max(np.nanmedian(gaps(board, found, true_pixels(board, view))) for found in track.pixels)
        < 0.2
    )


@pytest.mark.parametrize("blinking", [False, True])
def test_an_unsynced_simulated_take_gives_the_true_rig(dataset, tmp_path, blinking):
    target = target_file(tmp_path, "aprilgrid")
    seconds = 8.4 if blinking else 5
    stages.simulate_board(
        dataset, target=target, width=320, seconds=seconds, threshold=0.4, blinking=blinking
    )
    stages.calibrate(dataset, "board", target=target)
    take, truth = evdata.open(dataset)["board"], evdata.open(dataset).rig("truth")
    np.testing.assert_allclose(
        take.rig["events"].matrix, truth["events"].matrix, atol=2 if blinking else 1
    )
    degrees, millimetres = pose_error(
        *(rig.transform("events", "rgb") for rig in (take.rig, truth))
    )
    assert degrees < 0.3 and millimetres < 2
    if not blinking:
        assert take.clock("rgb").offset_us == pytest.approx(
            take.record.true_clocks["rgb"].offset_us, abs=1000
        )
    assert stages.calibrate(dataset, "board", target=target).status == "unchanged"


def test_a_take_without_the_board_is_refused(pair, tmp_path):
    with pytest.raises(EvdataError, match=r"not found in events.*moving or blinking"):
        stages.calibrate(pair, "take", target=target_file(tmp_path, "checkerboard"))
