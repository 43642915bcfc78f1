import csv
import json
import shutil
import subprocess
import sys

import av
import numpy as np
import pytest

import evdata
from evdata import stages
from evdata.core.errors import EvdataError
from evdata.tasks.ball.see.metrics import circle_iou
from tests.support import ROOT, command, raw_file
from tests.tasks.ball.see.scenes import Flight, as_events

FLIGHT = Flight(8, 2)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return raw_file(tmp_path_factory.mktemp("clip") / "ball.raw", as_events(FLIGHT.rows()))


@pytest.fixture(scope="module")
def rallies(tmp_path_factory):
    path = tmp_path_factory.mktemp("rallies") / "dataset"
    stages.simulate_ball(path, rallies=1, seconds=0.25, min_speed=10, frames=False)
    stages.simulate_ball(path, rallies=1, seed=1, seconds=0.2, min_speed=10, max_speed=12)
    return path


def test_predict_gives_json_a_table_and_a_video(clip, tmp_path):
    table, video = tmp_path / "ball.csv", tmp_path / "ball.mp4"
    done = command("predict", "ball", clip, "--json", "--csv", table, "--video", video)
    found = json.loads(done.stdout)["detections"]
    columns = {key: np.array([each[key] for each in found]) for key in ("t", "x", "y", "radius")}
    assert len(found) > 2500 and FLIGHT.errors(columns).mean() < 0.2
    assert [float(row["x"]) for row in csv.DictReader(table.open())] == columns["x"].tolist()
    frames = [frame.to_ndarray(format="rgb24") for frame in av.open(video).decode(video=0)]
    y, x = np.nonzero((frames[30][..., 1] > 200) & (frames[30][..., [0, 2]] < 170).all(-1))
    assert len(frames) == pytest.approx(60, abs=2)
    assert np.array([x.mean(), y.mean()]) / 2 == pytest.approx(FLIGHT.at(103_333)[0], abs=3)
    with pytest.raises(EvdataError, match="exists"):
        stages.predict_ball(clip, csv=table)


def test_predict_follows_a_replayed_device(clip):
    found = stages.predict_ball(f"replay:{clip}").facts["detections"]
    assert len(found) > 1000
    assert np.median([each["radius"] for each in found]) == pytest.approx(8, abs=0.3)


def test_two_cameras_give_a_track(rallies):
    facts = stages.predict_ball(rallies, "rally-01").facts
    last, truth = facts["track"][-1], evdata.open(rallies)["rally-01"].tracks["truth"]
    assert facts["camera"] == "left" and len(facts["other_cameras"]["right"]) > 2000
    assert last["position"] == pytest.approx(truth[round(last["t"] / 1000)]["position"], abs=0.02)
    assert {"velocity", "spin"} <= set(last)


def test_eval_scores_the_pipeline_beside_the_baselines(rallies, tmp_path):
    facts = stages.eval_ball(rallies, recording="rally-02", plot=tmp_path / "a.png").facts
    errors = {name: scores["error_px"] for name, scores in facts["methods"].items()}
    assert facts["iou"] > 0.88 and facts["false_share"] < 0.01 and facts["updates_per_s"] > 8300
    assert errors["events"] < min(0.5, errors["hough"] / 2) and errors["frames"] < 0.5
    assert max(errors["hough"], errors["particles"]) < 2 and errors["median"] < 4
    assert min(scores["found_share"] for scores in facts["methods"].values()) > 0.5
    assert facts["flight"]["events"]["triangulated_mm"] < 5 and (tmp_path / "a.png").exists()


def test_eval_says_what_is_missing(clip, tmp_path):
    stages.ingest(tmp_path / "bare", "take", [clip])
    with pytest.raises(EvdataError, match="label ball"):
        stages.eval_ball(tmp_path / "bare")
    with pytest.raises(EvdataError, match="did you mean 'median'"):
        stages.eval_ball(tmp_path / "bare", methods="meidan")


def test_a_trained_network_lowers_the_error_and_runs_without_torch(rallies, clip, tmp_path):
    pytest.importorskip("torch")
    dataset, run = shutil.copytree(rallies, tmp_path / "dataset"), tmp_path / "run"
    stages.split(dataset, val="rally-02")
    stages.train_ball(dataset, out=run, labels="truth", only="network", steps=300)
    before, after = (
        stages.eval_ball(dataset, split="train", methods="events", weights=weights).facts
        for weights in (None, run)
    )
    assert after["error_px"] < 0.95 * before["error_px"] and after["iou"] > before["iou"]
    stages.deploy_ball(weights=run, out=(model := tmp_path / "ball.onnx"), int8=dataset)
    script = (
        "import sys; from evdata import stages; sys.modules['torch'] = None; "
        "print(len(stages.predict_ball(sys.argv[1], weights=sys.argv[2]).facts['detections']))"
    )
    assert int(subprocess.check_output([sys.executable, "-c", script, clip, model])) > 2000


def test_circle_iou_equals_counting_pixels():
    y, x = np.mgrid[-300:300, -300:500]
    for distance, a, b in [(0, 100, 100), (30, 150, 100), (90, 100, 120), (250, 100, 100)]:
        first, second = np.hypot(x, y) < a, np.hypot(x - distance, y) < b
        counted = (first & second).sum() / (first | second).sum()
        assert circle_iou(*np.array([[distance], [a], [b]], float)) == pytest.approx(
            counted, abs=2e-3
        )


def test_the_pages_example_runs(clip, tmp_path, monkeypatch):
    code = (ROOT / "docs/ball-detection.md").read_text().split("```python")[1].split("```")[0]
    shutil.copy(clip, tmp_path / "clip.raw")
    monkeypatch.chdir(tmp_path)
    exec(code, names := {})
    assert len(names["found"]) > 2500 and names["latest"][-1] == names["found"][-1]
