"""Image topics, as frames or as depth."""

import re
from collections.abc import Iterable

import numpy as np

from evdata.core.samples import Frame, Kind
from evdata.formats.bags.container import Message
from evdata.formats.bags.fields import Fields, UnsupportedError
from evdata.formats.bags.pixels import Pixels, compressed_image, raw_image
from evdata.formats.bags.topic_reader import Piece, TopicError, TopicReader
from evdata.formats.hints import Hints
from evdata.formats.source import StreamInfo

_MILLIMETRE, _MAX_UNITS = 0.001, 65535
_NOT_DEPTH = re.compile(r"(?<![a-z])(ir|infra|infrared|thermal|disparity|confidence)(?![a-z])")


class ImageReader(TopicReader):
    def __init__(self, head: list[Message], hints: Hints) -> None:
        super().__init__(head, hints)
        _, encoding, pixels = _image(head[0])
        self._form = pixels.shape, pixels.dtype
        self._kind = self._choose_kind(encoding, pixels, hints)
        info = self.streams[self._kind] = StreamInfo(self._kind, (pixels.shape[1], pixels.shape[0]))
        self._scale = hints.depth_scale or _MILLIMETRE
        self._last_frame_us: int | None = None
        if self._kind == "depth":
            if pixels.dtype.kind == "f" and not hints.depth_scale:
                self._scale = _scale_with_room(pixels)
            info.depth_scale = self._scale = head[-1].depth_scale or self._scale
        elif pixels.dtype != np.uint8:
            advice = "; if it is depth, give --depth-scale" if pixels.ndim == 2 else ""
            self._note(f"{self.topic.name}: the upper 8 of its 16 bits are kept{advice}")

    def read(self, message: Message) -> Iterable[Piece]:
        stamp_ns, _, pixels = _image(message)
        if (pixels.shape, pixels.dtype) != self._form:
            raise TopicError(
                f"its images change from {self._form[0]} to {pixels.shape}, or in type"
            )
        t = self._time_us(message, stamp_ns)
        if self._last_frame_us is not None and t <= self._last_frame_us:
            self.skipped[f"frames on {self.topic.name} with a repeated or earlier stamp"] += 1
            return ()
        self._last_frame_us = t
        if self._kind == "frames":
            pixels = pixels if pixels.dtype == np.uint8 else (pixels >> 8).astype(np.uint8)
        elif pixels.dtype.kind == "f":
            pixels = self._in_units(pixels)
        elif message.depth_scale not in (None, self._scale):
            pixels = self._in_units(pixels * message.depth_scale)
        return [(self._kind, Frame(t, pixels))]

    def _choose_kind(self, encoding: str, pixels: Pixels, hints: Hints) -> Kind:
        name = self.topic.name.lower()
        if pixels.ndim == 2 and pixels.dtype in (np.uint16, np.float32):
            said_depth = (
                hints.depth_scale or "depth" in name or encoding in ("16uc1", "32fc1", "z16")
            )
            if said_depth and not _NOT_DEPTH.search(name.rpartition("depth")[2]):
                return "depth"
        if pixels.dtype not in (np.uint8, np.uint16):
            raise UnsupportedError(f"its images are {pixels.dtype}, and not depth")
        return "frames"

    def _in_units(self, metres: Pixels) -> Pixels:
        with np.errstate(all="ignore"):
            units = np.rint(metres / self._scale)
        if (np.isfinite(units) & (units > _MAX_UNITS)).any():
            self._note(
                f"{self.topic.name}: depth past {_MAX_UNITS * self._scale:.1f} m is stored as "
                "unknown; a larger --depth-scale keeps it"
            )
        return np.where((units > 0) & (units <= _MAX_UNITS), units, 0).astype(np.uint16)


def _image(message: Message) -> tuple[int, str, Pixels]:
    fields = Fields(message)
    stamp_ns, _ = fields.header()
    parse = raw_image if message.topic.type == "sensor_msgs/Image" else compressed_image
    return stamp_ns, *parse(fields)


def _scale_with_room(metres: Pixels) -> float:
    """Millimetres, doubled until twice the farthest point fits. Past 1 km is taken for sky."""
    farthest = float(metres[metres < 1000].max(initial=1))
    return _MILLIMETRE * 2 ** max(0, int(np.ceil(np.log2(2 * farthest / _MILLIMETRE / _MAX_UNITS))))
