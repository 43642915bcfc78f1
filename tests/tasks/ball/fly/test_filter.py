import numpy as np
import pytest

from evdata import EvdataError
from evdata.core.ball import REGULATION, fly
from evdata.core.samples import POSITION, make_rows
from evdata.core.tracks import Contact, make_track, states_at
from evdata.tasks.ball.fly import em
from evdata.tasks.ball.fly.forecast import forecast
from evdata.tasks.ball.fly.smoother import hindsight, smooth, smoothed
from evdata.tasks.ball.fly.tracker import Tracker
from evdata.tasks.ball.fly.triangulation import triangulate
from evdata.tasks.ball.fly.tuning import Tuning
from tests.tasks.ball.fly.rallies import PLACES, RIG, detections, errors_of, rally


def followed(found, kind="events", tuning=None):
    rig = None if kind == "positions" else RIG
    tracker = Tracker(rig, tuning or Tuning(), dict.fromkeys(found, kind), remember=True)
    return tracker, tracker.update(found)


def during(rows, t0_ms, t1_ms):
    return (rows["t"] >= 1_000_000 + 1000 * t0_ms) & (rows["t"] < 1_000_000 + 1000 * t1_ms)


def test_cameras_that_never_fire_together_triangulate_exactly():
    truth = rally(0, shots=1)
    points = triangulate(RIG, detections(truth, 0, noise=0, drift=0))
    off = np.linalg.norm(points["position"] - states_at(truth, points["t"])[:, :3], axis=1)
    assert len(points) > 1.9 * np.ptp(truth["t"]) / 1000
    assert np.percentile(off, 99) < 2e-5


@pytest.mark.parametrize("streams", [("left", "right"), tuple(PLACES)])
def test_a_wrong_ray_is_left_out(streams):
    truth = rally(1, shots=1)
    found = detections(truth, 1, streams)
    found["right"]["y"][during(found["right"], 50, 100)] -= 60
    points = triangulate(RIG, found)
    assert np.abs(points["position"] - states_at(truth, points["t"])[:, :3]).max() < 0.01
    assert set(points["cameras"][during(points, 52, 98)]) == ({2} if len(streams) == 3 else set())


@pytest.mark.parametrize(("kind", "rate_hz"), [("events", 8300), ("frames", 149)])
def test_a_rally_is_followed_through_bounces_and_hits(kind, rate_hz):
    truth = rally(2)
    tracker, filtered = followed(detections(truth, 2, rate_hz=rate_hz), kind)
    track = smooth(tracker)
    for rows, most_m, late_us in ((filtered, 0.003, 40_000), (track, 0.002, 3500)):
        assert np.nanmean(errors_of(rows, truth)[0][:, 0]) < most_m
        assert not rows["track_id"].any()
        contacts, true = rows[rows["contact"] > 0], truth[truth["contact"] > 0]
        assert contacts["contact"].tolist() == true["contact"].tolist()
        assert np.abs(contacts["t"] - true["t"]).max() < late_us
    assert (np.diff(track["t"]) == 1000).all()
    assert np.nanmedian(errors_of(track, truth)[0][:, 2]) < 70


def test_false_detections_and_gaps_are_ridden_out():
    truth, random = rally(3), np.random.default_rng(3)
    found = detections(truth, 3)
    for name, rows in found.items():
        strays = random.random(len(rows)) < 0.01
        rows["x"][strays] = random.uniform(0, 1280, strays.sum())
        found[name] = rows[~during(rows, 120, 180)]
    on_a_shoe = during(found["left"], 40, 90)
    found["left"]["x"][on_a_shoe], found["left"]["y"][on_a_shoe] = 300, 600
    tracker, filtered = followed(found)
    track = smooth(tracker)
    assert len(tracker.flights) == 3
    assert np.nanmax(errors_of(filtered, truth)[0][:, 0]) < 0.03
    assert np.nanmax(errors_of(track[during(track, 0, 200)], truth)[0][:, 0]) < 0.004
    assert track["doubt"][during(track, 50, 80)].min() > 3 * np.median(track["doubt"])


def test_what_is_too_large_for_its_distance_is_no_ball():
    found = detections(rally(4, shots=1), 4)
    for rows in found.values():
        rows["radius"] *= 2
    tracker, filtered = followed(found)
    assert len(filtered) == len(smooth(tracker)) == 0


@pytest.mark.parametrize("blind", [["left"], ["left", "right"]])
def test_without_two_views_there_is_nothing_in_3d(blind):
    found = detections(rally(4, shots=1), 4)
    found |= {name: found[name][:0] for name in blind}
    tracker = Tracker(RIG, Tuning(), dict.fromkeys(found, "events"), remember=True)
    assert forecast(tracker, found) == {"track": [], "crossings": []}
    assert len(smooth(tracker)) == len(triangulate(RIG, found)) == len(tracker.update({})) == 0


def test_a_ball_that_bounces_to_rest_stays_one_track():
    seconds = np.arange(0, 2.5, 1e-3)
    states = fly([-1, 0, 0.1, 0.7, 0.1, 0, 0, 0, 0], seconds)[0]
    truth = make_track(np.rint(seconds * 1e6), states)
    track = smooth(followed(detections(truth, 0, rate_hz=500))[0])
    assert len(track) > 2450 and not track["track_id"].any()
    assert np.nanmax(errors_of(track, truth)[0][:, 0]) < 0.015


def test_a_second_ball_gets_a_track_of_its_own():
    first = rally(5, shots=1)
    both = [detections(each, 5) for each in (first, rally(6, 1, start_us=first["t"][-1] + 1000))]
    tracker, filtered = followed({n: np.concatenate([f[n] for f in both]) for n in both[0]})
    for track in (filtered, smooth(tracker)):
        assert np.array_equal(track["track_id"], track["t"] > first["t"][-1])
        assert Contact.HIT not in track["contact"]


def test_packets_give_what_all_at_once_does_and_the_future_changes_nothing():
    found = detections(rally(7, shots=2), 7)
    whole, tracker = followed(found)[1], Tracker(RIG, Tuning(), dict.fromkeys(found, "events"))
    packets = [{n: r[during(r, t, t + 7)] for n, r in found.items()} for t in range(0, 490, 7)]
    pieces = np.concatenate([tracker.update(packet) for packet in packets])
    assert len(pieces) > 900
    assert np.array_equal(pieces["t"], whole["t"][during(whole, 0, 490)])
    np.testing.assert_allclose(pieces["velocity"], whole["velocity"][: len(pieces)], atol=1e-4)


def test_the_backward_pass_equals_rauch_tung_and_striebels():
    (example,) = em.examples_of(followed(detections(rally(8, 1), 8, rate_hz=149), "frames")[0])
    done = example.filtered(Tuning())
    states, covariances = smoothed(done.states, done.covariances, hindsight(done)[0])
    state, covariance = done.states[-1], done.covariances[-1]
    for k in range(len(states) - 1, 10, -1):
        expected = done.states[k] - done.gains[k] @ done.innovations[k]
        kept = np.eye(len(state)) - done.gains[k] @ done.designs[k]
        spread = np.linalg.solve(kept, done.covariances[k])
        gain = np.linalg.solve(spread.T, done.jacobians[k] @ done.covariances[k - 1]).T
        state = done.states[k - 1] + gain @ (state - expected)
        covariance = done.covariances[k - 1] + gain @ (covariance - spread) @ gain.T
    np.testing.assert_allclose(states[10], state[:9], rtol=1e-5)
    np.testing.assert_allclose(np.diag(covariances[10]), np.diag(covariance)[:9], rtol=1e-4)


def test_crossings_come_when_and_where_they_were_predicted():
    scores = []
    for seed in range(6):
        truth = rally(seed, shots=1)
        tracker = Tracker(RIG, Tuning(), {"left": "events", "right": "events"})
        t = np.interp(0.4, truth["position"][:, 0], truth["t"])
        crossings = forecast(tracker, detections(truth, seed), "x=0.4")["crossings"]
        assert abs(crossings[-1]["t"] - t) < 1000
        for each in (each for each in crossings if each["predicted_at"] < t):
            off = np.subtract(each["position"], states_at(truth, round(t))[0, :3])[1:]
            scores.append([(each["t"] - t) / each["t_sd_us"], *off / each["position_sd"][1:]])
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.4


def test_em_finds_the_noise_and_its_uncertainties_hold_on_other_rallies():
    def seen(seed):
        return detections(rally(seed), seed, noise=1.5, drift=0.6)

    examples = [each for seed in range(3) for each in em.examples_of(followed(seen(seed))[0])]
    tuning = em.tune(Tuning().wary_of([RIG]), lambda _: examples, rounds=8)
    assert tuning.errors["events"].noise == pytest.approx(1.5 / np.sqrt(8.3), rel=0.1)
    assert tuning.errors["events"].drift == pytest.approx(0.6, rel=0.25)
    assert tuning.errors["frames"] == Tuning().errors["frames"]
    squares = [errors_of(followed(seen(s), tuning=tuning)[1], rally(s))[1] for s in range(3, 9)]
    medians = np.nanmedian(np.concatenate(squares), axis=0)
    # The median of a chi-square with three degrees of freedom, divided by three, is 0.79.
    assert ((medians > 0.5) & (medians < 1.2)).all()


def test_em_finds_the_constants_of_another_ball_and_table():
    physics = REGULATION._replace(drag=4.6e-4, restitution=0.92, table_height_m=-0.004)
    examples, random = [], np.random.default_rng(0)
    for seed in range(20):
        truth = rally(seed, 1, physics)[::55]
        if seed % 4 == 0:  # the bounce is hidden
            truth = truth[truth["position"][:, 2] > 0.08]
        rows = make_rows(POSITION, truth["t"], random.normal(truth["position"], 0.001))
        examples += em.examples_of(followed({"ball": rows}, "positions")[0])
    learnt = em.tune(Tuning(), lambda _: examples)
    assert learnt.physics.drag == pytest.approx(4.6e-4, rel=0.02)
    assert learnt.physics.restitution == pytest.approx(0.92, abs=0.01)
    assert learnt.physics.table_height_m == pytest.approx(-0.004, abs=0.001)
    assert learnt.disturbances.bounce_along < 0.1
    assert learnt.launch.mean[0] == pytest.approx(6.5, abs=1.5)
    assert Tuning.model_validate_json(learnt.model_dump_json()) == learnt


def test_a_rig_without_a_world_frame_is_refused():
    with pytest.raises(EvdataError, match="rig world"):
        Tracker(RIG.model_copy(update={"world_from_rig": None}), Tuning(), {"left": "events"})
