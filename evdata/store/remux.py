"""Rewrites stored video without encoding it again, so that every pixel stays the same."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO

import av
import numpy as np

from evdata.core.errors import CorruptError
from evdata.core.samples import Frame
from evdata.formats.source import EncodedVideo, VideoIndex
from evdata.formats.video import VideoReader, open_container
from evdata.store import video_part
from evdata.store.frame_stream import FrameWriter
from evdata.store.parts import PartReader, PartWriter
from evdata.store.records import Part

_PLAIN_TAGS = {
    *("compatible_brands", "creation_time", "duration", "encoder", "handler_name", "language"),
    *("major_brand", "minor_version", "software", "vendor_id"),
}


def has_extras(part: PartReader) -> bool:
    """Whether a video holds more than pictures: sound, telemetry, or tags such as a place."""
    with open_container(video_part.as_file(part), export_xmp="1") as container:
        tags = {tag.lower() for tag in (*container.metadata, *container.streams[0].metadata)}
        return len(container.streams) > 1 or not tags <= _PLAIN_TAGS


def remuxed(
    part: PartReader, first: int, stop: int, new_part: Callable[[], PartWriter]
) -> tuple[Part, ...]:
    """Some of a video's frames, with those that they are decoded from and with nothing else."""
    index, writer = video_part.index(part), FrameWriter(new_part)
    original = video_part.reader(part)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "video")
        try:
            kept = _copy_packets(video_part.as_file(part), path, index, first, stop)
            with path.open("rb") as file:
                copy = VideoReader(file, kept, part.part.path)
                ends = 0, stop - first - 1
                is_exact = all(np.array_equal(copy[n], original[first + n]) for n in ends)
        except (av.FFmpegError, CorruptError, LookupError, ValueError):
            is_exact = False
        if is_exact:
            writer.append(EncodedVideo(path, kept))
        else:  # such as AVI with reordered frames, which has no times to cut by
            for number in range(first, stop):
                writer.append(Frame(int(index.t[number]), original[number]))
    return writer.close()


def _copy_packets(
    file: IO[bytes], to: Path, index: VideoIndex, first: int, stop: int
) -> VideoIndex:
    wanted = index.pts[first:stop].tolist()
    key = index.pts[: first + 1][index.is_key[: first + 1]][-1:]
    missing, written = set(wanted), list[int | None]()
    with open_container(file) as source:
        muxer, stream = source.format.name.split(",")[0], source.streams.video[0]
        with av.open(str(to), "w", muxer, container_options={"fflags": "+bitexact"}) as out:
            target = out.add_stream_from_template(stream, opaque=True)
            for packet in source.demux(stream):
                if not missing:
                    break
                if packet.size and (written or not len(key) or packet.pts == key[0]):
                    written.append(packet.pts)
                    missing.discard(packet.pts)
                    packet.stream = target
                    out.mux(packet)
    # A container may count time in its own way, so ask it what became of each timestamp.
    with av.open(str(to), "r") as result:
        stamps = dict(zip(written, (p.pts for p in result.demux(video=0) if p.size), strict=True))
    pts = np.array([stamps[each] for each in wanted], np.int64)
    return VideoIndex(index.t[first:stop], pts, index.is_key[first:stop])
