"""Whatever ends a take, all but its last second reads back. EVDATA_KILLS=50 tries harder."""

import errno
import io
import os
import random
import shutil
import signal
import time
from pathlib import Path

import pytest
import zarr

import evdata
from evdata import stages
from evdata.core.errors import EvdataError
from evdata.store.change import Change
from evdata.store.storage import LocalStorage
from evdata.store.takes import sealing
from tests.capture.rigs import Scripted, bad_intervals, packets_kept, record, start_recorder

PACKETS_A_SECOND = 100


def stopped(dataset, number, after_s):
    """Signal a recorder, and return how many packets it had been given."""
    with start_recorder(dataset) as process:
        first = process.stdout.readline()
        time.sleep(after_s)
        process.send_signal(number)
        return int([first, *process.stdout][-1]), process.wait()


@pytest.fixture(scope="module")
def _killed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("killed") / "dataset"
    stopped(folder, signal.SIGKILL, 1.7)
    return folder


@pytest.fixture
def killed(_killed, dataset):
    return shutil.copytree(_killed, dataset)


@pytest.mark.parametrize("seed", range(int(os.environ.get("EVDATA_KILLS", 2))))
def test_a_killed_take_opens(dataset, seed, record_property):
    given, _ = stopped(dataset, signal.SIGKILL, random.Random(seed).uniform(0, 3))
    recording = evdata.open(dataset)["take"]
    record_property("lost_ms", 10 * (lost := given - packets_kept(recording)))
    assert lost < PACKETS_A_SECOND
    assert recording.record.take.state == "interrupted"
    stages.verify(dataset)
    assert not list((dataset / ".takes").iterdir())


def test_ctrl_c_loses_nothing(dataset):
    given, code = stopped(dataset, signal.SIGINT, 0.7)
    recording = evdata.open(dataset)["take"]
    assert packets_kept(recording) >= given
    assert (code, recording.record.take.state) == (0, "complete")


def test_a_running_take_is_left_alone(dataset):
    with start_recorder(dataset) as process:
        process.stdout.readline()
        assert evdata.open(dataset)["take"].record.take.state == "open"
        process.terminate()
        process.stdout.read()
    assert evdata.open(dataset)["take"].record.take.state == "complete"


def test_a_sealed_take_is_plain_zarr(killed):
    for stream in evdata.open(killed)["take"].record.streams.values():
        for part in stream.parts:
            group = zarr.open_group(killed / part.path, mode="r")
            assert part.count in {len(array[:]) for _, array in group.arrays()}


def test_a_power_cut_loses_only_what_the_drive_lacked(killed, tmp_path):
    whole = packets_kept(evdata.open(shutil.copytree(killed, tmp_path / "whole"))["take"])
    for shard in killed.glob(".takes/take/recordings/take/*/*/*/c.0*"):
        if not (shard.parent / "zarr.json").exists():
            shard.write_bytes(shard.read_bytes()[:-100] + bytes(100))
    with (killed / ".takes/take/journal").open("ab") as journal:
        journal.write(b'Segment {"str\0\0\0')
    assert whole - PACKETS_A_SECOND < packets_kept(evdata.open(killed)["take"]) < whole
    stages.verify(killed)


def test_a_take_outlives_the_version_that_began_it(killed):
    dataset = evdata.open(killed)
    dataset.commit(Change({"take": {"take": None}}), "as a revert would")
    sealing.seal_abandoned(dataset)
    assert packets_kept(dataset["take"]) > PACKETS_A_SECOND / 2


def test_gc_spares_an_abandoned_take(killed):
    stages.gc(killed, grace_hours=0)
    assert packets_kept(evdata.open(killed)["take"]) > PACKETS_A_SECOND / 2


def test_sealing_can_itself_be_interrupted(killed, tmp_path, monkeypatch):
    whole = packets_kept(evdata.open(shutil.copytree(killed, tmp_path / "whole"))["take"])
    with monkeypatch.context() as patch:
        patch.setattr(sealing, "joined", lambda _: os.write(-1, b""))
        with pytest.raises(EvdataError, match="take is intact"):
            evdata.open(killed)["take"]
    assert packets_kept(evdata.open(killed)["take"]) == whole
    stages.verify(killed)


@pytest.mark.parametrize("room", [2_500_000, 3_300_000])
def test_a_full_disk_ends_the_take_and_keeps_it(dataset, monkeypatch, room):

    class Bounded(io.FileIO):
        def write(self, data):
            used = sum(path.stat().st_size for path in dataset.rglob("*/c.0*"))
            used += sum(path.stat().st_size for path in dataset.glob(".takes/*/reserve"))
            if (free := room - used) <= 0:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return super().write(data[:free])

    def begin(storage, key):
        (path := Path(storage.location, key)).parent.mkdir(parents=True, exist_ok=True)
        return io.BufferedWriter(Bounded(path, "x"))

    monkeypatch.setattr(LocalStorage, "begin", begin)
    with pytest.raises(EvdataError, match=r"interrupted: .* No space left on device; it keeps"):
        record(dataset, Scripted(paced=True))
    recording = evdata.open(dataset)["take"]
    assert packets_kept(recording) > 0
    assert sum(part.bytes for part in recording.record.parts) > 0.8 * (room - 2_200_000)
    assert recording.record.take.state == "interrupted"
    stages.verify(dataset)


def test_an_unplugged_camera_stops_no_other(dataset):
    with pytest.raises(EvdataError, match=r"other\.events failed: its cable was pulled"):
        record(dataset, Scripted(packets=80, paced=True), Scripted(packets=20, fails=True))
    recording = evdata.open(dataset)["take"]
    assert packets_kept(recording) == 80
    assert len(recording["other.events"]) == 20 * 700
    (gone,) = (bad for bad in bad_intervals(dataset, "unplugged") if bad.stream == "other.events")
    assert gone.t1 - gone.t0 > 500_000
    stages.verify(dataset)
