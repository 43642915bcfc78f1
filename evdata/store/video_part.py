"""Encoded video as an array of its bytes, which gives it the checksums of everything else."""

import io
import os
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from evdata.formats.source import EncodedVideo, VideoIndex
from evdata.store.parts import PartReader, PartWriter
from evdata.store.records import Part
from evdata.store.shard_reader import ArrayReader

if TYPE_CHECKING:
    from evdata.formats.video import VideoReader

_CHUNK_BYTES = 1 << 17


def write(part: PartWriter, video: EncodedVideo) -> Part:
    array = part.array("video", np.uint8, (_CHUNK_BYTES,))
    with video.path.open("rb") as file:
        while data := file.read(_CHUNK_BYTES):
            array.append(np.frombuffer(data, np.uint8))
    t, pts, is_key = video.frames
    part.write("t", t)
    part.write("packets", np.stack([pts, is_key], -1))
    return part.seal(len(t), int(t[0]), int(t[-1]), kind="video")


def as_file(part: PartReader) -> IO[bytes]:
    return io.BufferedReader(_ArrayFile(part["video"]), _CHUNK_BYTES)


def index(part: PartReader) -> VideoIndex:
    pts, is_key = part["packets"].rows().T
    return VideoIndex(part["t"].rows(), pts, is_key != 0)


def reader(part: PartReader) -> "VideoReader":
    from evdata.formats.video import VideoReader  # FFmpeg is slow to load

    return VideoReader(as_file(part), index(part), part.part.path)


class _ArrayFile(io.RawIOBase):
    def __init__(self, array: ArrayReader) -> None:
        self._array, self._position = array, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._array.shape[0])[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._array.rows(self._position, self._position + len(buffer))
        buffer[: len(data)] = data.data
        self._position += len(data)
        return len(data)
