"""What each frame would show without the things that move, also while the camera pans."""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.core import progress
from evdata.core.camera import Floats
from evdata.core.samples import Image
from evdata.label.video.camera_path import camera_path, leftover, moved
from evdata.store.frame_stream import FrameStream

_BLOCK_FRAMES, _SAMPLES, _MIN_SAMPLES = 300, 21, 3
_BLOCK_TRAVEL = 0.25
"""A block ends when the view has moved by this share of the frame."""
_FIXED_TRAVEL = 0.002
_DARK_LEVEL = 24


class _Mosaic(NamedTuple):
    pixels: Image
    is_known: Image
    from_world: Floats


class Background:
    """A median over each block of frames, laid on one canvas. Nothing is read until asked for."""

    def __init__(self, frames: FrameStream) -> None:
        self.frames = frames
        self._mosaic = lru_cache(2)(self._build)

    def behind(self, number: int, image: Image) -> Image:
        """Where too few frames saw the scene, it is the frame's own `image`."""
        pixels, is_known, from_world = self._mosaic_at(number)
        mosaic_from_frame = from_world @ self._path[0][number]
        if _is_identity(mosaic_from_frame) and pixels.shape == image.shape:
            return pixels
        nearly = _laid_over(image, pixels, is_known, mosaic_from_frame)
        if _is_identity(drift := leftover(image, nearly)):
            return nearly
        return _laid_over(image, pixels, is_known, mosaic_from_frame @ drift)

    def knows(self, number: int) -> bool:
        """Whether enough frames saw most of a frame's scene."""
        return bool(self._mosaic_at(number).is_known[::4, ::4].mean() > 0.5)

    def carried(self, points: Floats, first: int, second: int) -> Floats:
        """Where one frame sees the still points that another saw."""
        worlds, shots = self._path
        if shots[first] != shots[second]:
            return points
        return moved(points, np.linalg.inv(worlds[second]) @ worlds[first])

    def is_fixed(self, first: int, last: int) -> bool:
        """Whether the camera keeps still all through the blocks that some frames lie in."""
        start, stop = np.searchsorted(self._block_starts, [first, last], "right")
        return all(self._are_fixed[start - 1 : stop])

    @cached_property
    def _are_fixed(self) -> list[bool]:
        return [
            all(self._travel(first, number) < _FIXED_TRAVEL for number in range(first, stop))
            for first, stop in pairwise(self._block_starts)
        ]

    @cached_property
    def _path(self) -> tuple[Floats, NDArray[np.int_]]:
        """Each frame's `world_from_frame`, and the number of its shot."""
        images = progress.track(self.frames, "camera motion")
        # A small array kept for each frame would stop the heap from reusing that frame's memory.
        path = np.fromiter(camera_path(images), [("world", float, (3, 3)), ("is_cut", bool)])
        return path["world"].copy(), path["is_cut"].cumsum()

    @cached_property
    def _block_starts(self) -> list[int]:
        count, shots = len(self.frames), self._path[1]
        length = -(-count // max(round(count / _BLOCK_FRAMES), 1))
        starts = [0]
        for number in range(1, count):
            first = starts[-1]
            if (
                number - first >= length
                or shots[number] != shots[first]
                or self._travel(first, number) > _BLOCK_TRAVEL
            ):
                starts.append(number)
        return [*starts, count]

    @cached_property
    def _outline(self) -> Floats:
        return np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]]) * self.frames.size

    def _mosaic_at(self, number: int) -> _Mosaic:
        return self._mosaic(int(np.searchsorted(self._block_starts, number, "right")) - 1)

    def _travel(self, first: int, second: int) -> float:
        shifts = self.carried(self._outline, first, second) - self._outline
        return float(np.abs(shifts / self.frames.size).max())

    def _build(self, block: int) -> _Mosaic:
        first, stop = self._block_starts[block : block + 2]
        middle = (first + stop) // 2
        reach = np.array([self.carried(self._outline, n, middle) for n in range(first, stop)])
        origin = np.floor(reach.min(axis=(0, 1)) + 0.01)
        size = np.ceil(reach.max(axis=(0, 1)) - origin - 0.01).astype(int)
        from_middle = np.c_[np.eye(3, 2), [*-origin, 1]]
        layers, seen = [], np.zeros(size[::-1], np.uint8)
        for done, (image, middle_from_own) in enumerate(self._samples(middle)):
            sees, placing = np.ones(image.shape[:2], np.uint8), from_middle @ middle_from_own
            if not _is_identity(placing) or seen.shape != sees.shape:
                image = cv2.warpPerspective(image, placing, size, borderMode=cv2.BORDER_REPLICATE)
                sees = cv2.warpPerspective(sees, placing, size, flags=cv2.INTER_NEAREST)
                # What a frame missed is black and white by turns, which leaves the median alone.
                image.T[..., sees.T == 0] = 255 * ((done - seen.T[sees.T == 0]) % 2)
            layers.append(image)
            seen += sees
        is_known = cv2.erode((seen >= _MIN_SAMPLES).view(np.uint8), np.ones((3, 3), np.uint8))
        from_world = from_middle @ np.linalg.inv(self._path[0][middle])
        return _Mosaic(_median(layers), is_known, from_world)

    def _samples(self, middle: int) -> Iterator[tuple[Image, Floats]]:
        """Frames that saw much the same as one frame, each with the homography onto that."""
        worlds, shots = self._path
        near = [
            number
            for number in range(len(shots))[max(middle - _BLOCK_FRAMES // 2, 0) :][:_BLOCK_FRAMES]
            if shots[number] == shots[middle] and self._travel(number, middle) < 2 * _BLOCK_TRAVEL
        ]
        chosen = np.unique(np.linspace(0, len(near) - 1, _SAMPLES).astype(int))
        images = {near[index]: self.frames[near[index]] for index in chosen}
        lit = {number: image for number, image in images.items() if not is_dark(image)}
        reference = self.frames[middle]
        for number, image in (lit or images).items():
            own_from_middle = np.linalg.inv(worlds[number]) @ worlds[middle]
            if not _is_identity(own_from_middle):
                everywhere = np.ones(image.shape[:2], np.uint8)
                nearly = _laid_over(reference, image, everywhere, own_from_middle)
                own_from_middle = own_from_middle @ leftover(reference, nearly)
            yield image, np.linalg.inv(own_from_middle)


def is_dark(image: Image) -> bool:
    return bool(np.percentile(image[::4, ::4], 99.9) < _DARK_LEVEL)


def levelled(background: Image, image: Image) -> Image:
    """The background at the image's exposure."""
    exposure = np.median(image[::8, ::8].astype(np.int16) - background[::8, ::8])
    return cv2.LUT(background, np.clip(np.arange(256) + exposure, 0, 255).astype(np.uint8))


def _laid_over(image: Image, pixels: Image, is_known: Image, pixels_from_image: Floats) -> Image:
    size = image.shape[1::-1]
    pixels, is_known = (
        cv2.warpPerspective(
            layer, pixels_from_image, size, None, how | cv2.WARP_INVERSE_MAP, border
        )
        for layer, how, border in (
            (pixels, cv2.INTER_LINEAR, cv2.BORDER_REPLICATE),
            (is_known, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT),
        )
    )
    return cv2.copyTo(pixels, is_known, image.copy())


def _is_identity(homography: Floats) -> bool:
    return bool(np.abs(homography / homography[2, 2] - np.eye(3)).max() < 1e-7)


def _median(layers: list[Image]) -> Image:
    """By bubbling whole images, which is many times faster than sorting each pixel."""
    for last in range(len(layers) - 1, len(layers) // 2 - 1, -1):
        for i in range(last):
            layers[i : i + 2] = np.minimum(*layers[i : i + 2]), np.maximum(*layers[i : i + 2])
    return layers[len(layers) // 2]
