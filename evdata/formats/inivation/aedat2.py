"""jAER's AEDAT 1 and 2: big-endian pairs of an address and a 32-bit time.

An address is an event, a trigger, or one sample of a frame or of the IMU. Rows count from the
bottom, and the columns of events from the right.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.model import Size
from evdata.core.samples import TRIGGER, Rows, Times, make_rows
from evdata.formats.blocks import Unwrapper, read_records
from evdata.formats.hints import Hints
from evdata.formats.inivation import common
from evdata.formats.inivation.aedat2_samples import FrameAssembler, ImuAssembler
from evdata.formats.source import Packet, Source, StreamInfo

_Addresses = NDArray[np.uint32]

_DVS128 = 128, 128
_SAMPLE, _EXTERNAL, _DVS128_SYNC = 1 << 31, 1 << 10, 1 << 15
_IMU_CYCLE = 3
_FALLING, _PULSE = 2, 4
_RECORDS_JUDGED = 1 << 18
_UNSEEN_BORDER_PX = 3


def open_aedat2(path: Path, hints: Hints) -> Source:
    header, start = common.read_header(path)
    version = 1 if header.startswith("#!AER-DAT1") else 2
    record = np.dtype([("address", f">u{2 * version}"), ("t", ">u4")])
    stated = re.search(r"AEChip: *([\w.$]+)", header)
    first = np.fromfile(path, record, _RECORDS_JUDGED, offset=start)["address"].astype(np.uint32)
    is_dvs128, size = _camera(path, stated[1] if stated else "", first, hints.size)
    streams = {
        "events": StreamInfo("events", size),
        "rgb": StreamInfo("frames", size),
        "imu": StreamInfo("imu"),
        "triggers": StreamInfo("triggers"),
    }
    source = Source(f"AEDAT{version}", "dvs" if is_dvs128 else "davis", streams)

    def packets() -> Iterator[Packet]:
        unwrap, frames, imu = Unwrapper(), FrameAssembler(size), ImuAssembler(header)
        for records in read_records(path, start, record, source):
            addresses, t = records["address"].astype(np.uint32), unwrap(records["t"].astype("u4"))
            events, others = Events.allocate(len(t), size), np.empty(len(t), np.int32)
            count = _split(addresses, t, is_dvs128, *size, *events.columns, others)
            yield "events", events[:count]
            if len(others := others[: len(t) - count]):
                yield from _other_packets(addresses[others], t[others], frames, imu)
        source.notes += frames.notes + imu.notes

    source.packets = packets()
    return source


def _camera(path: Path, chip: str, addresses: _Addresses, given: Size | None) -> tuple[bool, Size]:
    """Whether the addresses are a DVS128's rather than a DAVIS's, and the sensor's size."""
    if re.search("(?i)dvs128|tmpdiff128", chip) or (
        not chip and addresses.max(initial=0) < 1 << 16
    ):
        return True, _DVS128
    if size := given or common.chip_size(chip):
        return False, size
    if not chip and len(events := addresses[addresses & (_SAMPLE | _EXTERNAL) == 0]):
        extent = (events >> 12 & 0x3FF).max() + 1, (events >> 22).max() + 1
        for size in common.CHIPS.values():
            if all(0 <= unseen <= _UNSEEN_BORDER_PX for unseen in np.subtract(size, extent)):
                return False, size
    raise FormatError(
        f"{path} names {f'the unknown chip {chip}' if chip else 'no chip'}; if its addresses are "
        "a DAVIS's, give the sensor's --size"
    )


@kernel
def _split(
    addresses: _Addresses,
    stamps: Times,
    is_dvs128: bool,
    width: int,
    height: int,
    t: Times,
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
    others: NDArray[np.int32],
) -> int:
    """Write the events, and the positions of all else. Return how many events there are."""
    count = np.uint64(0)
    for i in range(len(addresses)):
        address = np.int64(addresses[i])
        if is_dvs128:
            # A set bit means darker, as jAER reads it, though the format's description differs.
            column, row, sign = address >> 1 & 0x7F, address >> 8 & 0x7F, ~address & 1
            is_event = address < _DVS128_SYNC
        else:
            column, row, sign = address >> 12 & 0x3FF, address >> 22, address >> 11 & 1
            is_event = address & (_SAMPLE | _EXTERNAL) == 0
        t[count], x[count], y[count], p[count] = (
            stamps[i],
            width - 1 - column,
            height - 1 - row,
            sign,
        )
        others[np.uint64(i) - count] = i
        count += np.uint64(is_event)
    return int(np.int64(count))


def _other_packets(
    addresses: _Addresses, t: Times, frames: FrameAssembler, imu: ImuAssembler
) -> Iterator[Packet]:
    is_sample = addresses >= _SAMPLE
    is_imu = is_sample & (addresses >> 10 & 3 == _IMU_CYCLE)
    yield "triggers", _triggers(addresses[~is_sample], t[~is_sample])
    yield "imu", imu.feed(addresses[is_imu], t[is_imu])
    is_pixel = is_sample & ~is_imu
    yield from (("rgb", frame) for frame in frames.feed(addresses[is_pixel], t[is_pixel]))


def _triggers(addresses: NDArray[Any], t: Times) -> Rows:
    kind = np.where(addresses & _EXTERNAL, addresses & 7, _PULSE)
    channel = np.where(kind == _PULSE, common.PULSE, common.EDGE)
    return make_rows(TRIGGER, t, channel, kind != _FALLING)
