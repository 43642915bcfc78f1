"""diff, revert, remove, trim, copy and gc."""

import multiprocessing
import shutil
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import evdata
from benchmarks import versions as checks
from evdata import EvdataError, make_boxes, stages
from evdata.core.camera import Camera
from evdata.core.clock import Clock
from evdata.core.rig import Rig
from evdata.store import copying, gc
from evdata.store.change import Change
from evdata.store.events import writer as event_writer
from evdata.store.storage import LocalStorage
from evdata.store.takes.records import Take
from tests.support import command, random_events, raw_file, snapshot, square_frames, video_file


def commit(location, name, **entries):
    change = Change({name: {key.replace("__", "/"): value for key, value in entries.items()}})
    evdata.open(location).commit(change, "test")


def add(location, name, seed):
    file = raw_file(location.parent / f"{seed}.raw", random_events(seed))
    stages.ingest(location, name, [file])


def rig(focal=100.0, baseline=0.05):
    lens = Camera(model="radtan", size=(160, 120), focal=(focal, focal), centre=(80, 60))
    shifted = np.eye(4)
    shifted[0, 3] = baseline
    poses = {"events": np.eye(4).tolist(), "rgb": shifted.tolist()}
    return Rig(cameras={"events": lens, "rgb": lens}, camera_from_rig=poses)


def calibrate(location, value):
    evdata.open(location).commit(Change(rigs={"default": value}), "calibrate")


def shards(location):
    return sorted(location.glob("recordings/*/events/*/*/c.*"))


@pytest.fixture
def tomorrow(monkeypatch):
    """Moves gc's and copy's clock, but not the files'."""

    class Later:
        @staticmethod
        def time():
            return time.time() + 25 * 3600

    return lambda: [monkeypatch.setattr(module, "time", Later) for module in (gc, copying)]


def test_diff_names_recordings_calibration_and_boxes(pair):
    boxes = make_boxes(t=[0, 0, 0, 10, 10], x=[0, 30, 60, 0, 30], y=0, w=10, h=10)
    evdata.open(pair)["take"].write_labels("events", boxes, ["drone", "bird"])
    add(pair, "old", 1)
    calibrate(pair, rig())
    stages.tag(pair, "v1")
    later = make_boxes(t=[0, 0, 10, 10, 10], x=[2, 30, 0, 30, 90], y=0, w=10, h=10)
    later["class_id"] = [1, 0, 1, 1, 1]
    evdata.open(pair)["take"].write_labels("events", later, ["bird", "drone"])
    stages.remove(pair, "old")
    add(pair, "new", 2)
    calibrate(pair, rig(110, 0.053))
    commit(pair, "take", meta__day="tue")

    found = stages.diff(pair, "v1")
    assert (found["added"], found["removed"]) == (["new"], ["old"])
    counts = {"added": 1, "moved": 1, "reclassed": 1, "removed": 1, "frames": 0}
    assert found["changed"] == {"take": {"labels/events": counts, "meta/day": "none -> tue"}}
    assert "100.0 -> 110.0 px" in found.summary
    assert "rgb moved 3.0 mm and 0.00 deg" in found.summary
    assert stages.diff(f"{pair}@v1").summary == found.summary
    assert stages.diff(f"{pair}@v1", pair).summary == found.summary
    assert stages.diff(pair)["changed"] == {"take": {"meta/day": "none -> tue"}}


def test_a_recording_removed_after_a_tag_stays_in_the_tag(pair, tomorrow):
    stages.tag(pair, "v1")
    held = checks.contents(f"{pair}@v1")
    stages.remove(pair, "take")
    tomorrow()
    assert stages.gc(pair, expire_days=0)["deleted"] == []
    assert list(evdata.open(pair)) == []
    assert checks.contents(f"{pair}@v1") == held
    stages.revert(pair, "v1")
    assert checks.contents(str(pair)) == held
    assert stages.revert(pair, "v1").status == "unchanged"


def test_a_late_commit_does_not_bring_back_a_removed_recording(pair):
    late = evdata.open(pair)
    stages.remove(pair, "take")
    with pytest.raises(EvdataError, match="another writer removed take"):
        late.commit(Change({"take": {"meta/day": "tue"}}), "late")


def test_a_commit_whose_answer_was_lost_keeps_its_parts(pair, monkeypatch):
    create = LocalStorage.create
    monkeypatch.setattr(LocalStorage, "create", lambda *given: create(*given) and create(*given))
    add(pair, "second", 1)
    assert list(checks.contents(str(pair))) == ["second", "take"]


def test_gc_during_an_import_loses_nothing(pair, tmp_path, monkeypatch):
    seal, results = event_writer._OpenPart.seal, []

    def sealed_then_gc(*given):
        part = seal(*given)
        results.append(stages.gc(pair))
        return part

    monkeypatch.setattr(event_writer._OpenPart, "seal", sealed_then_gc)
    add(pair, "second", 1)
    assert results[0]["spared_bytes"] > 0
    assert list(checks.contents(str(pair))) == ["second", "take"]


def test_gc_deletes_old_leftovers_and_nothing_else(pair, tomorrow):
    part = next(pair.glob("recordings/take/events/*"))
    commit(pair, "open", take=Take(started="", devices={}))
    with pytest.raises(EvdataError, match="still being recorded"):
        stages.remove(pair, "open")
    shutil.copytree(part, pair / "recordings/open/events" / part.name)
    (pair / "recordings/take/notes.txt").write_text("mine")
    before = snapshot(pair)
    shutil.copytree(part, part.with_name("0" * 16))
    (pair / "records" / f".{'0' * 16}").write_text("half")
    assert stages.gc(pair)["deleted"] == []
    tomorrow()
    planned = stages.gc(pair, dry_run=True)["deleted"]
    assert len(planned) == 2
    assert stages.gc(pair)["deleted"] == planned
    assert snapshot(pair) == before


def test_expired_versions_free_their_data_and_cannot_come_back(pair):
    add(pair, "mistake", 1)
    stages.remove(pair, "mistake")
    pinned = evdata.open(f"{pair}@2")
    assert stages.gc(pair, grace_hours=0)["deleted"] == []
    assert stages.gc(pair, grace_hours=0, expire_days=1)["deleted"] == []
    assert stages.gc(pair, grace_hours=0, expire_days=0)["bytes"] > 0
    assert not (pair / "recordings/mistake").exists()
    assert stages.gc(pair, expire_days=0)["version"] == 4
    for attempt in (lambda: stages.revert(pair, "2"), lambda: pinned.history.tag("late", 2)):
        with pytest.raises(EvdataError, match="was expired"):
            attempt()
    assert not pinned.history.tags()
    assert list(checks.contents(str(pair))) == ["take"]


def test_gc_stops_at_a_lost_version_file(pair):
    for seed in range(3):
        add(pair, f"take-{seed}", seed)
    (pair / "versions/00000002.json").unlink()
    before = snapshot(pair)
    with pytest.raises(EvdataError, match=r"00000002\.json is missing"):
        stages.gc(pair, grace_hours=0)
    assert snapshot(pair) == before


def test_a_deleted_chunk_and_a_flipped_byte_fail_reading_verify_and_copy(dataset, tmp_path):
    for seed, name in enumerate(["deleted", "flipped", "good"]):
        add(dataset, name, seed)
    deleted, flipped = (
        next(dataset.glob(f"*/{n}/*/*/address/c.*")) for n in ("deleted", "flipped")
    )
    deleted.unlink()
    data = bytearray(flipped.read_bytes())
    data[200] ^= 1
    flipped.write_bytes(data)
    for name in ("deleted", "flipped"):
        with pytest.raises(EvdataError, match="restore"):
            evdata.open(dataset)[name]["events"].window(0, 10**6)
    with pytest.raises(EvdataError, match=r"deleted/.* is missing.*flipped/.* is damaged"):
        stages.verify(dataset)
    with pytest.raises(EvdataError, match="2 of 3 recordings failed"):
        stages.copy(dataset, tmp_path / "copy")
    assert list(checks.contents(str(tmp_path / "copy"))) == ["good"]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "ts"])
def test_trimming_keeps_exactly_what_lies_in_the_stretch(dataset, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(event_writer, "PART_EVENTS", 1 << 14)
    events = random_events(0, 70_000, (160, 120), span_us=2_000_000, start=5_000_000)
    frames = square_frames([(10 + 2 * n, 50) for n in range(50)])
    video = video_file(tmp_path / f"take.{suffix}", frames, rotation=90 * (suffix == "mp4"))
    stages.ingest(dataset, "take", [raw_file(tmp_path / "take.raw", events), video])
    with pytest.raises(EvdataError, match="not synced"):
        stages.trim(dataset, "take", start=0.5)
    commit(dataset, "take", clocks__rgb=Clock(method="given", offset_us=5_000_000, drift_ppm=50))
    stages.label_detect(dataset, detector="motion")
    old = evdata.open(dataset)["take"]

    stages.trim(dataset, "take", start=0.45, end=1.5)
    new, (t0, t1) = evdata.open(dataset)["take"], events.t[0] + np.array([450_000, 1_500_000])
    wanted = (t0 <= events.t) & (events.t < t1)
    for kept, column in zip(new["events"].window(0, 10**8).columns, events.columns, strict=True):
        assert np.array_equal(kept, column[wanted])
    assert {p.path for p in new["events"].record.parts} & {
        p.path for p in old["events"].record.parts
    }
    numbers = np.flatnonzero((t0 <= old["rgb"].times) & (old["rgb"].times < t1))
    assert np.array_equal(new["rgb"].times, old["rgb"].times[numbers])
    for number in np.random.default_rng(0).permutation(len(numbers)):
        assert np.array_equal(new["rgb"][number], old["rgb"][numbers[number]])
    if suffix != "avi":
        assert new["rgb"].record.parts[0].attributes["kind"] == "video"
    assert np.array_equal(new.labels["rgb"].times, new["rgb"].times)
    assert not new.labels.stale("rgb")
    assert stages.trim(dataset, "take", start=0.45, end=1.5).status == "unchanged"
    with pytest.raises(EvdataError, match="nothing in that stretch"):
        stages.trim(dataset, "take", start=9)


def test_copy_adds_what_is_missing_and_keeps_what_is_there(pair, tmp_path):
    lab = tmp_path / "lab"
    add(lab, "own", 1)
    add(pair, "other", 2)
    commit(pair, "take", meta__day="tue")
    assert stages.copy(pair, lab, where={"day": "tue"})["copied"] == ["take"]
    commit(lab, "take", meta__day="wed")
    evdata.open(pair)["take"].write_labels("events", make_boxes(t=0, x=0, y=0, w=1, h=1))
    result = stages.copy(pair, lab)
    assert "keeps its own meta/day" in result.summary
    assert checks.contents(str(lab)).items() >= checks.contents(str(pair)).items()
    assert (list(evdata.open(lab)), evdata.open(lab)["take"].meta) == (
        ["other", "own", "take"],
        {"day": "wed"},
    )
    assert stages.copy(pair, lab).status == "unchanged"
    add(pair, "own", 3)
    with pytest.raises(EvdataError, match="other data as own"):
        stages.copy(pair, lab, "own")


@pytest.mark.parametrize("own", [None, rig(200)])
def test_copy_gives_no_recording_another_rigs_calibration(pair, tmp_path, own):
    lab = tmp_path / "lab"
    add(lab, "own", 1)
    calibrate(pair, rig(100))
    if own:
        calibrate(lab, own)
    stages.copy(pair, lab)
    assert [r.known_rig for r in evdata.open(lab).values()] == [own, rig(100)]
    assert stages.copy(pair, lab).status == "unchanged"


def test_copy_resumes_but_not_from_what_gc_may_be_deleting(pair, tmp_path, tomorrow):
    def interrupted(name):
        total = stages.copy(pair, tmp_path / name)["files"]
        shutil.rmtree(tmp_path / name / "versions")
        shards(tmp_path / name)[0].write_bytes(b"cut")
        return total

    interrupted("soon")
    total = interrupted("late")
    assert stages.copy(pair, tmp_path / "soon")["files"] == 1
    tomorrow()
    assert stages.copy(pair, tmp_path / "late")["files"] == total
    assert len(stages.gc(tmp_path / "late")["deleted"]) == 2
    for name in ("soon", "late"):
        assert checks.contents(str(tmp_path / name)) == checks.contents(str(pair))


def test_a_record_cannot_name_a_place_outside_its_dataset(pair, tmp_path):
    dataset = evdata.open(pair)
    history, record = dataset.history, dataset.record("take")
    stream = record.streams["events"]
    outside = stream.parts[0].model_copy(update={"path": "../outside/part"})
    for name, bad in [
        ("../take", record),
        ("take", record.with_entry("streams/../events", stream)),
        (
            "take",
            record.with_entry("streams/events", stream.model_copy(update={"parts": (outside,)})),
        ),
    ]:
        buckets = dict.fromkeys(dataset.root.buckets, history.put({name: history.put(bad)}))
        head = history.root(history.latest())
        history.advance(head.model_copy(update={"buckets": buckets}), "bad")
        with pytest.raises(EvdataError, match="is damaged"):
            stages.copy(pair, tmp_path / "copy")
        assert not (tmp_path / "copy").exists()


def test_a_kill_leaves_a_valid_dataset(tmp_path):
    # The check forks, which is only safe in a process that has started no threads.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        assert all(fresh.submit(checks.kills, tmp_path, 11).result().values())


def test_a_one_box_edit_is_small(pair):
    assert checks.one_box_edit(pair, 20_000) < 100_000


def test_opening_reads_few_files_however_long_the_history(pair, monkeypatch):
    checks.grow(pair, 100)
    read, keys = LocalStorage.read, []
    monkeypatch.setattr(LocalStorage, "read", lambda s, key: keys.append(key) or read(s, key))
    assert evdata.open(pair)["take-0050"].meta == {"number": "50"}
    assert len(keys) == 3
    assert [each["version"] for each in stages.log(pair, last=2)["versions"]] == [100, 99]


def test_remove_needs_a_name(pair):
    result = command("remove", pair)
    assert result.returncode and len(result.stderr.splitlines()) == 1
