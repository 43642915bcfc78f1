"""Each writer against a reader that is not ours."""

import aedat
import dv_processing as dv
import numpy as np
import pytest
from evutils.io import EventReader

import evdata
from evdata import Events, stages
from evdata.core.samples import IMU, TRIGGER, Frame
from evdata.formats.inivation.aedat4_writer import write_aedat4
from evdata.formats.prophesee.dat import write_dat
from evdata.formats.prophesee.raw import write_evt3
from evdata.formats.source import Source, StreamInfo
from evdata.formats.tables.text_events import write_csv
from tests.formats.specimens import rows_of
from tests.support import random_events

SIZE = 64, 48
RGB = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)


def source(start):
    events = random_events(0, 100_000, SIZE, span_us=40_000_000, start=start)
    pulses = np.array([(start + n * 1_000_001, 0, n % 2) for n in range(42)], TRIGGER)
    streams = {
        "events": StreamInfo("events", SIZE),
        "rgb": StreamInfo("frames", SIZE),
        "imu": StreamInfo("imu"),
        "triggers": StreamInfo("triggers"),
    }
    packets = [
        ("events", events[:70_000]),
        ("triggers", pulses),
        ("rgb", Frame(start + 5, RGB)),
        ("imu", np.array([(start + 6, (0, 9.80665, 0), (np.pi, 0, 0))], IMU)),
        ("events", events[70_000:]),
    ]
    return Source("", "", streams, iter(packets)), events, pulses


@pytest.mark.parametrize(("write", "name"), [(write_evt3, "a.raw"), (write_dat, "a.dat")])
def test_evutils_reads_prophesees_formats(tmp_path, write, name):
    given, events, _ = source(6_437_104)
    write(tmp_path / name, given)
    theirs = EventReader(tmp_path / name).read_all()
    assert Events(theirs.t, theirs.x, theirs.y, theirs.p, SIZE) == events


def test_evutils_reads_evt3_triggers(tmp_path):
    given, _, pulses = source(6_437_104)
    write_evt3(tmp_path / "a.raw", given)
    _, theirs = EventReader(tmp_path / "a.raw", ext_trigger=True).read_all()
    assert list(zip(theirs.t, theirs.id, theirs.p, strict=True)) == pulses.tolist()


@pytest.mark.parametrize("start", [-5_000_000, 1_700_000_000_000_000])
@pytest.mark.parametrize("write", [write_evt3, write_dat, write_csv, write_aedat4])
def test_any_start_time_comes_back(tmp_path, write, start):
    given, events, _ = source(start)
    write(tmp_path / "a", given)
    assert evdata.read_events(tmp_path / "a") == events


def test_numpy_reads_csv(tmp_path):
    given, events, _ = source(-5)
    write_csv(tmp_path / "a.csv", given)
    theirs = np.loadtxt(tmp_path / "a.csv", np.int64, delimiter=",", skiprows=1)
    assert np.array_equal(theirs.T, events.columns)


def test_the_makers_library_reads_aedat4_and_seeks_in_it(tmp_path, dataset):
    given, events, pulses = source(start := 1_700_000_000_000_000)
    write_aedat4(path := tmp_path / "a.aedat4", given)
    theirs = dv.io.MonoCameraRecording(str(path))
    late = theirs.getEventsTimeRange(start + 30_000_000, start + 35_000_000).numpy().tolist()
    assert late == rows_of(events[slice(*np.searchsorted(events.t - start, [30e6, 35e6]))])
    frame = theirs.getNextFrame()
    assert (frame.timestamp, frame.image.tolist()) == (start + 5, RGB[..., ::-1].tolist())
    (imu,) = theirs.getNextImuBatch()
    assert (imu.accelerometerY, imu.gyroscopeX) == pytest.approx((1, 180))
    assert [pulse.timestamp for pulse in theirs.getNextTriggerBatch()] == pulses["t"].tolist()
    assert sum(len(p.get("events", ())) for p in aedat.Decoder(path)) == len(events)
    stages.ingest(dataset, "take", path)
    assert evdata.open(dataset)["take"]["triggers"].rows.tolist() == pulses.tolist()
