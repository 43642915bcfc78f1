import errno

import av
import numpy as np
import pytest

import evdata
from evdata import EvdataError, stages
from evdata.core.clock import Clock
from evdata.export.formats import FORMATS, PREVIEW, FileFormat
from evdata.export.sources import as_source
from evdata.formats.tables import text_events
from evdata.store.change import Change
from tests.export.stored import in_split, names_in, rows, store
from tests.formats.labels.label_samples import text_file
from tests.support import command, mot_file, random_events, raw_file, snapshot

START = 6_437_104
SENSOR_FORMATS = [f.name for f in FORMATS if isinstance(f, FileFormat) and f is not PREVIEW]


def test_a_trigger_and_a_box_stay_1_ms_after_a_late_start(dataset, out, tmp_path):
    peer = pytest.importorskip("faery")
    events = evdata.Events(np.add(START, [0, 500, 2000]), [1, 2, 3], [4, 5, 6], [0, 1, 1], (64, 48))
    stages.ingest(dataset, "a", raw_file(tmp_path / "a.raw", events, [(START + 1000, 0, 1)]))
    box = np.array([(START + 1000, 1, 2, 3, 4)], [("t", "i8"), *((side, "f4") for side in "xywh")])
    np.save(tmp_path / "a_bbox.npy", box)
    stages.label_import(dataset, "a", tmp_path / "a_bbox.npy", on="events")
    stages.export(dataset, out / "set", format="prophesee")
    stages.export(dataset, out / "a.raw", format="evt3")

    assert np.load(out / "set/train/a_bbox.npy")["t"].tolist() == [START + 1000]
    for path in (out / "a.raw", out / "set/train/a_td.dat"):
        assert peer.events_stream_from_file(path).to_array()["t"].tolist() == events.t.tolist()
    stages.ingest(dataset, "back", out / "a.raw")
    assert evdata.open(dataset)["back"]["triggers"].times.tolist() == [START + 1000]


@pytest.mark.parametrize("kind", SENSOR_FORMATS)
def test_every_sensor_format_gives_back_the_events(dataset, out, kind):
    events = random_events(1, start=START)
    store(dataset, "my take", events=events, imu=rows("imu", START + 1000 * np.arange(100)))
    result = stages.export(dataset, out, format=kind)
    (name,) = result["files"]
    back = evdata.read_events(out / name)
    assert name.startswith("my take.") and all(map(np.array_equal, back.columns, events.columns))
    holds_imu = kind in ("aedat4", "bag", "mcap")
    assert (f"left out imu of my take: {kind} holds no imu" in result["notes"]) != holds_imu


def test_packets_are_whole_and_in_time_order_on_the_recordings_clock(pair):
    stages.sync(pair, offset_us=5_000_123)
    store(pair, "take", "events", imu=rows("imu", 5_000_000 + 900 * np.arange(1000)))
    recording = evdata.open(pair)["take"]
    packets = list(as_source(recording, list(recording)).packets)
    times = [(name, np.atleast_1d(p["t"] if name == "imu" else p.t)) for name, p in packets]
    assert (np.diff([t[0] for _, t in times]) >= 0).all()
    assert max(np.ptp(t) for _, t in times) < 10_000
    whole = {n: np.concatenate([t for name, t in times if name == n]).tolist() for n in recording}
    assert whole["rgb"] == (5_000_123 + 40_000 * np.arange(25)).tolist()
    assert (len(whole["events"]), len(whole["imu"])) == (3000, 1000)


def test_each_camera_gets_a_file_with_its_own_triggers(dataset, out):
    for side, seed in (("left", 1), ("right", 2)):
        streams = {side: random_events(seed), f"{side}.triggers": rows("triggers", [seed * 1000])}
        store(dataset, "a", **streams)
    assert stages.export(dataset, out, format="evt3")["files"] == ["a.left.raw", "a.right.raw"]
    stages.ingest(dataset, "back", out / "a.right.raw")
    assert evdata.open(dataset)["back"]["triggers"].times.tolist() == [2000]
    with pytest.raises(EvdataError, match="makes 2"):
        stages.export(dataset, out / "one.raw", format="evt3", recording="a")
    stages.export(dataset, out / "one.raw", format="evt3", recording="a", streams="right")
    assert evdata.read_events(out / "one.raw") == random_events(2)


def test_a_preview_shows_synced_cameras_side_by_side_with_their_boxes(pair, out, tmp_path):
    boxes = [(n + 1, 1, 10 + 4 * n, 50, 16, 16) for n in range(25)]
    stages.label_import(pair, "take", mot_file(tmp_path / "a.txt", boxes), on="rgb")
    unsynced = stages.export(pair, out, format="mp4")
    assert unsynced["files"] == ["take.events.mp4", "take.rgb.mp4"]
    stages.sync(pair, offset_us=5_000_000)
    stages.export(pair, out, format="mp4")
    with av.open(out / "take.mp4") as container:
        frames = [(f.time, f.to_ndarray(format="rgb24")) for f in container.decode(video=0)]
    seconds, picture = frames[10]
    assert (len(frames), seconds, picture.shape) == (26, 0.4, (360, 960, 3))
    left = 480 + 3 * 50
    red, green, _ = picture[170, left - 1].astype(int)
    assert green > red + 80 and picture[160:190, left + 8 : left + 40].max() < 70
    assert picture[30:330, :480].max() > 120 > np.median(picture[:, :480])


def test_nothing_is_overwritten_and_the_other_recordings_go_on(dataset, out):
    for name in "abc":
        store(dataset, name, events=random_events(1, 10), entries={"meta/day": name})
    mine = text_file(out / "b.csv", ["mine"])
    with pytest.raises(EvdataError, match=r"2 exported, 1 failed, first b: .*b\.csv exists"):
        stages.export(dataset, out, format="csv")
    assert mine.read_text() == "mine\n"
    store(dataset, "c", entries=in_split("val"))
    assert stages.export(dataset, out, format="csv", where="day=c").status == "unchanged"
    mine.unlink()
    assert stages.export(dataset, out, format="csv").status == "done"
    assert names_in(out) == ["a.csv", "b.csv", "c.csv", "evdata-exports.jsonl"]


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space"), KeyboardInterrupt()])
def test_a_failed_write_leaves_nothing(pair, out, tmp_path, monkeypatch, failure):
    def write_half(path, source):
        path.write_text("t_us,x")
        raise failure

    monkeypatch.setattr(text_events, "write_csv", write_half)
    before = snapshot(tmp_path)
    with pytest.raises(type(failure)):
        stages.export(pair, out / "deep", format="csv")
    assert snapshot(tmp_path) == before


def test_a_calibration_take_is_exported_only_by_name(dataset, out):
    store(dataset, "board", events=random_events(1, 10), entries={"meta/take": "calibration"})
    with pytest.raises(EvdataError, match="calibration take"):
        stages.export(dataset, out, format="csv")
    assert stages.export(dataset, out, format="csv", recording="board")["files"] == ["board.csv"]


def test_a_stored_name_cannot_leave_the_folder(dataset, out):
    recording = store(dataset, "a", events=random_events(1, 10))
    entries = {"streams/events": recording.record.streams["events"]}
    recording.dataset.commit(Change({"../outside": entries}), "as another tool might")
    with pytest.raises(EvdataError, match="is damaged"):
        stages.export(dataset, out, format="csv")
    assert not list(out.parent.glob("outside*"))


@pytest.mark.parametrize(
    ("dest", "options", "message"),
    [
        ("out", {"format": "voc"}, "choose from evt3, .*evfly"),
        ("out", {"format": "csv", "streams": "event"}, "did you mean 'events'"),
        ("out", {"format": "csv", "streams": "rgb"}, "has no events"),
        ("out", {"format": "yolo"}, "no labels"),
        ("out", {"format": "evfly"}, "has no depth"),
        ("take.raw", {"format": "evt3"}, "exists"),
        ("take.raw", {"format": "csv"}, "is a file"),
        ("dataset/out", {"format": "csv"}, "inside the dataset"),
        ("memory://out", {"format": "csv"}, "local folder"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(
    pair, tmp_path, monkeypatch, dest, options, message
):
    monkeypatch.chdir(tmp_path)
    before = snapshot(tmp_path)
    with pytest.raises(EvdataError, match=message):
        stages.export(pair, dest, **options)
    assert snapshot(tmp_path) == before


def test_the_command_says_what_it_wrote_and_left_out(pair, out):
    run = command("export", pair, out, "--format", "csv", "--recording", "ta*")
    lines = ["take.csv: events", "left out rgb of take: csv holds no frames"]
    assert (run.returncode, run.stdout.splitlines()) == (0, lines)


@pytest.mark.parametrize("kind", ["bag", "mcap"])
def test_a_bag_takes_every_stream_of_a_camera_that_started_early(dataset, out, kind):
    depth = [(t, np.full((6, 8), 1500, np.uint16)) for t in (0, 40_000)]
    store(dataset, "a", events=random_events(1), imu=rows("imu", [10, 20]))
    store(
        dataset, "a", "d435", {"clocks/d435": Clock(method="given", offset_us=-7000)}, depth=depth
    )
    stages.ingest(dataset, "back", out / stages.export(dataset, out, format=kind)["files"][0])
    back = evdata.open(dataset)["back"]
    assert (back.depth().times - back["imu"].times[0]).tolist() == [-7010, 32_990]
    assert np.allclose(back.depth()[1], 1.5) and len(back.events()) == 5000
