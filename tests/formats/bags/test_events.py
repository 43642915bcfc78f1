import struct

import numpy as np
import pytest

import evdata
from evdata import Events
from evdata.formats.prophesee.evt3_encoder import Encoder
from tests.formats.bags.support import EPOCH_US, SUFFIXES, Recorder, read_all
from tests.support import evt2_bytes, random_events, raw_header

EVENTS = random_events(0, 1000, start=EPOCH_US + 950_000)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("package", ["dvs_msgs", "prophesee_event_msgs", "dv_ros_msgs"])
def test_arrays_of_events(tmp_path, suffix, package):
    bag = Recorder(tmp_path / f"a{suffix}")
    bag.stamped("/dvs/events", f"{package}/EventArray", EPOCH_US, 240, 320, [])
    bag.event_arrays("/dvs/events", EVENTS[:1], package)
    bag.event_arrays("/dvs/events", EVENTS[1:], package)
    assert evdata.read_events(bag.save()) == EVENTS


def test_an_unstated_size_is_the_extent_or_the_hint(tmp_path):
    bag = Recorder(tmp_path / "a.bag")
    bag.event_arrays("/dvs/events", EVENTS, size=(0, 0))
    assert evdata.read_events(bag.save()).size == (EVENTS.x.max() + 1, EVENTS.y.max() + 1)
    assert evdata.read_events(bag.path, size="346x260").size == (346, 260)


def test_zero_header_stamps_leave_events_their_own_times(tmp_path):
    bag = Recorder(tmp_path / "a.bag")
    event = bag.new("dvs_msgs/Event", 1, 2, bag.time(EPOCH_US), True)
    bag.stamped("/dvs/events", "dvs_msgs/EventArray", 0, 24, 32, [event], arrival=EPOCH_US + 900)
    source, streams = read_all(bag.save())
    assert streams["events"].t.tolist() == [EPOCH_US]
    assert source.notes == ["/dvs/events has zero header stamps; its events keep their own times"]


def test_event_times_unwrap_at_32_bits(tmp_path):
    events, bag = random_events(1, 500, start=2**32 - 50_000), Recorder(tmp_path / "a.bag")
    bag.event_arrays("/dvs/events", Events(events.t % 2**32, *events.columns[1:], events.size))
    assert evdata.read_events(bag.save()) == events


def mono(rows, base):
    return b"".join(struct.pack("<IHH", (t - base) * 1000, x, y | p << 15) for t, x, y, p in rows)


def libcaer(rows, base):
    return b"".join(
        struct.pack("<Ii", x << 17 | y << 2 | p << 1 | 1, (t - base) % 2**31) for t, x, y, p in rows
    )


def libcaer_cmp(rows, base):
    words = []
    for number, (t, x, y, p) in enumerate(rows):
        words += [(t - base) >> 12, 1 << 12 | (t - base) & 0xFFF, 2 << 12 | x]
        if number % 2 and y >= 11:
            words += [4 << 12 | p << 11 | y - 11, 5 << 12, 5 << 12 | 1 << 3]
        else:
            words.append(3 << 12 | p << 11 | y)
    return np.array(words, "<u2").tobytes()


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("encode", [mono, libcaer, libcaer_cmp])
def test_packets_with_time_bases(tmp_path, suffix, encode):
    bag, rows = Recorder(tmp_path / f"a{suffix}"), np.column_stack(EVENTS.columns).tolist()
    for number, start in enumerate(range(0, len(rows), 130)):
        part = rows[start : start + 130]
        # libcaer's 31-bit counter starts over in the middle of each packet.
        base = part[0][0] - (2**31 - 5000 if encode is libcaer else 7)
        bag.packet(
            "/cam/events", part[0][0], encode.__name__, encode(part, base), base * 1000, number
        )
    assert evdata.read_events(bag.save()) == EVENTS


def test_a_late_libcaer_event_is_not_a_rollover(tmp_path):
    bag, rows = Recorder(tmp_path / "a.db3"), [(10, 1, 1, 1), (8, 2, 2, 0), (12, 3, 3, 1)]
    bag.packet("/cam/events", EPOCH_US, "libcaer", libcaer(rows, 0))
    assert evdata.read_events(bag.save()).t.tolist() == [8, 10, 12]


@pytest.mark.parametrize("encoding", ["evt2", "evt3"])
def test_sensor_words_keep_the_sensors_clock_across_packets(tmp_path, encoding):
    events, bag = random_events(2, 2000, start=2**24 - 40_000), Recorder(tmp_path / "a.mcap")
    data = evt2_bytes(events).removeprefix(raw_header("2.0", events.size))
    data = Encoder().encode(events) if encoding == "evt3" else data
    for number, start in enumerate(range(0, len(data), 333)):
        bag.packet("/cam/events", EPOCH_US + number, encoding, data[start : start + 333], 0, number)
    bag.image("/cam/image_raw", EPOCH_US, np.zeros((4, 4), "u1"), "mono8")
    source, streams = read_all(bag.save())
    assert streams["events"] == events
    assert source.streams["events"].host_offset_us == EPOCH_US - events.t[0]
    assert source.streams["rgb"].host_offset_us == 0
    assert source.streams["rgb"].clock != source.streams["events"].clock


def test_triggers_share_their_cameras_clock_and_lost_packets_are_told(tmp_path):
    bag, old = Recorder(tmp_path / "a.bag"), "event_array_msgs/EventArray"
    for number in (0, 3):
        data = mono([(500 + number, 1, 2, 1)], 500)
        bag.packet("/cam/events", EPOCH_US, "mono", data, 500_000, number, old)
    pulses = mono([(510, 0, 6, 1), (520, 0, 6, 0)], 500)
    bag.packet("/cam/trigger", EPOCH_US, "trigger", pulses, 500_000, name=old)
    source, streams = read_all(bag.save())
    assert streams["triggers"].tolist() == [(510, 6, 1), (520, 6, 0)]
    assert source.streams["events"].clock == source.streams["triggers"].clock
    assert source.notes == ["/cam/events: 2 packets never reached the recorder"]


def test_two_cameras_in_one_namespace_stay_apart(tmp_path):
    bag = Recorder(tmp_path / "a.db3")
    for side in ("left", "right"):
        bag.packet(f"/cam/events_{side}", EPOCH_US, "mono", mono([(5, 1, 2, 1)], 0))
    left, right = read_all(bag.save())[0].streams.values()
    assert left.clock != right.clock and left.lens != right.lens


def test_an_unknown_encoding_is_named(tmp_path):
    bag = Recorder(tmp_path / "a.bag")
    bag.packet("/cam/events", EPOCH_US, "evt9", b"1234")
    with pytest.raises(evdata.EvdataError, match=r"/cam/events is not read.*'evt9'"):
        evdata.read_events(bag.save())
