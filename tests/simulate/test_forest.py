import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

import evdata
from evdata import stages
from evdata.represent import EventMask
from evdata.simulate.forest.carried import Walk
from evdata.simulate.forest.difference import DifferenceOfLogs
from evdata.simulate.forest.flight import PERIOD_US, Flight, ForestId, Use, camera
from evdata.simulate.forest.look import pines
from evdata.simulate.forest.quadrotor import BODY_FROM_CAMERA, Quadrotor, pose, velocity_for
from evdata.simulate.forest.render import BACKDROP_M, Renderer
from evdata.simulate.forest.stages import Sight, SimulateWalk
from evdata.simulate.forest.trunks import GAP_M, SIGHT_M, Trunks
from evdata.simulate.stages import SensorOptions
from evdata.store.change import Change


def traced(trunks, origin, rays):
    """How far along each ray the first bark or ground is, from every cylinder in turn."""
    with np.errstate(invalid="ignore", divide="ignore"):
        nearest = np.where(rays[:, 2] < 0, -origin[2] / rays[:, 2], np.inf)
        for x, y, radius, _ in trunks.near(*origin[:2], SIGHT_M):
            centre, flat = np.array([x, y]) - origin[:2], rays[:, :2]
            a, b = (flat**2).sum(axis=1), flat @ centre
            hit = (b - np.sqrt(b * b - a * (centre @ centre - radius**2))) / a
            nearest = np.where((hit > 0) & (hit < nearest), hit, nearest)
    return nearest


@pytest.mark.parametrize("seed", range(4))
def test_depth_is_that_of_a_plain_ray_tracer_at_any_bank(seed):
    random, lens = np.random.default_rng(seed), camera()
    trunks = Trunks(random)
    places = random.uniform([5, -200, 1], [300, 200, 2], (50, 3))
    place = next(each for each in places if trunks.clearance(*each[:2]) > 0.3)
    view = pose(place, *random.uniform(-1, 1, 3) * [0.7, 0.2, 0.1]) @ BODY_FROM_CAMERA
    depth = Renderer(lens, trunks, pines(random))(view, 0).depth
    x, y = random.integers(0, lens.size, (3000, 2)).T
    rays = lens.unproject(np.c_[x, y])
    true = traced(trunks, place, rays / rays[:, 2:] @ view[:3, :3].T).clip(0, BACKDROP_M)
    assert np.mean(np.abs(depth[y, x] / true - 1) < 0.02) > 0.97


def test_textures_stay_on_the_surfaces():
    random, lens = np.random.default_rng(0), camera()
    render = Renderer(lens, Trunks(random), pines(random))
    first = pose(np.array([-3, 0, 1.5]), 0, 0, 0) @ BODY_FROM_CAMERA
    second = pose(np.array([-2.7, 0.1, 1.6]), 0.2, 0, 0) @ BODY_FROM_CAMERA
    before, after = render(first, 0), render(second, 0)
    y, x = np.nonzero(before.depth < 6)
    rays = lens.unproject(np.c_[x, y])
    points = np.c_[rays / rays[:, 2:] * before.depth[y, x, None], np.ones(len(x))]
    moved = np.rint(lens.project((points @ (np.linalg.inv(second) @ first).T)[:, :3])).astype(int)
    inside = ((moved >= 0) & (moved < lens.size)).all(axis=1)
    seen, again = before.light[y, x][inside], after.light[moved[inside, 1], moved[inside, 0]]
    assert np.median(np.abs(seen - again)) < 0.15 * np.median(np.abs(seen - np.median(seen)))


@pytest.mark.parametrize("place", [(50, 0), (50, 5000), (9000, -333)])
def test_the_forest_is_as_dense_everywhere_and_has_gaps_to_fly_through(place):
    near = Trunks(np.random.default_rng(1)).near(*place, 30)
    assert len(near) / (np.pi * 30**2) == pytest.approx(0.064, rel=0.15)
    radii = pdist(near[:, 2:3], lambda a, b: a[0] + b[0])
    assert (pdist(near[:, :2]) - radii).min() >= GAP_M - 1e-9


def test_no_seed_gives_a_trial_a_forest_of_another_use():
    def forests(use):
        ids = (ForestId(use, seed, n) for seed in (0, 1, 2, 2**32) for n in (0, 1, 2))
        return {Flight(forest, 5).trunks.near(20, 0, 9).tobytes() for forest in ids}

    trials = forests(Use.TRIAL)
    assert len(trials) > 10
    assert not any(trials & forests(use) for use in Use if use != Use.TRIAL)


def test_the_quadrotor_banks_into_a_turn_and_follows_late():
    drone, speeds, leans = Quadrotor(np.zeros(3), 5, np.random.default_rng(0)), [], []
    for _ in range(150):
        drone.step(velocity_for(0.6, 5), 0.01)
        speeds.append(drone.velocity[1])
        leans.append(drone.world_from_body[1, 2])
    assert speeds[9] < 0.6
    assert speeds[-1] == pytest.approx(3, abs=0.3)
    assert np.sin(np.radians(25)) < max(leans) < np.sin(np.radians(40))


def test_the_expert_gets_through_where_blind_flight_does_not():
    def passes(number, is_blind):
        flight = Flight(ForestId(Use.TRIAL, 3, number), 5)
        while not flight.has_crashed and flight.distance_m < 30:
            flight.step(0 if is_blind else flight.expert())
        return not flight.has_crashed

    assert sum(passes(n, is_blind=False) for n in range(10)) >= 9
    assert sum(passes(n, is_blind=True) for n in range(10)) <= 1


def test_the_difference_of_logs_counts_whole_thresholds_and_keeps_no_rest():
    sensor = DifferenceOfLogs(0, np.zeros((1, 3), "f4"), SensorOptions(threshold=0.2))
    events = sensor.advance(100, np.array([[0.45, 0.15, -0.25]], "f4"))
    assert (events.x.tolist(), events.p.tolist()) == ([0, 0, 2], [1, 1, 0])
    assert not len(sensor.advance(200, np.array([[0.45, 0.3, -0.25]], "f4")))


@pytest.mark.parametrize("events", ["sensor", "difference"])
def test_a_recording_holds_what_the_closed_loop_sees(dataset, events):
    stages.simulate_forest(dataset, flights=1, seconds=1, seed=6, events=events)
    recording = evdata.open(dataset)["forest-007"]
    flight = Flight(ForestId(Use.RECORDED, 7), 5, Sight(events=events))
    for _ in range(30):
        window = flight.step(flight.expert())
    assert len(window) > 1000
    stored = recording["events"].render(EventMask(), flight.t - PERIOD_US, flight.t)
    np.testing.assert_array_equal(stored, EventMask()(window))
    np.testing.assert_allclose(recording["depth"][-1], flight.picture.depth, atol=1e-3)
    assert recording["rgb"][-1].shape == (260, 346)
    last = recording["poses"][-1]
    turn = Rotation.from_quat(last["orientation"]).as_matrix()
    np.testing.assert_allclose(
        np.c_[turn, last["position"]], flight.drone.world_from_body[:3], atol=1e-9
    )
    assert recording["commands"][-1]["velocity"][1] == pytest.approx(5 * flight.expert())


def test_a_walk_syncs_and_its_depth_lands_on_the_events(dataset):
    options = {"seconds": 1.5, "threshold": 0.4}
    stages.simulate_walk(dataset, walks=1, **options)
    walk = Walk(SimulateWalk(dataset=dataset, seed=1, **options))
    pair = walk.rig.renamed({"events": "events", "rgb": "rgb"})
    evdata.open(dataset).commit(Change(rigs={"default": pair}), "calibrate")
    stages.sync(dataset)
    stages.label_depth(dataset)
    recording = evdata.open(dataset)["walk-001"]
    assert abs(recording.clock("depth").offset_us - walk.true_clock.offset_us) < PERIOD_US / 3
    depth, start = recording["events.depth"], recording["events"].span[0]
    true = walk.picture("events", int(depth.times[20]) - start).depth
    assert 0.4 < np.isfinite(depth[20]).mean() < 0.95
    assert np.nanmedian(np.abs(depth[20] / true - 1)) < 0.03
