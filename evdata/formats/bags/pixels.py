"""The pixels of `sensor_msgs/Image` and `CompressedImage`: grey, RGB, or one channel of depth."""

import re
import struct
from math import prod
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.formats.bags.container import unpack
from evdata.formats.bags.fields import Fields, UnsupportedError

Pixels = NDArray[Any]

MAX_PIXELS = 1 << 26

# ROS names a Bayer pattern by its first two rows, and so do OpenCV's four-letter codes.
_BAYER = {
    "rggb": cv2.COLOR_BayerRGGB2RGB,
    "bggr": cv2.COLOR_BayerBGGR2RGB,
    "gbrg": cv2.COLOR_BayerGBRG2RGB,
    "grbg": cv2.COLOR_BayerGRBG2RGB,
}
# By encoding in lower case: the sample type, the channels, and OpenCV's conversion to RGB.
_ENCODINGS: dict[str, tuple[str, int, int | None]] = {
    **dict.fromkeys(["mono8", "8uc1", "y8"], ("u1", 1, None)),
    **dict.fromkeys(["mono16", "16uc1", "y16", "z16"], ("u2", 1, None)),
    **dict.fromkeys(["yuv422", "uyvy"], ("u1", 2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(["yuv422_yuy2", "yuyv"], ("u1", 2, cv2.COLOR_YUV2RGB_YUY2)),
    "32fc1": ("f4", 1, None),
    "8uc3": ("u1", 3, cv2.COLOR_BGR2RGB),
    "8uc4": ("u1", 4, cv2.COLOR_BGRA2RGB),
    **{
        f"{name}{bits}": (f"u{bits // 8}", channels, conversion)
        for bits in (8, 16)
        for name, channels, conversion in [
            ("rgb", 3, None),
            ("bgr", 3, cv2.COLOR_BGR2RGB),
            ("rgba", 4, cv2.COLOR_RGBA2RGB),
            ("bgra", 4, cv2.COLOR_BGRA2RGB),
            *((f"bayer_{pattern}", 1, code) for pattern, code in _BAYER.items()),
        ]
    },
}
_DEPTH_HEADER = struct.Struct("<4xff")
_PNG, _JPEG, _JPEG_FRAME_MARKERS = b"\x89PNG", b"\xff\xd8", (0xC0, 0xC1, 0xC2)


def raw_image(fields: Fields) -> tuple[str, Pixels]:
    """The encoding and the pixels, from the fields after the header."""
    height, width = fields.numbers("I", 2)
    encoding, is_big_endian, step = fields.text().lower(), fields.take(1)[0], fields.count()
    return encoding, _arranged(fields.blob(), encoding, (width, height), step, bool(is_big_endian))


def compressed_image(fields: Fields) -> tuple[str, Pixels]:
    """The format reads `bgr8; jpeg compressed bgr8`, or only `jpeg`."""
    stated, data = fields.text().lower(), fields.blob()
    encoding = stated.partition(";")[0].strip()
    if realsense := re.search(r"; zstd; ([0-9]{1,5})x([0-9]{1,5}) step=([0-9]{1,6})", stated):
        width, height, step = map(int, realsense.groups())
        data = unpack("zstd", data, height * step)
        return encoding, _arranged(data, encoding, (width, height), step, False)
    if re.search("rvl|h26[45]|hevc|zstd", stated):
        raise UnsupportedError(f"its images are compressed as {stated[:40]!r}")
    if "compresseddepth" in stated:
        return encoding, _depth(data, encoding)
    pixels = _decoded(data)
    if pixels.ndim == 2:
        return encoding, _in_rgb(pixels, encoding) if encoding.startswith("bayer") else pixels
    # Whatever order the publisher gave the encoder comes back out of the decoder.
    order = "rgb" if re.search("compressed rgb", stated) else "bgr"
    return encoding, _in_rgb(pixels, f"{order}a8" if pixels.shape[2] == 4 else f"{order}8")


def _arranged(
    data: memoryview, encoding: str, size: tuple[int, int], step: int, is_big_endian: bool
) -> Pixels:
    if encoding not in _ENCODINGS:
        raise UnsupportedError(f"its images are encoded as {encoding[:20]!r}")
    (code, channels, _), (width, height) = _ENCODINGS[encoding], size
    sample = np.dtype((">" if is_big_endian else "<") + code)
    row_bytes = width * channels * sample.itemsize
    if not 0 < width * height <= MAX_PIXELS:
        raise ValueError("the image is empty or too large")
    # Scripts often leave `step` at zero, or give it in pixels.
    step = row_bytes if len(data) == height * row_bytes else step
    rows = np.frombuffer(data, np.uint8, height * step).reshape(height, step)[:, :row_bytes]
    pixels = np.require(rows.view(sample), code, ["C", "ALIGNED"]).reshape(height, width, channels)
    return _in_rgb(pixels[..., 0] if channels == 1 else pixels, encoding)


def _in_rgb(pixels: Pixels, encoding: str) -> Pixels:
    conversion = _ENCODINGS[encoding][2]
    try:
        return pixels if conversion is None else cv2.cvtColor(pixels, conversion)
    except cv2.error as error:
        raise ValueError("the image does not fit its encoding") from error


def _depth(data: memoryview, encoding: str) -> Pixels:
    """A header and a PNG. Metres are stored as `a / depth + b`, with 0 for unknown."""
    if data[:4] == _PNG:
        return _decoded(data)
    pixels = _decoded(data[_DEPTH_HEADER.size :])
    if encoding != "32fc1":
        return pixels
    a, b = _DEPTH_HEADER.unpack_from(data)
    with np.errstate(all="ignore"):
        return np.where(pixels > 0, a / (pixels.astype(np.float32) - b), 0)


def _decoded(data: memoryview) -> Pixels:
    if prod(_stated_size(data)) > MAX_PIXELS:
        raise ValueError("the image is too large")
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    except cv2.error as error:
        raise ValueError("the image is empty or too large") from error
    if pixels is None or prod(pixels.shape[:2]) > MAX_PIXELS:
        raise ValueError("the image cannot be decoded")
    return pixels


def _stated_size(data: memoryview) -> tuple[int, ...]:
    """Of a PNG or JPEG. With one damaged byte there, OpenCV would fill gigabytes."""
    if data[:4] == _PNG:
        return struct.unpack_from(">II", data, 16)
    position = 2
    while data[:2] == _JPEG and data[position] == 0xFF:
        if data[position + 1] in _JPEG_FRAME_MARKERS:
            return struct.unpack_from(">HH", data, position + 5)
        position += 2 + struct.unpack_from(">H", data, position + 2)[0]
    return ()
