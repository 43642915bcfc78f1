"""A target in any stream, or the likely reason why it is not there."""

import cv2
import numpy as np

from evdata.calibrate.find.blinking import track_bursts, track_flicker, while_still
from evdata.calibrate.find.board_map import BoardMap
from evdata.calibrate.find.finder import Finder, to_bytes
from evdata.calibrate.find.frames import track_in_frames
from evdata.calibrate.find.markers import track_wand
from evdata.calibrate.find.moving import edge_steps, integrated, track_moving
from evdata.calibrate.find.tags import TagReader
from evdata.calibrate.track import Track, evenly
from evdata.core.errors import RefusedError
from evdata.core.samples import Image
from evdata.formats.calibration.boards import Board, Checkerboard, CircleGrid, Target, Wand
from evdata.formats.calibration.tag_boards import AprilGrid, Charuco
from evdata.represent.brightness import grey
from evdata.store.events.stream import EventStream
from evdata.store.frame_stream import FrameStream

MAX_EVENT_MINUTES = 30

_SAMPLES = 5
_ENOUGH_MOVING = 20
_SPACING_RATIOS, _SPACING_TOLERANCE = np.geomspace(0.6, 1 / 0.6, 41), 0.015
_MIN_CORNERS = 3, 3


def find_target(stream: EventStream | FrameStream, target: Target) -> Track:
    """On the recording's clock. It is empty if the target is nowhere."""
    if isinstance(stream, FrameStream):
        if not isinstance(target, Board):
            raise RefusedError(
                f"a wand is found in events, not frames; give --tracks {stream.name}=FILE, or "
                "leave the stream out with --streams"
            )
        return track_in_frames(stream, target)
    if np.ptp(stream.span) > MAX_EVENT_MINUTES * 60e6:
        raise RefusedError(
            f"{stream.name} is over {MAX_EVENT_MINUTES} minutes long; record the target in a "
            "take of its own"
        )
    if isinstance(target, Wand):
        return track_wand(stream, target)
    assert isinstance(target, Board)
    blinks = track_bursts(stream, target)
    if blinks and (still := while_still(blinks)):
        return still
    moving = track_moving(stream, target)
    if len(moving) >= _ENOUGH_MOVING:
        return moving
    return max(moving, blinks or track_flicker(stream, target) or moving, key=len)


def check_spacing(name: str, track: Track, board: AprilGrid) -> None:
    """A wrong tagSpacing still gives a fit, with a fair error and a wrong lens."""

    def misfit(spacing: float) -> float:
        other, views = (
            board.changed(tag_spacing=spacing),
            track.pixels[evenly(len(track), _SAMPLES)],
        )
        gaps = [BoardMap.through(other, found)(other.points[:, :2]) - found for found in views]
        return float(np.nanmedian(np.linalg.norm(gaps, axis=-1)))

    best = min((board.tag_spacing * _SPACING_RATIOS).tolist(), key=misfit)
    if abs(best - board.tag_spacing) > _SPACING_TOLERANCE and misfit(best) < 0.7 * misfit(
        board.tag_spacing
    ):
        raise RefusedError(
            f"the tags in {name} are about {best:.2f} of their size apart, and the target file "
            f"says {board.tag_spacing:g}; correct its tagSpacing"
        )


def why_not_found(stream: EventStream | FrameStream, target: Target) -> str:
    if isinstance(target, Wand):
        return f"check that its markers blink at frequencyHz, {target.frequency_hz:g}"
    images = _samples(stream)
    if isinstance(target, Checkerboard) and (shape := _checkerboard_shape(images, target)):
        return (
            f"it shows a board of {shape[0]} by {shape[1]} inner corners, so try targetCols: "
            f"{shape[0]} and targetRows: {shape[1]} (count corners, not squares)"
        )
    if isinstance(target, CircleGrid):
        swap = {"target_rows": target.target_cols, "target_cols": target.target_rows}
        for change in (swap, {"asymmetric_grid": not target.asymmetric_grid}):
            other = target.changed(**change)
            if any(Finder(other).find(image) is not None for image in images):
                return (
                    "swap targetRows and targetCols" if change is swap else "change asymmetricGrid"
                )
    if isinstance(target, AprilGrid):
        border = 3 - target.tag_border
        if (
            len(ids := _tag_ids(images, target.changed(tag_border=border)))
            > len(_tag_ids(images, target)) + 2
        ):
            return f"it shows the tags {ids} with another border, so try tagBorder: {border}"
    if isinstance(target, AprilGrid | Charuco) and len(_tag_ids(images, target)) > 3:
        keys = "tagCols, tagRows and tagSpacing, and that black squares join the tags' corners"
        if isinstance(target, Charuco):
            keys = "squaresX, squaresY, markerLength and legacy"
        return f"its tags are there, but not the target file's corners, so check {keys}"
    moving = " and moving or blinking" if isinstance(stream, EventStream) else ""
    return (
        f"check the target file, keep the board large and sharp{moving}, or leave the stream out "
        "with --streams"
    )


def _samples(stream: EventStream | FrameStream) -> list[Image]:
    if isinstance(stream, FrameStream):
        shrink = -(-max(stream.size) // 1000)
        return [to_bytes(grey(stream[n]), shrink) for n in evenly(len(stream), _SAMPLES)]
    times, images = list(np.linspace(*stream.span, _SAMPLES + 2)[1:-1]), []
    for t, image in integrated(stream, edge_steps(stream)):
        if times and t >= times[0]:
            times.pop(0)
            images.append(image)
    return images


def _tag_ids(images: list[Image], board: AprilGrid | Charuco) -> list[int]:
    reader = TagReader(board.tags)
    return sorted({number for image in images for number in reader.read(image)})


def _checkerboard_shape(images: list[Image], given: Checkerboard) -> tuple[int, int] | None:
    """Squares counted for corners are the usual mistake. Failing that, OpenCV can count."""
    slips = (-1, -1), (1, 0), (0, 1), (-1, 0), (0, -1)
    shapes = [(given.target_cols + x, given.target_rows + y) for x, y in slips]
    for image in images:
        is_found, _, cells = cv2.findChessboardCornersSBWithMeta(
            image, _MIN_CORNERS, cv2.CALIB_CB_LARGER
        )
        if is_found:
            cols, rows = sorted(cells.shape, reverse=given.target_cols >= given.target_rows)
            shapes.append((cols, rows))
    for cols, rows in dict.fromkeys(shapes):
        other = given.changed(target_cols=cols, target_rows=rows)
        if any(Finder(other).find(image) is not None for image in images):
            return cols, rows
    return None
