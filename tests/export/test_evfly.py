import h5py
import numpy as np
import pytest

import evdata
from evdata import EvdataError, stages
from evdata.core.camera import Camera
from evdata.core.rig import Rig
from tests.export.stored import in_split, rows, store
from tests.support import random_events

SIZE = (64, 48)
TIMES = 100_000 * np.r_[0:4, 9:12]
"""10 Hz, with a gap of 500 ms."""
EVENTS = random_events(3, 8000, SIZE, 1_100_000)


def wall(millimetres, size=SIZE):
    return np.full(size[::-1], millimetres, np.uint16)


def test_a_flight_fills_the_arrays_and_columns_that_evfly_reads(dataset, out):
    depth = wall(9000)
    depth[10, 10] = depth[20:40, 20:40] = 0
    t = 10_000 * np.arange(111)
    store(
        dataset,
        "forest",
        entries=in_split("val"),
        events=EVENTS,
        depth=[(t, depth) for t in TIMES],
        rgb=[(t, np.full((48, 64, 3), 51, np.uint8)) for t in TIMES],
        poses=rows("poses", t, position=np.outer(t, [5e-6, 0, 0]), orientation=(0, 0, 0.6, 0.8)),
        commands=rows("commands", t, velocity=(4, -3, 0)),
    )
    result = stages.export(dataset, out, format="evfly")
    assert (result["instants"], result["notes"]) == ({"val": 7}, ["a depth of 1 is 90 m"])
    with h5py.File(out / "val.h5") as file:
        lengths = {name: group["trajlength"][()] for name, group in file.items()}
        run = {name: array[()] for name, array in file["forest~002"].items()}
    assert lengths == {"forest~001": 4, "forest~002": 3}
    row = [1, 0.1, 5, 0.8, 0, 0, 0.6, 5, 0, 0, 5, 0, 0, 4, -3, 0, 0, 0, 0, 0, 0]
    np.testing.assert_allclose(run["data"][1], row, atol=1e-5)
    assert [len(run[name]) for name in ("ims", "depths", "evs")] == [3, 3, 2]
    np.testing.assert_allclose(run["depths"][0, [0, 10, 30], [0, 10, 30]], [0.1, 0.1, 1], 1e-6)
    assert (run["depths_known"][0] == (depth > 0)).all() and np.allclose(run["ims"], 0.2)
    last = EVENTS[(EVENTS.t >= TIMES[-2]) & (EVENTS.t < TIMES[-1])]
    darker, brighter = (
        np.histogram2d(last.y[last.p == p], last.x[last.p == p], (48, 64), [(0, 48), (0, 64)])[0]
        for p in (0, 1)
    )
    np.testing.assert_allclose(run["evs"][1], 0.2 * (brighter - darker), atol=1e-6)

    stages.ingest(dataset, "back", out / "val.h5", topics="forest~002")
    back = evdata.open(dataset)["back"]
    assert back.depth()[0][0, 0] == pytest.approx(9, abs=0.002)
    assert back["commands"][0]["velocity"].tolist() == [4, -3, 0]


def test_another_cameras_depth_moves_by_its_parallax(dataset, out):
    depth = wall(5000, (32, 24))
    depth[8:16, 8:16] = 500
    store(dataset, "a", events=EVENTS, depth=[(t, depth) for t in TIMES[:2]])
    with pytest.raises(EvdataError, match="does not place depth and events"):
        stages.export(dataset, out, format="evfly")

    beside = np.eye(4)
    beside[0, 3] = 0.05
    cameras = {
        "events": Camera(model="radtan", size=SIZE, focal=(100, 100), centre=(31.5, 23.5)),
        "depth": Camera(model="radtan", size=(32, 24), focal=(50, 50), centre=(15.5, 11.5)),
    }
    poses = {"events": beside.tolist(), "depth": np.eye(4).tolist()}
    store(dataset, "a", entries={"own_rigs/cam": Rig(cameras=cameras, camera_from_rig=poses)})
    assert "placeholder" in stages.export(dataset, out, format="evfly").summary
    with h5py.File(out / "train.h5") as file:
        metres = np.where(file["a/depths_known"][0], 30 * file["a/depths"][0], np.nan)
    expected = np.full((48, 64), 5.0)
    expected[:, 0], expected[16:32, 17:26], expected[16:32, 26:42] = np.nan, np.nan, 0.5
    np.testing.assert_allclose(metres, expected, 1e-5)
