import json
import subprocess
import sys
import time

import av
import numpy as np
import pytest

import evdata
from evdata import EvdataError, stages
from evdata.tasks.drone.detector import Detector
from tests.support import raw_file, snapshot
from tests.tasks.drone_live.square import SIDE, TOP, left_at, square_events, write_model


def check_on_the_square(detections):
    t, x, y, w = (np.array([each[key] for each in detections]) for key in "txyw")
    np.testing.assert_allclose(x, left_at(t), atol=1)
    np.testing.assert_allclose(y, TOP, atol=1)
    np.testing.assert_allclose(w, SIDE, atol=0.01)


def test_a_file_gives_one_track_and_a_video_without_torch(clip, model, tmp_path):
    traced = ["-X", "importtime", "-m", "evdata"]
    words = ["predict", "drone", clip, "--weights", model, "--video", tmp_path / "a.mp4", "--json"]
    done = subprocess.run([sys.executable, *traced, *words], capture_output=True, check=True)
    assert b" onnxruntime\n" in done.stderr and b" torch\n" not in done.stderr
    result = json.loads(done.stdout)
    assert (result["frames"], result["dropped_frames"], result["tracks"]) == (30, 0, 1)
    assert set(result["detections"][0]) == {"t", *"xywh", "score", "class", "track"}
    assert {(each["class"], each["track"]) for each in result["detections"]} == {("square", 1)}
    check_on_the_square(result["detections"])
    with av.open(str(tmp_path / "a.mp4")) as video:
        frames = [frame.to_ndarray(format="rgb24").astype(int) for frame in video.decode(video=0)]
    columns = np.nonzero(frames[15][..., 1] - frames[15][..., 2] > 80)[1]
    assert len(frames) == 30
    assert abs(columns.min() / 4 - result["detections"][15]["x"]) < 1.5


@pytest.mark.parametrize(("hidden", "tracks"), [((0.3, 0.5), 1), ((0.2, 0.8), 2)])
def test_a_track_outlasts_a_short_absence(model, tmp_path, hidden, tracks):
    clip = raw_file(tmp_path / "a.raw", square_events(hidden=hidden))
    assert stages.predict_drone(clip, weights=model)["tracks"] == tracks


@pytest.mark.parametrize("name", ["boxes.npy", "boxes.txt", "boxes.json"])
def test_boxes_lie_at_the_frames_times_and_their_file_imports(filmed, model, tmp_path, name):
    found = stages.predict_drone(filmed, "take", weights=model, boxes=tmp_path / name)["detections"]
    assert [each["t"] for each in found] == evdata.open(filmed)["take"]["rgb"].times.tolist()
    check_on_the_square(found)
    stages.label_import(filmed, "take", tmp_path / name, on="events")
    boxes = evdata.open(filmed)["take"].labels["events"].boxes
    for key in "txywh":
        np.testing.assert_allclose(boxes[key], [each[key] for each in found], atol=0.002, rtol=0)


def test_a_label_set_replaces_only_earlier_predictions(filmed, model):
    for min_score, count in ((0.5, 24), (0.95, 0)):
        stages.predict_drone(filmed, "take", weights=model, label_set="seen", min_score=min_score)
        labels = evdata.open(filmed)["take"].labels["seen"]
        assert (len(labels.boxes), len(labels.times)) == (count, 24)
    box = evdata.make_boxes(t=labels.times[0], x=1, y=1, w=5, h=5)
    evdata.open(filmed)["take"].write_labels("events", box)
    with pytest.raises(EvdataError, match="has other labels named 'events'"):
        stages.predict_drone(filmed, "take", weights=model, label_set="events")


def test_mistakes_are_named_and_change_nothing(clip, model, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    before = snapshot(tmp_path)
    for options, message in (
        ({"boxes": tmp_path / "mine.txt"}, "exists"),
        ({"boxes": tmp_path / "a.csv"}, r"\.npy \(Prophesee\)"),
        ({"video": tmp_path / "a.gif", "boxes": tmp_path / "a.npy"}, r"\.mp4"),
        ({"label_set": "seen"}, "needs DATASET RECORDING"),
    ):
        with pytest.raises(EvdataError, match=message):
            stages.predict_drone(clip, weights=model, **options)
    assert snapshot(tmp_path) == before


def test_a_stray_time_years_away_is_refused(model, tmp_path):
    (tmp_path / "a.csv").write_text("t_us,x,y,p\n0,1,1,1\n1700000000000000,2,2,0\n")
    with pytest.raises(EvdataError, match="check their times"):
        stages.predict_drone(tmp_path / "a.csv", weights=model)


def test_a_slow_model_drops_stale_frames_and_says_how_many(clip, model, tmp_path, monkeypatch):
    find = Detector.find
    monkeypatch.setattr(Detector, "find", lambda *given: (time.sleep(0.1), find(*given))[1])
    result = stages.predict_drone(f"replay:{clip}", weights=model, boxes=tmp_path / "a.txt")
    assert result["dropped_frames"] >= 15
    assert result["frames"] + result["dropped_frames"] in (30, 31)
    assert f"{result['dropped_frames']} frames dropped" in result.summary
    check_on_the_square(result["detections"])
    assert np.loadtxt(tmp_path / "a.txt", delimiter=",", ndmin=2)[-1, 0] >= 29


def test_a_device_that_fails_keeps_what_was_found(clip, model, tmp_path):
    clip.write_bytes(clip.read_bytes()[:-3])
    with pytest.raises(EvdataError, match="partial"):
        stages.predict_drone(f"replay:{clip}", weights=model, boxes=tmp_path / "a.npy")
    assert len(np.load(tmp_path / "a.npy"))


def test_a_steady_model_gets_steadied_frames_where_there_is_a_gyroscope(shaky, clip, tmp_path):
    steady = write_model(tmp_path / "steady.onnx", steady=True)
    (note,) = stages.predict_drone(clip, weights=steady)["notes"]
    assert note == "not steadied, since it has no gyroscope"
    stages.export(shaky, tmp_path / "out", format="aedat4", streams="events,imu")
    (note,) = stages.predict_drone(tmp_path / "out/flight-02.aedat4", weights=steady)["notes"]
    assert note.startswith("steadied")
