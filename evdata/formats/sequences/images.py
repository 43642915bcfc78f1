"""Image files as frames: upright, and RGB or grey."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.core import progress
from evdata.core.errors import FormatError
from evdata.core.samples import Frame, Image
from evdata.core.threads import map_ahead
from evdata.formats.files import existing
from evdata.formats.sequences.streams import add_stream
from evdata.formats.source import Source, StreamInfo

Timed = Sequence[tuple[int, Path]]
Reader = Callable[[Path], NDArray[Any]]


class DamagedImageError(FormatError):
    """An image file does not decode."""


def read_pixels(path: Path) -> NDArray[Any]:
    """At the file's own bit depth, and turned as its EXIF tag says."""
    data = np.fromfile(existing(path), np.uint8)
    try:
        pixels = cv2.imdecode(data, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise DamagedImageError(f"{path} does not decode as an image; copy it again or remove it")
    return pixels if pixels.ndim == 2 else np.ascontiguousarray(pixels[..., ::-1])


def read_image(path: Path) -> Image:
    pixels = read_pixels(path)
    if pixels.dtype != np.uint8:
        raise FormatError(
            f"{path} holds {pixels.dtype} pixels; give frames of 8 bits a channel, and keep "
            "16-bit grey images in a folder of their own"
        )
    return pixels


def read_16_bit(path: Path) -> NDArray[np.uint16]:
    pixels = read_pixels(path)
    if pixels.dtype != np.uint16 or pixels.ndim != 2:
        raise FormatError(f"{path} is not 16-bit grey, as depth is; move it to another folder")
    return pixels


def add_images(
    source: Source, name: str, info: StreamInfo, files: Timed, read: Reader = read_image
) -> None:
    """As a stream of the first image's size."""
    if files:
        info.size = read(files[0][1]).shape[1::-1]
        add_stream(source, name, info, _frames(source, name, files, read))


def _frames(source: Source, stream: str, files: Timed, read: Reader) -> Iterator[Frame]:
    """A last file that does not decode is where the recorder stopped, and marks `source` cut."""
    decoded = map_ahead(read, (path for _, path in files))
    shape: tuple[int, ...] = ()
    for t, path in progress.track(files, stream):
        try:
            pixels: NDArray[Any] = next(decoded)
        except DamagedImageError:
            if not shape or path != files[-1][1]:
                raise
            source.cut_short = f"its last image, {path.name}, does not decode"
            return
        shape = shape or pixels.shape
        yield Frame(t, _like(shape, pixels, path, files[0][1]))


def _like(shape: tuple[int, ...], pixels: NDArray[Any], path: Path, first: Path) -> NDArray[Any]:
    """Programs save a picture that happens to be grey with one channel or with three."""
    if pixels.shape[:2] != shape[:2]:
        raise FormatError(
            f"{path} is {pixels.shape[1]}x{pixels.shape[0]} and {first.name} is "
            f"{shape[1]}x{shape[0]}; keep one camera's images in a folder"
        )
    if pixels.ndim < len(shape):
        return np.repeat(pixels[..., None], 3, -1)
    if pixels.ndim > len(shape):
        if np.ptp(pixels, axis=-1).any():
            raise FormatError(
                f"{path} is in colour and {first.name} is grey; keep them in two folders"
            )
        return pixels[..., 0]
    return pixels
