from datetime import timedelta

import aedat
import dv_processing as dv
import numpy as np
import pytest

import evdata
from evdata import stages
from tests.support import random_events, real

START = 1_700_000_000_000_000
EVENTS = random_events(0, 3000, (64, 48), start=START)
BGR = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)


def write_with_dv(path, compression=dv.CompressionType.LZ4):
    """iniVation's own writer."""
    config = dv.io.MonoCameraWriter.DAVISConfig("DAVIS346_1", EVENTS.size, compression)
    writer = dv.io.MonoCameraWriter(str(path), config)
    for start in range(0, len(EVENTS), 500):
        store = dv.EventStore()
        for t, x, y, p in zip(
            *(c.tolist() for c in EVENTS[start : start + 500].columns), strict=True
        ):
            store.push_back(t, x, y, bool(p))
        writer.writeEvents(store)
    frame = dv.Frame(START + 1000, BGR)
    frame.exposure = timedelta(milliseconds=8)
    writer.writeFrame(frame)
    writer.writeImu(dv.IMU(START + 5, 20, 0, 1, 0, 180, 0, 0, 0, 0, 0))
    writer.writeTrigger(dv.Trigger(START + 7, dv.TriggerType.EXTERNAL_SIGNAL_RISING_EDGE))
    del writer
    return path


@pytest.mark.parametrize("compression", dv.CompressionType.__members__.values())
def test_all_four_streams_of_the_makers_writer(tmp_path, dataset, compression):
    stages.ingest(dataset, "take", write_with_dv(tmp_path / "a.aedat4", compression))
    recording = evdata.open(dataset)["take"]
    assert recording["events"].window(0, 2 * START) == EVENTS
    assert np.array_equal(recording["rgb"][0], BGR[..., ::-1])
    assert recording["rgb"].times.tolist() == [START + 5000]
    np.testing.assert_allclose(recording["imu"][0]["acceleration"], [0, 9.80665, 0])
    np.testing.assert_allclose(recording["imu"][0]["angular_velocity"], [np.pi, 0, 0])
    assert recording["triggers"].rows.tolist() == [(START + 7, 0, 1)]


def test_a_cut_file_gives_up_its_whole_packets(tmp_path, dataset):
    data = write_with_dv(tmp_path / "a.aedat4", dv.CompressionType.NONE).read_bytes()
    (tmp_path / "cut.aedat4").write_bytes(data[:30_000])
    assert "partial" in stages.ingest(dataset, "take", tmp_path / "cut.aedat4").summary
    assert evdata.open(dataset)["take"]["events"].window(0, 2 * START) == EVENTS[:1500]


@pytest.mark.parametrize("name", ["paired/cradle_davis346.aedat4", "events/room_davis346.aedat4"])
def test_real_frames_are_lossless_and_timed_at_mid_exposure(name, dataset):
    theirs = [packet["frame"] for packet in aedat.Decoder(real(name)) if "frame" in packet]
    stages.ingest(dataset, "take", real(name))
    ours = evdata.open(dataset)["take"]["rgb"]
    assert ours.times.tolist() == [
        (f["exposure_begin_t"] + f["exposure_end_t"]) // 2 for f in theirs
    ]
    assert np.array_equal(list(ours), [frame["pixels"] for frame in theirs])
