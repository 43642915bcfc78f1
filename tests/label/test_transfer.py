import cv2
import numpy as np
import pytest

import evdata
from evdata import EvdataError, stages
from evdata.core.boxes import corners, iou
from tests.calibrate.test_rigs import camchain, pose
from tests.label.takes import transferred
from tests.support import mot_file, square_frames, video_file

CAMERAS = ["cam0=rgb", "cam1=events"]


def prepare(pair, rows, events_from_rgb=None, **lens):
    stages.sync(pair, offset_us=5_010_000)
    events_from_rgb = pose() if events_from_rgb is None else events_from_rgb
    stages.rig_import(pair, camchain(pair.parent / "c.yaml", events_from_rgb, **lens), CAMERAS)
    stages.label_import(pair, "take", mot_file(pair.parent / "gt.txt", rows), on="rgb")


@pytest.mark.parametrize(("distance", "shift"), [(0.5, 100), (5, 10), (None, 0)])
def test_parallax_follows_the_distance(pair, distance, shift):
    prepare(pair, [(2, 1, 10, 20, 30, 40)], pose(translation=(0.05, 0, 0)))
    boxes = transferred(pair, distance_m=distance).boxes
    np.testing.assert_allclose(corners(boxes), [[10 + shift, 20, 40 + shift, 60]], atol=0.3)
    assert boxes["t"].tolist() == [5_050_000]
    facts = evdata.open(pair)["take"].record.provenance["labels/events"].facts
    assert facts["expected_error_px"] == pytest.approx(0 if distance else 50, abs=0.5)


def test_edges_are_warped_and_not_just_corners(pair):
    lens = {"intrinsics": [1000, 1000, 79.5, 59.5], "distortion_coeffs": [-20, 0, 0, 0]}
    prepare(pair, [(1, 1, 120, 10, 30, 100)], **lens)
    matrix = np.array([[1000, 0, 79.5], [0, 1000, 59.5], [0, 0, 1]])
    middle_of_right_edge = cv2.projectPoints(
        np.array([[0.07, 0, 1]]), np.zeros(3), np.zeros(3), matrix, np.array([-20.0, 0, 0, 0])
    )
    assert corners(transferred(pair).boxes)[0, 2] == pytest.approx(
        middle_of_right_edge[0].item(0) + 0.5, abs=0.01
    )


def test_boxes_are_clipped_to_the_sensor_or_dropped(pair):
    prepare(
        pair, [(1, 1, 110, 20, 20, 20), (1, 2, 140, 60, 10, 10)], pose(translation=(0.04, 0, 0))
    )
    np.testing.assert_allclose(
        corners(transferred(pair, distance_m=1).boxes), [[150, 20, 160, 40]], atol=0.3
    )


def test_short_gaps_are_filled_and_long_ones_stay_empty(pair):
    prepare(pair, [(frame, 1, 4 * frame, 20, 10, 10) for frame in (1, 4, 20)])
    labels = transferred(pair, tighten=False)
    np.testing.assert_allclose(labels.boxes["x"], [4, 8, 12, 16, 80], atol=1e-3)
    assert labels.times.tolist() == evdata.open(pair)["take"]["rgb"].times.tolist()


@pytest.mark.parametrize("tighten", [True, False])
def test_no_box_is_lost_when_all_have_one_track_id(pair, tighten):
    prepare(pair, [(1, 1, 1, 1, 5, 5)])
    recording = evdata.open(pair)["take"]
    t = recording["rgb"].times[:3].repeat(2)
    recording.write_labels("rgb", evdata.make_boxes(t=t, x=[10, 90] * 3, y=5, w=9, h=9, track_id=0))
    assert transferred(pair, tighten=tighten).boxes["t"].tolist() == t.tolist()


def test_boxes_also_go_from_events_to_frames(pair):
    prepare(pair, [(1, 1, 1, 1, 5, 5)], pose(translation=(0.05, 0, 0)))
    t = 5_000_000 + 100_000 * np.arange(5)
    boxes = evdata.make_boxes(t=t, x=50 + 10 * np.arange(5), y=20, w=10, h=10, track_id=1)
    evdata.open(pair)["take"].write_labels("events", boxes)
    stages.label_transfer(pair, source="events", to="rgb", name="back", distance_m=5)
    boxes = evdata.open(pair)["take"].labels["back"].boxes
    np.testing.assert_allclose(boxes["x"], 41 + 4 * np.arange(10), atol=0.05)


def test_frames_that_the_event_camera_missed_are_unlabelled(pair):
    prepare(pair, [(frame, 1, 10, 20, 10, 10) for frame in range(1, 26)])
    stages.sync(pair, offset_us=5_510_000)
    labels = transferred(pair)
    assert (len(labels.times), labels.covers(6_200_000)) == (13, False)


def test_each_missing_step_is_named(pair):
    with pytest.raises(EvdataError, match="evdata label detect"):
        transferred(pair)
    stages.label_detect(pair)
    with pytest.raises(EvdataError, match="evdata sync"):
        transferred(pair)
    stages.sync(pair, offset_us=5_000_000)
    with pytest.raises(EvdataError, match="evdata rig import"):
        transferred(pair)


@pytest.mark.parametrize("changed", ["rig", "clocks/rgb", "labels/rgb"])
def test_labels_go_stale_with_what_they_were_made_from(pair, changed):
    prepare(pair, [(2, 1, 10, 20, 30, 40)])
    transferred(pair)
    assert stages.label_transfer(pair).status == "unchanged"
    if changed == "rig":
        stages.rig_import(pair, camchain(pair.parent / "c.yaml", pose((0, 0.01, 0))), CAMERAS)
    elif changed == "clocks/rgb":
        stages.sync(pair, offset_us=5_020_000)
    else:
        stages.label_import(
            pair, "take", mot_file(pair.parent / "gt.txt", [(3, 1, 1, 2, 3, 4)]), on="rgb"
        )
    assert evdata.open(pair)["take"].labels.stale("events") == [changed]
    assert stages.label_transfer(pair).status == "done"
    assert evdata.open(pair)["take"].labels.stale("events") == []


def test_tightening_removes_parallax(flights):
    recording = evdata.open(flights)["flight-41"]
    stages.sync(flights, "flight-41", offset_us=recording.record.true_clocks["rgb"].offset_us)
    truth = recording.labels["truth.events"]

    def mean_iou(**options):
        boxes = transferred(flights, "flight-41", source="truth.rgb", **options).boxes
        return np.mean([iou(corners(box[None]), corners(truth.at(box["t"]))) for box in boxes])

    assert mean_iou(tighten=False) < 0.85 < 0.9 < mean_iou()


def test_tightening_shrinks_loose_boxes_on_a_shared_lens(tmp_path, dataset):
    path = [(20 + 3 * n, 30 + 2 * n) for n in range(20)]
    stages.simulate_video(dataset, "take", video_file(tmp_path / "a.mp4", square_frames(path)))
    loose = [(n, 1, x - 10, y - 6, 40, 30) for n, (x, y) in enumerate(path, 1)]
    stages.label_import(dataset, "take", mot_file(tmp_path / "gt.txt", loose), on="rgb")
    assert corners(transferred(dataset, tighten=False).boxes).tolist() == [
        [x, y, x + w, y + h] for _, _, x, y, w, h in loose
    ]
    np.testing.assert_allclose(
        corners(transferred(dataset).boxes), [[x, y, x + 16, y + 16] for x, y in path], atol=1
    )
