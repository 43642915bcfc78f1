"""Tells the usual mistakes in a target file from what the pictures show."""

import cv2
import numpy as np

from evdata.calibrate.find.board_map import BoardMap
from evdata.calibrate.find.finder import Finder, to_bytes
from evdata.calibrate.find.moving import edge_steps, integrated
from evdata.calibrate.find.tags import TagReader
from evdata.calibrate.track import Track, evenly
from evdata.core.errors import RefusedError
from evdata.core.samples import Image
from evdata.formats.calibration.boards import Checkerboard, CircleGrid, Target, Wand
from evdata.formats.calibration.tag_boards import AprilGrid, Charuco
from evdata.represent.brightness import grey
from evdata.store.events.stream import EventStream
from evdata.store.frame_stream import FrameStream

_SAMPLES = 5
_SPACING_RATIOS, _SPACING_TOLERANCE = np.geomspace(0.6, 1 / 0.6, 41), 0.015
_MIN_CORNERS = 3, 3


def check_spacing(name: str, track: Track, board: AprilGrid) -> None:
    """A wrong tagSpacing still gives a fit, with a fair error and a wrong lens."""

    views = track.pixels[evenly(len(track), _SAMPLES)]

    def misfit(spacing: float) -> float:
        other = board.changed(tag_spacing=spacing)
        gaps = [BoardMap.through(other, found)(other.points[:, :2]) - found for found in views]
        return float(np.nanmedian(np.linalg.norm(gaps, axis=-1)))

    best = min((board.tag_spacing * _SPACING_RATIOS).tolist(), key=misfit)
    differs = abs(best - board.tag_spacing) > _SPACING_TOLERANCE
    if differs and misfit(best) < 0.7 * misfit(board.tag_spacing):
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
        ids = _tag_ids(images, target.changed(tag_border=border))
        if len(ids) > len(_tag_ids(images, target)) + 2:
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
