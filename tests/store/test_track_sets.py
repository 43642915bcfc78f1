import json
from pathlib import Path

import numpy as np
import pytest
import zarr

import evdata
from evdata import stages
from evdata.core.camera import Camera
from evdata.core.circles import circles, from_circles
from evdata.core.clock import Clock
from evdata.core.rig import Rig
from evdata.core.tracks import make_track, states_at
from evdata.formats.positions import read_positions
from evdata.store import provenance
from evdata.store.change import Change, Outcome

TIMES = 5_000_000 + 1000 * np.arange(900)
ROWS = make_track(TIMES, np.linspace(0, np.arange(9.0), 900), 0.01, track_id=TIMES > 5_500_000)
LENS = Camera(model="radtan", size=(160, 120), focal=(100, 100), centre=(80, 60))
RIG = Rig(
    cameras={"events": LENS},
    camera_from_rig={"events": np.eye(4).tolist()},
    world_from_rig=np.eye(4).tolist(),
)


def store(dataset, rows=ROWS, stream="events"):
    recording = evdata.open(dataset)["take"]
    change = Change({"take": {"tracks/ball": recording.tracks.store("ball", rows, stream)}})
    outcome = Outcome("", {}, change, ("rig", "world", "clocks/rgb"))
    recording.dataset.commit(provenance.stamped(recording, "label ball", {}, outcome), "tracks")


def commit(dataset, **change):
    evdata.open(dataset).commit(Change(**change), "change")


@pytest.fixture
def tracked(pair):
    commit(pair, rigs={"default": RIG})
    store(pair)
    return pair


def test_a_circle_on_a_pixels_centre_is_that_pixels_box():
    boxes = from_circles(t=0, x=3, y=5, radius=0.5)
    assert boxes[["x", "y", "w", "h"]].tolist() == [(3, 5, 1, 1)]
    assert circles(boxes).tolist() == [(0, 3, 5, 0.5)]


def test_states_are_read_only_within_one_track():
    states = states_at(ROWS, [TIMES[0] - 1, TIMES[0] + 500, 5_500_500, TIMES[-1], TIMES[-1] + 1])
    np.testing.assert_allclose(states[:, 1], [np.nan, 0.5 / 899, np.nan, 1, np.nan], rtol=1e-6)


def test_tracks_come_back_through_evdata_and_plain_zarr(tracked):
    recording = evdata.open(tracked)["take"]
    assert np.array_equal(recording.tracks["ball"], ROWS)
    part = zarr.open_group(tracked / recording.record.tracks["ball"].part.path, mode="r")
    assert np.array_equal(part["spin"][:], ROWS["spin"])
    with pytest.raises(evdata.EvdataError, match="did you mean 'ball'"):
        recording.tracks["bal"]


def test_records_without_tracks_keep_the_released_fields(pair):
    commit(pair, rigs={"default": RIG})
    for path in Path(pair, "records").iterdir():
        assert not {"tracks", "table_m"} & set(json.loads(path.read_text()))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rigs": {"default": RIG.model_copy(update={"world_from_rig": None})}}, "world"),
        ({"rigs": {"default": RIG.model_copy(update={"camera_from_rig": {}})}}, "rig"),
        ({"recordings": {"take": {"clocks/rgb": Clock(method="given")}}}, "clocks/rgb"),
    ],
)
def test_tracks_go_stale(tracked, tmp_path, change, cause):
    assert "tracks ball: 900 states in 3D" in stages.info(tracked).summary
    stages.export(tracked, tmp_path / "fresh", format="tracks")
    commit(tracked, **change)
    assert f"STALE: {cause} changed" in stages.info(tracked).summary
    with pytest.raises(evdata.EvdataError, match="stale-labels"):
        stages.check(tracked)
    with pytest.raises(evdata.EvdataError, match="are stale"):
        stages.export(tracked, tmp_path / "stale", format="tracks")


def test_tracks_travel_and_are_kept(tracked, tmp_path):
    stages.tag(tracked, "v1")
    moved = ROWS.copy()
    moved["position"][:, 2] += 0.002
    store(tracked, moved)
    assert "tracks/ball: 900 -> 900 states, moved by 2.00 mm" in stages.diff(tracked).summary
    stages.gc(tracked)
    stages.publish(f"{tracked}@v1", tmp_path / "release")
    assert "| ball | 900 | label ball |" in (tmp_path / "release/README.md").read_text()
    assert ",ball,tracks," in (tmp_path / "release/parts.csv").read_text()
    stages.copy(tmp_path / "release", tmp_path / "copy")
    stages.verify(tmp_path / "copy")
    assert np.array_equal(evdata.open(tmp_path / "copy")["take"].tracks["ball"], ROWS)
    next((tmp_path / "copy").glob("recordings/take/tracks.ball/*/spin/c*")).unlink()
    with pytest.raises(evdata.EvdataError, match=r"tracks\.ball"):
        stages.verify(tmp_path / "copy")


def test_trimming_cuts_tracks_and_leaves_them_fresh(pair):
    commit(pair, recordings={"take": {"clocks/rgb": Clock(method="given", offset_us=5_000_000)}})
    store(pair, stream="rgb")
    first = evdata.open(pair)["take"]["events"].span[0]
    stages.trim(pair, "take", end=0.5)
    recording = evdata.open(pair)["take"]
    assert recording.record.tracks["ball"].part.t_first == 0
    assert np.array_equal(recording.tracks["ball"], ROWS[first + 500_000 > TIMES])
    assert not recording.tracks.stale("ball")


def test_tracks_and_circles_export_as_tables(tracked, tmp_path):
    stages.export(tracked, tmp_path / "3d", format="tracks")
    again = read_positions(tmp_path / "3d/train/take.csv")
    assert np.array_equal(again["t"], TIMES)
    np.testing.assert_allclose(again["position"], ROWS["position"], rtol=1e-6)
    boxes = from_circles(t=[5_100_000, 5_200_000], x=[1.25, 40], y=30.5, radius=4)
    evdata.open(tracked)["take"].write_labels("events", boxes, ["ball"])
    stages.export(tracked, tmp_path / "2d", format="circles")
    lines = (tmp_path / "2d/train/take.csv").read_text().splitlines()
    assert lines[:2] == ["t_us,x,y,radius,class_id,track_id,doubt", "5100000,1.25,30.5,4,0,-1,0"]
