"""Frames: raw ones losslessly, a chunk each, and encoded video byte for byte as it came."""

import operator
import os
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evdata.core.errors import FormatError
from evdata.core.labels import Spans, spans_around, within
from evdata.core.samples import Frame, Times
from evdata.formats.source import EncodedVideo
from evdata.store import video_part
from evdata.store.parts import PartWriter
from evdata.store.records import Part
from evdata.store.shards import ArrayWriter
from evdata.store.stream import StreamReader

if TYPE_CHECKING:
    from evdata.formats.video import VideoReader

_PART_BYTES = 1 << 30


class FrameStream(StreamReader):
    """`stream[i]` is an RGB or grey array, taken at `stream.times[i]`."""

    @cached_property
    def own_times(self) -> Times:
        """On the camera's own clock."""
        return np.concatenate([part["t"].rows() for part in self._parts])

    @cached_property
    def times(self) -> Times:
        times = self.clock.to_recording(self.own_times)
        times.flags.writeable = False
        return times

    def numbers_at(self, t: ArrayLike, max_gap_us: int | None = None) -> NDArray[np.int64]:
        """The frame nearest to each time, or -1 where it is stale.

        That is more than `max_gap_us` away, or by default more than half a frame period outside
        the stream or into a gap in it.
        """
        t = np.asarray(t, np.int64)
        numbers = np.searchsorted(self._halfway, t)
        if max_gap_us is None:
            return np.where(within(t, self._spans), numbers, -1)
        return np.where(np.abs(self.times[numbers] - t) <= max_gap_us, numbers, -1)

    def nearest(self, t: int, max_gap_us: int | None = None) -> int | None:
        """As `numbers_at` for one time, with `None` where the frame is stale."""
        number = int(self.numbers_at(t, max_gap_us))
        return None if number < 0 else number

    def __getitem__(self, number: int) -> NDArray[Any]:
        if not -len(self) <= (number := operator.index(number)) < len(self):
            raise IndexError(f"no frame {number} in {self.name}, which has {len(self)}")
        number %= len(self)
        index = 0
        while number >= (count := self.record.parts[index].count):
            number, index = number - count, index + 1
        if self.record.parts[index].attributes["kind"] == "video":
            return self._video(index)[number]
        return self._parts[index]["pixels"].rows(number, number + 1)[0]

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (self[number] for number in range(len(self)))

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_decoders"}

    @cached_property
    def _halfway(self) -> Times:
        return self.times[:-1] + np.diff(self.times) // 2

    @cached_property
    def _spans(self) -> Spans:
        return spans_around(self.times)

    @cached_property
    def _decoders(self) -> dict[tuple[int, int], "VideoReader"]:
        """By process, because a decoder's threads do not survive a fork."""
        return {}

    def _video(self, index: int) -> "VideoReader":
        if (key := (os.getpid(), index)) not in self._decoders:
            self._decoders[key] = video_part.reader(self._parts[index])
        return self._decoders[key]


class FrameWriter:
    def __init__(self, new_part: Callable[[], PartWriter]) -> None:
        self._new_part = new_part
        self._sealed: list[Part] = []
        self._open: tuple[PartWriter, ArrayWriter] | None = None
        self._times: list[int] = []
        self._last: Frame | None = None

    def append(self, payload: Frame | EncodedVideo) -> None:
        if isinstance(payload, EncodedVideo):
            self._sealed.append(video_part.write(self._new_part(), payload))
            return
        self._check(payload)
        pixels = payload.pixels[None]
        if self._open is None:
            part = self._new_part()
            self._open = part, part.array("pixels", pixels.dtype, pixels.shape)
        _, array = self._open
        array.append(pixels)
        self._times.append(payload.t)
        if array.bytes >= _PART_BYTES:
            self.close()

    def close(self) -> tuple[Part, ...]:
        if self._open:
            part, times = self._open[0], self._times
            part.write("t", np.array(times, np.int64))
            self._sealed.append(part.seal(len(times), times[0], times[-1], kind="frames"))
            self._open, self._times = None, []
        return tuple(self._sealed)

    def stop(self) -> None:
        """It has no threads."""

    def _check(self, frame: Frame) -> None:
        last, self._last = self._last, frame
        if last and frame.t <= last.t:
            raise FormatError(
                f"a frame at {frame.t} us follows one at {last.t} us; times must rise"
            )
        if last and frame.pixels.shape != last.pixels.shape:
            raise FormatError(
                f"the frame at {frame.t} us has shape {frame.pixels.shape}, and those before it "
                f"{last.pixels.shape}; a stream has one size"
            )
