"""AEDAT 1 to 3.1, beyond their events."""

import struct

import numpy as np
import pytest

import evdata
from evdata import EvdataError, stages
from tests.formats import specimens
from tests.formats.specimens import SIZE, aedat2_bytes, aedat3_packet, davis_records
from tests.support import random_events, real

EVENTS = random_events(0, 2000, SIZE)
PIXELS = np.random.default_rng(0).integers(0, 200, SIZE[::-1], np.uint8)


def ingested(path, data, dataset):
    path.write_bytes(data)
    stages.ingest(dataset, "take", path)
    return evdata.open(dataset)["take"]


def readout(t, cycle, levels):
    rows, columns = np.indices(levels.shape)
    addresses = 1 << 31 | rows << 22 | columns << 12 | cycle << 10 | levels[::-1]
    return [(address, t) for address in addresses.T.ravel().tolist()]


def test_aedat2_frames_imu_and_triggers_among_events(tmp_path, dataset):
    reset = np.full(PIXELS.shape, 900)
    frame = readout(200_000, 0, reset) + readout(210_000, 1, reset - 4 * PIXELS.astype(int))
    values = [4096, -4096, 0, 77, 0, 0, 5898]
    imu = [
        (1 << 31 | code << 28 | (v & 0xFFFF) << 12 | 3 << 10, 5) for code, v in enumerate(values)
    ]
    edges = [(1 << 10 | 3, 6), (1 << 10 | 2, 7)]
    records = imu[3:] + imu + edges + davis_records(EVENTS) + frame[:50_000] + frame
    recording = ingested(tmp_path / "a", aedat2_bytes(records), dataset)
    assert recording["events"].window(0, 10**6) == EVENTS
    assert recording["rgb"].times.tolist() == [205_000]
    assert np.array_equal(recording["rgb"][0], PIXELS)
    assert recording["rgb"].record.source.notes[0] == "left out 1 incomplete frame"
    ((_, acceleration, turning),) = recording["imu"].rows
    np.testing.assert_allclose([*acceleration, *turning], [9.80665, -9.80665, 0, 0, 0, np.pi], 1e-3)
    assert recording["triggers"].rows.tolist() == [(6, 0, 1), (7, 0, 0)]


def test_the_real_imu_feels_gravity(dataset):
    stages.ingest(dataset, "take", real("events/disk_davis240.aedat"))
    ours = evdata.open(dataset)["take"]["imu"].rows
    assert np.median(np.linalg.norm(ours["acceleration"], axis=1)) == pytest.approx(9.8, abs=0.6)


@pytest.mark.parametrize(("write", "wrap"), [("AEDAT2", 2**32), ("AEDAT3.1", 2**31)])
def test_a_clock_that_wraps(tmp_path, write, wrap):
    events = random_events(1, 2000, SIZE, start=wrap - 50_000)
    specimens.WRITERS[write](tmp_path / "a", events)
    assert evdata.read_events(tmp_path / "a") == events


def test_a_header_with_no_chip_is_judged_by_the_addresses_or_refused(tmp_path):
    (tmp_path / "a").write_bytes(aedat2_bytes(davis_records(EVENTS), chip=""))
    assert evdata.read_events(tmp_path / "a") == EVENTS
    corner = EVENTS[EVENTS.x > 100]
    (tmp_path / "a").write_bytes(aedat2_bytes(davis_records(corner), chip=""))
    with pytest.raises(EvdataError, match="names no chip"):
        evdata.read_events(tmp_path / "a")
    assert evdata.read_events(tmp_path / "a", size=SIZE) == corner


def test_a_first_record_that_starts_like_a_header_line(tmp_path):
    events = evdata.Events([10, 2570], [5, 6], [179 - 140, 7], [1, 0], SIZE)
    (tmp_path / "a").write_bytes(aedat2_bytes(davis_records(events)))
    assert evdata.read_events(tmp_path / "a") == events


def test_aedat1(tmp_path):
    (tmp_path / "a").write_bytes(b"#!AER-DAT1.0\r\n" + struct.pack(">HI", 3 << 8 | 2 << 1, 99))
    assert specimens.rows_of(evdata.read_events(tmp_path / "a")) == [(99, 125, 124, 1)]


def test_aedat3_frames_imu_triggers_and_invalid_records(tmp_path, dataset):
    frame = (
        struct.pack("<I8i", 3, 0, 0, 100, 300, *SIZE, 0, 0) + (PIXELS.astype("<u2") << 8).tobytes()
    )
    packets = [
        aedat3_packet(1, [struct.pack("<Ii", 5 << 17 | 6 << 2 | 2 | ok, 7) for ok in (0, 1)]),
        aedat3_packet(2, [frame]),
        aedat3_packet(3, [struct.pack("<Ii7f", 1, 8, 0, 1, 0, 180, 0, 0, 30)], overflow=1),
        aedat3_packet(0, [struct.pack("<Ii", kind << 1 | 1, 9) for kind in (0, 2, 17)]),
        aedat3_packet(12, [bytes(12)]),
    ]
    recording = ingested(tmp_path / "a", specimens.AEDAT3_HEADER + b"".join(packets), dataset)
    assert specimens.rows_of(recording["events"].window(0, 99)) == [(7, 5, 6, 1)]
    assert recording["rgb"].times.tolist() == [200]
    assert np.array_equal(recording["rgb"][0], PIXELS)
    assert recording["imu"].times.tolist() == [2**31 + 8]
    np.testing.assert_allclose(recording["imu"][0]["angular_velocity"], [np.pi, 0, 0])
    assert recording["triggers"].rows.tolist() == [(9, 0, 1), (9, 3, 0)]
