"""Video files, through PyAV. Frames come out upright and in RGB."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import IO, Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from evdata.core.errors import CorruptError, FormatError
from evdata.core.samples import Frame, Image
from evdata.core.words import counted
from evdata.formats.hints import Hints
from evdata.formats.source import EncodedVideo, Source, StreamInfo, VideoIndex

_CONTAINERS = "mov,matroska,avi,mpegts"
"""FFmpeg's others include playlists, with which a file could have it read other files."""


def open_container(file: IO[bytes], **options: str) -> av.container.InputContainer:
    container = av.open(file, "r", container_options={"format_whitelist": _CONTAINERS, **options})
    for stream in container.streams.video:
        # A forked loader would hang on freeing a decoder whose threads it did not inherit.
        if stream.codec_context:
            stream.codec_context.thread_count = 1
    return container


def open_video(path: Path, hints: Hints) -> Source:
    try:
        with path.open("rb") as file:
            index, cut_short = _index(file, path.stat().st_size)
            height, width = VideoReader(file, index, str(path))[0].shape[:2]
    except (av.FFmpegError, CorruptError, LookupError) as error:
        raise FormatError(
            f"{path} is not a playable video ({getattr(error, 'strerror', None) or error}); "
            "an MP4 whose recording was cut off has no index, and needs repair"
        ) from None
    streams = {"rgb": StreamInfo("frames", (width, height))}
    return Source("video", "video", streams, iter([("rgb", EncodedVideo(path, index))]), cut_short)


def _index(file: IO[bytes], file_size: int) -> tuple[VideoIndex, str | None]:
    """Times come from the packets, so that only the first frame is decoded."""
    with open_container(file) as container:
        if not container.streams.video:
            raise LookupError("it has no video stream")
        stream = container.streams.video[0]
        is_key, first, packets, is_cut = {}, None, 0, False
        for packet in container.demux(stream):
            if is_cut := packet.is_corrupt and (packet.pos or 0) + packet.size >= file_size:
                break
            if first is None:
                first = next(iter(stream.decode(packet)), None)
            if packet.size and packet.pts is not None:
                packets += 1
                if not packet.is_discard:
                    is_key[packet.pts] = packet.is_keyframe
        if first is None or first.pts is None:
            raise LookupError("no frame decodes")
        pts = np.array(sorted(p for p in is_key if p >= first.pts or _is_unstamped(container)))
        keys = np.array([is_key[p] for p in pts]) & (not _is_unstamped(container))
        tick = 1_000_000 * (stream.time_base or 1)
        t = np.array([round(p * tick) for p in pts.tolist()])
        # AVI counts dropped frames among its own, so its count says nothing about a cut.
        is_cut |= packets < stream.frames and container.format.name != "avi"
    cut_short = f"it ends after {counted(len(t), 'frame')}" if is_cut else None
    return VideoIndex(t, pts, keys), cut_short


def _is_unstamped(container: av.container.InputContainer) -> bool:
    """AVI stores no display times, so reordered frames can only be counted from the start."""
    reordered = container.streams.video[0].codec_context.has_b_frames
    return container.format.name == "avi" and bool(reordered)


class VideoReader:
    """Random access that decodes on from the last read where that beats seeking."""

    def __init__(self, file: IO[bytes], index: VideoIndex, name: str) -> None:
        self._file, self._index, self._name = file, index, name
        self._keys = np.flatnonzero(index.is_key)
        self._container: av.container.InputContainer | None = None
        self._frames: Iterator[tuple[int, av.VideoFrame]] = iter(())
        self._next, self._wanted_pts = len(index.pts), 0
        self._reformatter = VideoReformatter()
        self._last: tuple[int, av.VideoFrame] | None = None

    def __getitem__(self, number: int) -> Image:
        # Instants closer together than the frames ask for each one many times.
        if self._last is None or self._last[0] != number:
            self._last = number, self._decoded(number)
        frame = self._last[1]
        pixels = self._reformatter.reformat(frame, format="rgb24", threads=1).to_ndarray()
        return np.array(np.rot90(pixels, round(frame.rotation / 90)), np.uint8, order="C")

    def _decoded(self, number: int) -> av.VideoFrame:
        keys_before = self._keys[: np.searchsorted(self._keys, number, "right")]
        key = int(keys_before[-1]) if len(keys_before) else 0
        self._wanted_pts = int(self._index.pts[number])
        if not key <= self._next <= number:
            self._frames = self._decode_from(key)
        self._next = len(self._index.pts)
        try:
            pts, frame = next(found for found in self._frames if found[0] >= self._wanted_pts)
            if pts != self._wanted_pts:
                raise StopIteration
        except (av.FFmpegError, StopIteration) as error:
            raise CorruptError(f"frame {number} of {self._name} does not decode") from error
        self._next = number + 1
        return frame

    def _decode_from(self, key: int) -> Iterator[tuple[int, av.VideoFrame]]:
        """Frames with their timestamps. Of those before the wanted one, some are left out."""
        container, packets = self._packets_from(key)
        decoder, counted = container.streams.video[0].codec_context, _is_unstamped(container)
        # In H.264, no frame depends on one that is marked as no reference.
        may_skip, stamps = decoder.name == "h264" and not counted, iter(self._index.pts[key:])
        for packet in packets:
            if packet.is_corrupt and packet.pts not in self._index.pts:
                continue  # where the file was cut
            is_early = may_skip and packet.pts is not None and packet.pts < self._wanted_pts
            decoder.skip_frame = "NONREF" if is_early else "DEFAULT"
            for frame in packet.decode():
                assert isinstance(frame, av.VideoFrame)
                if (pts := next(stamps, None) if counted else frame.pts) is not None:
                    yield pts, frame

    def _packets_from(self, key: int) -> tuple[av.container.InputContainer, Iterator[Any]]:
        # Some containers seek too far, so fall back on the key frame before, then on the start.
        starts = self._keys[self._keys <= key][:-3:-1] if key or self._container else ()
        with suppress(av.FFmpegError):
            for start in starts:
                container = self._container or self._reopen()
                container.seek(int(self._index.pts[start]), stream=container.streams.video[0])
                packets = container.demux(video=0)
                for packet in packets:
                    if packet.pts == self._index.pts[key]:
                        return container, chain([packet], packets)
                    is_past = packet.pts is not None and packet.pts > self._index.pts[key]
                    if is_past and packet.is_keyframe:
                        break
        container = self._reopen()
        return container, container.demux(video=0)

    def _reopen(self) -> av.container.InputContainer:
        self._file.seek(0)
        self._container = open_container(self._file)
        return self._container


def decoded(video: EncodedVideo) -> Iterator[Frame]:
    with video.path.open("rb") as file:
        reader = VideoReader(file, video.frames, video.path.name)
        for number, t in enumerate(video.frames.t.tolist()):
            yield Frame(t, reader[number])


def write_video(
    path: Path, frames: Iterable[Image], rate_hz: Fraction | int, crf: int = 20
) -> None:
    """Write RGB frames of even size as H.264."""
    with av.open(str(path), "w") as container:
        # One thread makes the bytes the same on every machine and run.
        options = {"crf": str(crf), "preset": "veryfast", "threads": "1"}
        stream = container.add_stream("libx264", rate_hz, options=options)
        assert isinstance(stream, av.VideoStream)
        for number, pixels in enumerate(frames):
            if number == 0:
                stream.height, stream.width = pixels.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
