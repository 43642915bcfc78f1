"""The packed event layouts that only ROS drivers use. Each decodes many packets at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.model import Size

Ints = NDArray[np.int64]

ROS1_EVENT = np.dtype([("x", "<u2"), ("y", "<u2"), ("sec", "<u4"), ("nsec", "<u4"), ("p", "u1")])
CDR_EVENT = np.dtype(
    {
        "names": ["x", "y", "sec", "nsec", "p"],
        "formats": ["<u2", "<u2", "<u4", "<u4", "u1"],
        "offsets": [0, 2, 6, 10, 14],
        "itemsize": 16,
    }
)
"""In CDR, every event of an array but the first has this layout."""

_TIME_HIGH, _TIME_LOW, _ADDR_X, _ADDR_Y, _VECT_BASE_Y, _VECT_8 = range(6)
_BIT_COUNT = np.bitwise_count(np.arange(256))


def event_array(data: Any, layout: np.dtype[Any], size: Size) -> Events:
    """`dvs_msgs` and its copies: a struct for each event."""
    rows = np.frombuffer(data, layout)
    events = Events.allocate(len(rows), size)
    _event_array(rows, *events.columns)
    return events


def mono(data: Any, ends: Ints, bases_ns: Ints, size: Size) -> Events:
    """64 bits an event. `ends` are the packets' last bytes, and `bases_ns` their time bases."""
    words = np.frombuffer(data, "<i8")
    events = Events.allocate(len(words), size)
    _mono(words, ends // 8, bases_ns, *events.columns)
    return events


def libcaer(data: Any, ends: Ints, bases_ns: Ints, size: Size) -> Events:
    """libcaer's own polarity events: an address, and 31 bits of microseconds."""
    words = np.frombuffer(data, "<i8")
    events = Events.allocate(len(words), size)
    _libcaer(words, ends // 8, bases_ns // 1000, *events.columns)
    return events


class LibcaerCompressed:
    """16-bit words much like EVT3's, by columns. Time starts anew in each packet."""

    def __init__(self) -> None:
        self._address = np.zeros(3, np.int64)

    def __call__(self, data: Any, ends: Ints, bases_ns: Ints, size: Size) -> Events:
        words = np.frombuffer(data, "<u2")
        # Every word writes to the next free place, whether or not it is an event.
        events = Events.allocate(_count_events(words) + 1, size)
        _compressed(words, ends // 2, bases_ns // 1000, self._address, *events.columns)
        return events[:-1]


@kernel
def _event_array(
    rows: NDArray[Any], t: Ints, x: NDArray[Any], y: NDArray[Any], p: NDArray[Any]
) -> None:
    for i in range(len(rows)):
        row = rows[i]
        t[i] = np.int64(row.sec) * 1_000_000 + row.nsec // np.uint32(1000)
        x[i], y[i], p[i] = row.x, row.y, row.p != 0


@kernel
def _mono(
    words: Ints,
    ends: Ints,
    bases_ns: Ints,
    t: Ints,
    x: NDArray[Any],
    y: NDArray[Any],
    p: NDArray[Any],
) -> None:
    start = 0
    for packet, end in enumerate(ends):
        base_us, rest_ns = divmod(bases_ns[packet], 1000)
        for i in range(np.uint64(start), np.uint64(end)):
            t[i] = base_us + np.int64(
                np.uint64((words[i] & 0xFFFFFFFF) + rest_ns) // np.uint64(1000)
            )
        start = end
    for i in range(len(words)):
        x[i], y[i], p[i] = words[i] >> 32 & 0xFFFF, words[i] >> 48 & 0x7FFF, words[i] < 0


@kernel
def _libcaer(
    words: Ints,
    ends: Ints,
    bases_us: Ints,
    t: Ints,
    x: NDArray[Any],
    y: NDArray[Any],
    p: NDArray[Any],
) -> None:
    start = 0
    for packet, end in enumerate(ends):
        base_us, latest = bases_us[packet], 0
        for i in range(np.uint64(start), np.uint64(end)):
            now = words[i] >> 32
            # A small step back is an event that came late, not the counter starting over.
            base_us += (latest - now > 1 << 30) << 31
            t[i], latest = base_us + now, now
        start = end
    for i in range(len(words)):
        x[i], y[i], p[i] = words[i] >> 17 & 0x7FFF, words[i] >> 2 & 0x7FFF, words[i] >> 1 & 1


@kernel
def _count_events(words: NDArray[np.uint16]) -> int:
    count = 0
    for word in words:
        count += (word >> 12 == _ADDR_Y) + (word >> 12 == _VECT_8) * _BIT_COUNT[word & 0xFF]
    return count


@kernel
def _compressed(
    words: NDArray[np.uint16],
    ends: Ints,
    bases_us: Ints,
    address: Ints,
    t: Ints,
    x: NDArray[Any],
    y: NDArray[Any],
    p: NDArray[Any],
) -> None:
    column, row, polarity = address
    start, count = 0, np.uint64(0)
    for packet, end in enumerate(ends):
        base_us, high, low = bases_us[packet], np.int64(0), np.int64(0)
        for word in words[start:end]:
            code, value = word >> 12, np.int64(word & 0xFFF)
            high = value << 12 if code == _TIME_HIGH else high
            low = value if code == _TIME_LOW else low
            column = value & 0x7FF if code == _ADDR_X else column
            now = base_us + high + low
            t[count], x[count], y[count], p[count] = now, column, value & 0x7FF, value >> 11
            count += np.uint64(code == _ADDR_Y)
            if code == _VECT_BASE_Y:
                row, polarity = value & 0x7FF, value >> 11
            elif code == _VECT_8:
                for bit in range(8):
                    t[count], x[count], p[count] = now, column, polarity
                    y[count] = min(row + bit, 0xFFFF)
                    count += np.uint64(value >> bit & 1)
                row += 8
        start = end
    address[0], address[1], address[2] = column, row, polarity
