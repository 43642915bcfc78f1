import numpy as np
import pytest

import evdata
from evdata.core.ball import fly
from evdata.core.circles import circles
from evdata.core.errors import EvdataError
from evdata.core.tracks import Contact, states_at
from evdata.simulate.ball import shapes
from evdata.simulate.ball.rally import measured, played


@pytest.fixture(scope="module")
def rally(tmp_path_factory):
    path = tmp_path_factory.mktemp("ball") / "dataset"
    evdata.stages.simulate_ball(path, rallies=1, seed=1, seconds=0.12, min_speed=15, players=False)
    return evdata.open(path)["rally-02"]


@pytest.mark.parametrize("stream", ["left", "right", "left.rgb"])
def test_the_true_circles_are_the_true_track_through_the_true_rig(rally, stream):
    truth = circles(rally.labels[f"truth.{stream}"].boxes)
    pose = np.linalg.inv(rally.rig.world_from(stream))
    points = states_at(rally.tracks["truth"], truth["t"])[:, :3] @ pose[:3, :3].T + pose[:3, 3]
    seen = rally.rig[stream].project(points)
    assert len(truth) > 10
    assert np.median(np.hypot(*(seen - np.c_[truth["x"], truth["y"]]).T)) < 0.02
    assert truth["radius"] == pytest.approx(1100 * 0.02 / points[:, 2], rel=0.15)


def test_events_lie_on_the_outline_and_frames_show_the_ball(rally):
    ball = circles(rally.labels["truth.left"].at(60_000))[0]
    events = rally["left"].window(59_950, 60_050)
    distances = np.hypot(events.x - ball["x"], events.y - ball["y"])
    assert np.median(distances) == pytest.approx(ball["radius"], abs=0.6)
    frames = rally["left.rgb"]
    assert np.diff(frames.times).mean() == pytest.approx(1e6 / 149, abs=1)
    ball = circles(rally.labels["truth.left.rgb"].at(frames.times[9]))[0]
    pixel = round(ball["y"]), round(ball["x"]), 0
    assert int(frames[9][pixel]) > int(frames[0][pixel]) + 30


def test_shots_go_to_and_fro_and_bounce():
    states, contacts = played(np.random.default_rng(0), 4, (5, 25))
    hits = np.flatnonzero(contacts == Contact.HIT)
    assert len(hits) > 5 and (contacts == Contact.BOUNCE).sum() > 3
    assert (np.diff(np.sign(states[hits, 3])) != 0).all()
    assert np.linalg.norm(np.diff(states[:, :3], axis=0), axis=1).max() < 0.026


def test_the_tiles_hold_every_pixel_that_changes():
    random, still = (
        np.random.default_rng(0),
        (np.full((64, 96), 0.2, "f4"), np.ones((64, 96), "f4")),
    )
    for _ in range(20):
        before = random.uniform(-10, 100, (5, shapes.FIELDS)).astype("f4")
        before[:, 4:] = np.c_[
            random.uniform(2, 20, 5), np.linspace(0.9, 0.1, 5), random.random((5, 2))
        ]
        before[1:, shapes.SHADING] = 0
        after = before.copy()
        after[:, :4] += random.normal(0, 3, (5, 4))
        light, wanted = still[0].copy(), still[0].copy()
        shapes.paint(before, light, still[1])
        shapes.paint(after, wanted, still[1])
        pixels, steps = shapes.expose(
            before, after, shapes.survey(before, after, 96, 64)[:2], still, 2
        )
        light.flat[pixels] = steps[-1]
        assert light == pytest.approx(wanted, abs=1e-3)


def test_a_measured_path_is_smoothed_and_turned_along_the_table(tmp_path):
    times = np.arange(0, 0.4, 1 / 180)
    truth = fly([-1.4, 0.2, 0.3, 8, -0.5, 0.3, 0, 100, 0], times)[0][:, :3]
    noisy = truth + np.random.default_rng(0).normal(0, 0.003, truth.shape)
    table = np.c_[times + 12, -noisy[:, 1], noisy[:, 0], noisy[:, 2]]
    np.savetxt(path := tmp_path / "a.csv", table, delimiter=",", header="t,x,y,z", comments="")
    states, contacts = measured(path)
    steps = np.minimum(np.rint(times * 1000).astype(int), len(states) - 1)
    assert np.linalg.norm(states[steps, :3] - truth, axis=1).mean() < 0.004
    assert (contacts == Contact.BOUNCE).sum() == 1
    np.savetxt(path, table * (1, 1000, 1000, 1000), delimiter=",", header="t,x,y,z", comments="")
    with pytest.raises(EvdataError, match="metres"):
        measured(path)
