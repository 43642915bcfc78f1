import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import evdata
from evdata import EvdataError, stages
from evdata.core.ball import REGULATION
from evdata.core.boxes import Origin
from evdata.core.circles import circles, from_circles
from evdata.core.tracks import Contact, states_at
from evdata.formats.run_folder import set_aside
from evdata.store.change import Change
from evdata.tasks.ball.fly.triangulation import circles_at
from evdata.tasks.ball.fly.tuning import Tuning, load_tuning
from evdata.tasks.checkpoint import Checkpoint
from tests.support import real
from tests.tasks.ball.fly.rallies import RIG, rally

NAME = "rally-503"


@pytest.fixture(scope="module")
def _labelled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rally") / "dataset"
    stages.simulate_ball(folder, rallies=1, seed=502, seconds=0.3, frames=False)
    stages.label_ball(folder)
    return folder


@pytest.fixture
def labelled(_labelled, dataset):
    return shutil.copytree(_labelled, dataset)


def off_the_truth(recording):
    track = recording.tracks["ball"]
    truth = states_at(recording.tracks["truth"], track["t"])
    return np.linalg.norm(track["position"] - truth[:, :3], axis=1)


def flights_in(folder, physics=REGULATION, count=8):
    random = np.random.default_rng(0)
    for seed in range(count):
        truth = rally(seed, 1, physics)[::55]
        table = np.c_[truth["t"] / 1e6, random.normal(truth["position"], 0.001)]
        np.savetxt(folder / f"{seed}.csv", table, "%.6f", ",", header="t,x,y,z")
    return f"{folder}/{{name}}.csv"


def test_labels_match_the_truth(labelled):
    recording = evdata.open(labelled)[NAME]
    track, truth = recording.tracks["ball"], recording.tracks["truth"]
    assert len(track) > 270 and np.nanmax(off_the_truth(recording)) < 0.003
    assert [*filter(None, track["contact"])] == [*filter(None, truth["contact"])]
    assert Contact.HIT in track["contact"]
    for stream in ("left", "right"):
        ours = circles(recording.labels[stream].boxes)
        true = circles_at(circles(recording.labels[f"truth.{stream}"].boxes), ours["t"])
        assert len(ours) > 54
        assert np.nanmean(np.hypot(ours["x"] - true["x"], ours["y"] - true["y"])) < 0.5
    assert stages.label_ball(labelled).status == "unchanged"


def test_a_world_frame_from_the_tables_corners_outdates_and_then_moves_the_track(labelled):
    rig = evdata.open(labelled)[NAME].rig
    table = np.array([[1, 1, 0, 2], [-1, 1, 0, 2], [-1, -1, 0, 2], [1, -1, 0, 2]]) / 2
    corners = {}
    for name in ("left", "right"):
        seen = table * [2.74, 1.525, 0, 1] @ np.linalg.inv(rig.world_from(name)).T
        corners[name] = ",".join(map(str, rig[name].project(seen[:, :3]).ravel()))
    before = evdata.open(labelled)[NAME].tracks["ball"]
    stages.rig_world(labelled, corners=corners)
    recording = evdata.open(labelled)[NAME]
    assert recording.tracks.stale("ball") == recording.labels.stale("left") == ["world"]
    assert recording.rig.table_m == (2.74, 1.525)
    stages.label_ball(labelled)
    after = evdata.open(labelled)[NAME].tracks["ball"]
    np.testing.assert_allclose(after["position"], before["position"] * [-1, -1, 1], atol=1e-4)


def test_without_a_world_frame_there_are_only_circles(labelled):
    opened = evdata.open(labelled)
    rig = opened.rig("default").model_copy(update={"world_from_rig": None})
    opened.commit(Change(rigs={"default": rig}), "no world")
    assert (
        "no 3D track, since the rig has no world" in stages.label_ball(labelled, name="b").summary
    )
    recording = evdata.open(labelled)[NAME]
    assert len(recording.labels["b.left"].boxes) > 50 and "b" not in recording.tracks
    with pytest.raises(EvdataError, match="did you mean 'left'"):
        stages.label_ball(labelled, on="lefft")


def test_peoples_edits_reach_the_track_and_outlive_it(labelled):
    recording = evdata.open(labelled)[NAME]
    before = recording.tracks["ball"]
    nothing = from_circles(t=np.empty(0, int), x=[], y=[], radius=[])
    for stream in ("left", "right"):
        times = recording.labels[stream].times
        recording.write_labels(stream, nothing, times=times[times >= 100_000])
    assert recording.tracks.stale("ball") == ["edits/left", "edits/right"]
    assert not recording.labels.stale("left")
    stages.label_ball(labelled)
    recording = evdata.open(labelled)[NAME]
    assert before["t"][-1] > 290_000 and 90_000 < recording.tracks["ball"]["t"][-1] < 100_000
    assert recording.labels["left"].boxes["t"].max() < 100_000
    assert not recording.tracks.stale("ball")


def test_a_false_detection_gives_way_to_the_track_and_is_doubted(labelled, monkeypatch):
    from evdata.tasks.ball import label

    def misled(recording, stream, weights, sightings=label.sightings):
        found = sightings(recording, stream, weights)
        found["y"][(found["t"] > 48_000) & (found["t"] < 72_000) & (stream == "left")] -= 80
        return found

    monkeypatch.setattr(label, "sightings", misled)
    stages.label_ball(labelled, name="misled")
    labels = evdata.open(labelled)[NAME].labels
    boxes, is_misled = (
        labels["misled.left"].boxes,
        np.abs(labels["left"].boxes["t"] - 60_000) < 12e3,
    )
    np.testing.assert_allclose(boxes["y"], labels["left"].boxes["y"], atol=1)
    assert (boxes["origin"][is_misled] == Origin.TRANSFERRED).all()
    assert boxes["doubt"][is_misled].min() > 0.5 > np.median(boxes["doubt"])


def test_one_checkpoint_holds_the_network_and_the_filter(labelled, tmp_path):
    run, tuned, flights = tmp_path / "run", tmp_path / "tuned", tmp_path / "flights"
    with pytest.raises(EvdataError, match="run `evdata split`"):
        stages.train_ball(labelled, out=run)
    stages.split(labelled, val_share=0)
    with pytest.raises(EvdataError, match="run `evdata review pull`"):
        stages.train_ball(labelled, out=run, labels="reviewed")
    stages.train_ball(labelled, out=run, labels="truth", steps=30)
    assert stages.train_ball(labelled, out=run, labels="truth", steps=30).status == "unchanged"
    first = load_tuning(run)
    assert first == load_tuning(run / "model.onnx") == load_tuning(run / "model.pt")
    assert first.errors["events"].noise < 0.1
    assert first.over(evdata.open(labelled)[NAME].rig).errors == first.errors
    assert first.over(RIG).errors["events"].noise == Tuning().errors["events"].noise
    stages.label_ball(labelled, weights=run)
    assert np.nanmean(off_the_truth(evdata.open(labelled)[NAME])) < 0.002
    (run / "eval.json").write_text("{}")
    (run / "flight.png").write_text("earlier")
    assert stages.label_ball(labelled, weights=run).status == "unchanged"

    stages.ingest(flights, "{name}", [flights_in(tmp_path, REGULATION._replace(drag=5e-4))])
    stages.split(flights)
    stages.train_ball(flights, out=tuned, weights=run)
    assert load_tuning(tuned).physics.drag == pytest.approx(5e-4, rel=0.04)
    before, after = (Checkpoint.load(folder, "ball").state for folder in (run, tuned))
    assert before and all(before[key].equal(after[key]) for key in before)
    set_aside(run)
    assert [path.name for path in run.iterdir()] == ["earlier-1"]


def test_the_recipe_for_measured_flights_beats_the_untuned_filter(tmp_path):
    flights = flights_in(tmp_path, REGULATION._replace(drag=5e-4, restitution=0.93))
    evdata.run("ball-flights", flights=flights, out=tmp_path)
    tuned, untuned = (
        stages.eval_ball(tmp_path / "dataset", weights=weights)["flight"]["positions"]
        for weights in (tmp_path / "run", None)
    )
    assert tuned["predicted_mm"] < 0.7 * untuned["predicted_mm"]
    assert (tmp_path / "run/flight.png").exists() and (tmp_path / "report.html").exists()


def test_tracks_that_were_smoothed_already_can_be_learnt_from(labelled, tmp_path):
    track, flights = evdata.open(labelled)[NAME].tracks["ball"], tmp_path / "flights"
    np.savetxt(tmp_path / "a.csv", np.c_[track["t"] / 1e6, track["position"]], "%.7f")
    stages.ingest(flights, "a", [tmp_path / "a.csv"])
    stages.split(flights, val_share=0)
    stages.train_ball(flights, out=tmp_path / "run")
    assert 1e-5 < load_tuning(tmp_path / "run").errors["positions"].noise < 1e-4


def test_positions_that_no_ball_flies_are_refused(tmp_path, dataset):
    truth = rally(0, 1)[::55]
    np.savetxt(tmp_path / "mm.csv", np.c_[truth["t"] / 1e6, 1000 * truth["position"]], "%.5f")
    stages.ingest(dataset, "mm", [tmp_path / "mm.csv"])
    with pytest.raises(EvdataError, match="must be in metres"):
        stages.label_ball(dataset)
    stages.split(dataset, val_share=0)
    with pytest.raises(EvdataError, match="no flight was found"):
        stages.train_ball(dataset, out=tmp_path / "run")


def test_a_real_flight_gets_its_bounce(dataset):
    stages.ingest(dataset, "lob", [real("ball_flights/015.csv")])
    stages.label_ball(dataset)
    recording = evdata.open(dataset)["lob"]
    track, measured = recording.tracks["ball"], recording["positions"].rows
    (bounce,) = track[track["contact"] > 0]
    assert abs(bounce["t"] - measured["t"][measured["position"][:, 2].argmin()]) < 6000
    off = states_at(track, measured["t"])[:, :3] - measured["position"]
    assert np.nanmedian(np.linalg.norm(off, axis=1)) < 0.005


def test_the_guides_examples_run(labelled, tmp_path, monkeypatch):
    labelled.rename(tmp_path / "hall")
    monkeypatch.chdir(tmp_path)
    guide = (Path(evdata.__file__).parents[1] / "docs/ball.md").read_text()
    names = {}
    for code in re.findall(r"```python\n(.*?)```", guide, re.DOTALL):
        exec(code.replace("rally-01", NAME), names)
    assert names["crossing"].position[0] == pytest.approx(1.2, abs=1e-3)
