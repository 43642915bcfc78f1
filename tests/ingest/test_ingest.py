import shutil

import cv2
import pytest

import evdata
from evdata import EvdataError, stages
from evdata.formats import registry
from evdata.store import provenance
from tests.formats.test_aedat4 import write_with_dv
from tests.support import random_events, raw_file, snapshot, square_frames, video_file


def test_two_hundred_pairs_with_orphans_a_bad_pair_and_a_rerun(tmp_path, dataset):
    video = video_file(tmp_path / "clip.mp4", square_frames([(0, 0), (4, 4)]))
    for day in ("mon", "tue"):
        for n in range(100):
            raw_file(tmp_path / day / f"{n}.raw", random_events(n, 50))
            shutil.copy(video, tmp_path / day / f"{n}.{'MP4' if n == 5 else 'mp4'}")
    orphans = [
        raw_file(tmp_path / "mon/lone.raw", random_events(0)),
        shutil.copy(video, tmp_path / "tue/stray.mp4"),
    ]
    (tmp_path / "tue/._7.raw").write_bytes(b"\0resource fork")
    (tmp_path / "tue/7.mp4").write_bytes(b"\0 not a video")
    arguments = dataset, "{day}-{n}", [tmp_path / "{day}/{n}.raw", tmp_path / "{day}/{n}.mp4"]

    with pytest.raises(EvdataError, match="1 of 200 recordings failed, first tue-7") as failure:
        stages.ingest(*arguments, meta="site=roof")
    assert failure.value.result["orphans"] == list(map(str, orphans))
    assert len(evdata.open(dataset)) == len(list((dataset / "recordings").iterdir())) == 199
    assert evdata.open(dataset)["mon-5"].meta == {"day": "mon", "n": "5", "site": "roof"}
    assert len(evdata.open(dataset).select("*-1?", {"day": "tue"})) == 10

    shutil.copy(video, tmp_path / "tue/7.mp4")
    again = stages.ingest(*arguments, meta="site=roof")
    assert [name for name, each in again.recordings.items() if each.status == "done"] == ["tue-7"]
    assert evdata.open(dataset).version == 200


def test_a_dry_run_lists_and_writes_nothing(tmp_path, dataset):
    for name in ("a1", "a2", "b1"):
        raw_file(tmp_path / f"{name}.raw", random_events(0))
    result = stages.ingest(dataset, "{name}", tmp_path / "[ac]?.raw", dry_run=True)
    assert list(result.recordings) == ["a1", "a2"]
    assert not dataset.exists()


def test_a_stored_file_is_known_under_another_name(pair, tmp_path):
    before = snapshot(pair)
    result = stages.ingest(
        pair, "take", shutil.copy(tmp_path / "take.raw", tmp_path / "renamed.raw")
    )
    assert (result.status, snapshot(pair)) == ("unchanged", before)


def test_other_data_never_replaces_a_stream(pair, tmp_path):
    before = snapshot(pair)
    with pytest.raises(EvdataError, match="never replaced"):
        stages.ingest(pair, "take", raw_file(tmp_path / "take.raw", random_events(9)))
    assert snapshot(pair) == before


def test_a_failure_in_the_second_file_removes_the_firsts_parts(tmp_path, dataset):
    (tmp_path / "b.txt").write_text("0.1 1 1 1\n0.2 oops\n")
    with pytest.raises(EvdataError, match="line 2"):
        stages.ingest(
            dataset,
            "take",
            [f"a={raw_file(tmp_path / 'a.raw', random_events(0))}", f"b={tmp_path / 'b.txt'}"],
        )
    assert not dataset.exists()


def test_stream_names(tmp_path, dataset):
    left, right = (raw_file(tmp_path / f"{n}.raw", random_events(n), [(5, 0, 1)]) for n in (1, 2))
    stages.ingest(dataset, "stereo", [f"left={left}", f"right={right}"])
    video = video_file(tmp_path / "a.mp4", square_frames([(0, 0)]))
    stages.ingest(dataset, "davis", [video, write_with_dv(tmp_path / "a.aedat4")])
    stereo, davis = evdata.open(dataset)["stereo"], evdata.open(dataset)["davis"]
    assert list(stereo) == ["left", "left.triggers", "right", "right.triggers"]
    assert set(davis) == {"video.rgb", "events", "davis.rgb", "imu", "triggers"}
    assert [davis.clock(name).method for name in ("davis.rgb", "video.rgb")] == [
        "reference",
        "unsynced",
    ]
    with pytest.raises(EvdataError, match="left=PATH right=PATH"):
        stages.ingest(dataset, "unnamed", [left, right])


@pytest.mark.parametrize("name", ["../outside", "a/b", ".hidden", "", "TAKE"])
def test_names_that_are_unsafe_as_folders_are_refused(pair, tmp_path, name):
    before = snapshot(tmp_path)
    with pytest.raises(EvdataError, match=r"cannot name a recording|differ only in case"):
        stages.ingest(pair, name, tmp_path / "take.raw")
    assert snapshot(tmp_path) == before


def test_a_folder_of_other_things_is_not_made_a_dataset(tmp_path):
    with pytest.raises(EvdataError, match="not a dataset"):
        stages.ingest(tmp_path, "take", raw_file(tmp_path / "a.raw", random_events(0)))


def test_records_hold_no_local_path(pair, tmp_path):
    for record in pair.glob("[rv]e*s/*.json"):
        assert tmp_path.name not in record.read_text()
    assert evdata.open(pair)["take"]["events"].record.source.file == "take.raw"


def test_a_changed_file_beside_the_named_one_is_noticed(tmp_path, dataset):
    (tmp_path / "cam").mkdir()
    for number, frame in enumerate(square_frames([(0, 0), (4, 4)])):
        cv2.imwrite(tmp_path / f"cam/{number}.png", frame)
    (tmp_path / "cam_times.txt").write_text("1.0\n1.04\n")
    stages.ingest(dataset, "take", tmp_path / "cam")
    (tmp_path / "cam_times.txt").write_text("2.0\n2.04\n")
    with pytest.raises(EvdataError, match="already has other data"):
        stages.ingest(dataset, "take", tmp_path / "cam")


def test_other_hints_for_a_stored_file_are_refused_where_they_change_its_data(tmp_path, dataset):
    (table := tmp_path / "a.csv").write_text("t,x,y,p\n10,1,1,1\n25,2,2,0\n")
    stages.ingest(dataset, "take", table)
    before = snapshot(dataset)
    assert stages.ingest(dataset, "take", table, time_unit="us").status == "unchanged"
    for hints in ({"time_unit": "ms"}, {"size": "64x48"}):
        with pytest.raises(EvdataError, match="as other options read it"):
            stages.ingest(dataset, "take", table, **hints)
    assert snapshot(dataset) == before


def test_each_file_is_fingerprinted_once(tmp_path, dataset, monkeypatch):
    path, read = raw_file(tmp_path / "a.raw", random_events(0)), []
    for module in (registry, provenance):
        monkeypatch.setattr(module, "fingerprint", lambda file: read.append(file) or "0" * 32)
    stages.ingest(dataset, "take", path)
    assert read == [path]
