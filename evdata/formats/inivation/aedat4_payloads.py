"""What an AEDAT4 packet holds: events, a frame, IMU samples or triggers, as FlatBuffers."""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from flatbuffers import number_types
from flatbuffers.table import Table
from numpy.typing import NDArray

from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.samples import TRIGGER, Frame, Kind, Rows, Times
from evdata.formats.inivation import common
from evdata.formats.source import UNKNOWN_SIZE, Packet, Payload

EVENT = np.dtype({"names": list("txyp"), "formats": ["<i8", "<u2", "<u2", "u1"], "itemsize": 16})
_CHANNELS_BY_FRAME_FORMAT = {0: 1, 16: 3, 24: 4}

TRIGGERS = [
    *((common.RESET, 1), (common.EDGE, 1), (common.EDGE, 0), (common.PULSE, 1)),
    *(
        (channel, v)
        for channel in (common.GENERATOR, common.READOUT, common.EXPOSURE)
        for v in (1, 0)
    ),
]
"""The channel and value of each of DV's trigger types."""


class Fields:
    """A FlatBuffers table, read by field number."""

    def __init__(self, data: bytes, pointer: int) -> None:
        self._table = Table(data, pointer + struct.unpack_from("<I", data, pointer)[0])

    def number(self, field: int, kind: Any = number_types.Int64Flags, default: int = 0) -> Any:
        return self._table.GetSlot(4 + 2 * field, default, kind)

    def array(self, field: int, dtype: Any) -> Any:
        start, count = self._vector(field)
        return np.frombuffer(self._table.Bytes, dtype, count, start)

    def tables(self, field: int) -> list["Fields"]:
        start, count = self._vector(field)
        return [Fields(self._table.Bytes, start + 4 * i) for i in range(count)]

    def _vector(self, field: int) -> tuple[int, int]:
        offset = self._table.Offset(4 + 2 * field)
        return (self._table.Vector(offset), self._table.VectorLen(offset)) if offset else (0, 0)


def joined(packets: list[tuple[str, Any]]) -> list[Packet]:
    """Each camera's events as one block, since packets are often small."""
    cameras: dict[str, list[Rows]] = {}
    others: list[Packet] = []
    for name, payload in packets:
        if getattr(payload, "dtype", None) is EVENT:
            cameras.setdefault(name, []).append(payload)
        else:
            others.append((name, payload))
    for name, blocks in cameras.items():
        events, done = Events.allocate(sum(map(len, blocks)), UNKNOWN_SIZE), 0
        for rows in blocks:
            _unpack(rows.view("<i8"), *events[done:].columns)
            done += len(rows)
        others.append((name, events))
    return others


@kernel
def _unpack(
    words: NDArray[np.int64],
    t: Times,
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
) -> None:
    for i in range(len(words) // 2):
        address = words[2 * i + 1]
        t[i], x[i], y[i], p[i] = words[2 * i], address, address >> 16, address >> 32 & 0xFF != 0


def _frame(packet: Fields) -> Frame:
    pixel_format = packet.number(5, number_types.Int8Flags)
    if pixel_format not in _CHANNELS_BY_FRAME_FORMAT:
        raise FormatError(f"its frames have OpenCV type {pixel_format}; evdata reads 8-bit frames")
    channels = _CHANNELS_BY_FRAME_FORMAT[pixel_format]
    width, height = (packet.number(field, number_types.Int16Flags) for field in (6, 7))
    pixels = packet.array(10, "u1").reshape(height, width, channels)
    # Older files give the exposure's two ends; newer ones stamp its start and give its length.
    opened, closed = packet.number(3), packet.number(4)
    middle = (opened + closed) // 2 if closed else packet.number(0) + packet.number(11) // 2
    return Frame(middle, pixels[..., 0] if channels == 1 else pixels[..., 2::-1])


def _imu(packet: Fields) -> Rows:
    samples = packet.tables(0)
    motion = [[s.number(axis, number_types.Float32Flags) for axis in range(2, 8)] for s in samples]
    times = [sample.number(0) for sample in samples]
    return common.imu_rows(times, *np.hsplit(np.reshape(motion, (-1, 6)), 2))


def _triggers(packet: Fields) -> Rows:
    pulses = packet.tables(0)
    return np.array(
        [(p.number(0), *TRIGGERS[p.number(1, number_types.Uint8Flags)]) for p in pulses], TRIGGER
    )


PARSERS: dict[Kind, Callable[[Fields], Payload]] = {
    "events": lambda packet: packet.array(0, EVENT),
    "frames": _frame,
    "imu": _imu,
    "triggers": _triggers,
}
