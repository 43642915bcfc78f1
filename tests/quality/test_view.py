"""The files are read back with Rerun's own reader."""

import cv2
import numpy as np
import pytest

import evdata
from evdata import EvdataError, stages
from tests.support import real

chunk = pytest.importorskip("rerun.chunk")


def rows(path, column):
    """By entity: the time in microseconds and the value of each row that has the column."""
    found = {}
    for piece in chunk.RrdReader(path).stream():
        if column in (batch := piece.to_record_batch()).schema.names:
            values = batch[column].to_pylist()
            is_timed = "time" in batch.schema.names
            times = batch["time"].cast("int64").to_numpy() // 1000 if is_timed else [None]
            found.setdefault(piece.entity_path, []).extend(zip(times, values, strict=True))
    return found


def test_streams_boxes_and_cameras_share_one_timeline(flights, tmp_path):
    true_clock = evdata.open(flights)["flight-41"].record.true_clocks["rgb"]
    stages.sync(flights, "flight-41", offset_us=true_clock.offset_us)
    recording, out = evdata.open(flights)["flight-41"], tmp_path / "a.rrd"
    stages.view(flights, "flight-41", out=out, start=1, end=2)
    times = recording["rgb"].times - recording["events"].span[0]
    numbers = np.flatnonzero((times >= 1e6) & (times < 2e6))
    pictures = rows(out, "EncodedImage:blob")
    assert sorted(t for t, _ in pictures["/rig/rgb/image"]) == times[numbers].tolist()
    assert len(pictures["/rig/events/image"]) == 31
    first = cv2.imdecode(np.uint8(min(pictures["/rig/rgb/image"])[1][0]), cv2.IMREAD_COLOR_RGB)
    assert np.abs(first - recording["rgb"][numbers[0]].astype(int)).mean() < 3

    t, (centre,) = min(rows(out, "Boxes2D:centers")["/rig/rgb/image/truth.rgb"])
    box = recording.labels["truth.rgb"].boxes[numbers[0]]
    assert t == times[numbers[0]]
    assert centre == pytest.approx([box["x"] + box["w"] / 2, box["y"] + box["h"] / 2], abs=1e-3)
    ((_, (place,)),) = rows(out, "Transform3D:translation")["/rig/rgb"]
    assert place == pytest.approx(recording.rig.transform("rgb", "events")[:3, 3], abs=1e-6)


def test_several_recordings_with_depth_and_imu_go_into_one_file(dataset, tmp_path):
    stages.ingest(dataset, "a", [real("depth/realsense.bag")])
    stages.ingest(dataset, "b", [real("events/road_davis346.aedat4")])
    stages.view(dataset, out=tmp_path / "all.rrd")
    assert len(chunk.RrdReader(tmp_path / "all.rrd").recordings()) == 2
    for name in "ab":
        stages.view(dataset, name, out=tmp_path / f"{name}.rrd")
    assert len(rows(tmp_path / "a.rrd", "DepthImage:meter")["/rig/depth/image"]) == 6
    samples = sorted(rows(tmp_path / "b.rrd", "Scalars:scalars")["/plots/imu/acceleration"])
    stored = evdata.open(dataset)["b"]["imu"].rows["acceleration"]
    np.testing.assert_array_equal([value for _, value in samples], stored)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "take.raw"}, "not named as one"),
        ({"out": "old.rrd"}, "--overwrite"),
        ({"out": "new.rrd", "start": 5}, "nothing lies in that stretch"),
    ],
)
def test_mistakes_write_nothing(pair, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.rrd").touch()
    before = set(tmp_path.iterdir())
    with pytest.raises(EvdataError, match=message):
        stages.view(pair, **options)
    assert set(tmp_path.iterdir()) == before
