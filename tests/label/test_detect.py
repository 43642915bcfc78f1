import cv2
import numpy as np
import pytest
import torch

import evdata
from evdata import EvdataError, stages
from evdata.core.boxes import Origin, corners, tracks
from evdata.formats.yolo_weights import ultralytics
from evdata.label.classes import map_classes
from tests.support import real, square_frames, video_file


def detect(tmp_path, dataset, frames, **options):
    if not dataset.exists():
        stages.ingest(dataset, "take", video_file(tmp_path / "a.mp4", frames))
    result = stages.label_detect(dataset, **options)
    return evdata.open(dataset)["take"].labels["rgb"], result["recordings"]["take"]


def test_two_movers_keep_their_tracks_through_a_gap_and_a_flicker_is_dropped(tmp_path, dataset):
    right = [None if n in (10, 11) else (4 * n, 20) for n in range(30)]
    left = [(140 - 4 * n, 50) for n in range(30)]
    flicker = [(70, 95) if n == 20 else None for n in range(30)]
    labels, _ = detect(
        tmp_path, dataset, np.minimum.reduce([square_frames(p) for p in (right, left, flicker)])
    )
    upper, lower = sorted(
        (labels.boxes[rows] for rows in tracks(labels.boxes)), key=lambda track: track["y"][0]
    )
    assert corners(upper).tolist() == [[4 * n, 20, 4 * n + 16, 36] for n in range(30)]
    assert lower["x"].tolist() == [x for x, _ in left]
    assert np.flatnonzero(upper["origin"] == Origin.INTERPOLATED).tolist() == [10, 11]


def test_movers_that_touch_share_one_box_with_no_filler_inside_it(tmp_path, dataset):
    paths = [[(4 * n, 50) for n in range(35)], [(140 - 4 * n, 54) for n in range(35)]]
    labels, _ = detect(tmp_path, dataset, np.minimum.reduce([square_frames(p) for p in paths]))
    assert [len(labels.at(t)) for t in labels.times[[5, 17, 18, 30]]] == [2, 1, 1, 2]


def test_the_place_that_a_resting_object_leaves_is_no_object(tmp_path, dataset):
    labels, _ = detect(
        tmp_path, dataset, square_frames([(10, 50)] * 20 + [(40 + 8 * n, 50) for n in range(10)])
    )
    assert labels.boxes["x"].tolist() == [40 + 8 * n for n in range(10)]
    assert len(labels.times) == 30


def scenery(seed):
    cells = np.random.default_rng(seed).integers(90, 256, (15, 60), np.uint8)
    return cv2.GaussianBlur(np.kron(cells, np.ones((8, 8), np.uint8)), (0, 0), 1)


def test_a_mover_is_found_while_the_camera_pans(tmp_path, dataset):
    path = [(100 - n, 20 + 2 * n) for n in range(40)]
    pan = [scenery(0)[:, 5 * n : 5 * n + 160] for n in range(40)]
    frames = np.where(square_frames(path)[..., 0] < 50, 30, pan).astype("u1")
    labels, _ = detect(tmp_path, dataset, frames)
    np.testing.assert_allclose(
        corners(labels.boxes), [[x, y, x + 16, y + 16] for x, y in path], atol=1
    )


def test_each_side_of_a_cut_has_its_own_background(tmp_path, dataset):
    path = [(5 + 4 * n, 50) for n in range(34)]
    shots = [scenery(n // 22)[:, :160] for n in range(34)]
    frames = np.where(square_frames(path)[..., 0] < 50, 30, shots).astype("u1")
    labels, _ = detect(tmp_path, dataset, frames)
    np.testing.assert_allclose(corners(labels.boxes)[:, :2], path, atol=1)


def test_frames_that_no_background_fits_are_refused_rather_than_labelled(tmp_path, dataset):
    frames = [(scenery(0) // 2 + scenery(n) // 2)[:, :160].copy() for n in range(1, 21)]
    with pytest.raises(EvdataError, match="the camera travels"):
        detect(tmp_path, dataset, [cv2.equalizeHist(frame) for frame in frames])


def test_key_frames_save_calls_and_still_follow_a_turn(tmp_path, dataset):
    path = [(10 + 4 * min(n, 54 - n), 50) for n in range(49)]
    labels, facts = detect(tmp_path, dataset, square_frames(path), every=8)
    assert facts["detector_calls"] == 7
    assert np.abs(labels.boxes["x"] - [x for x, _ in path]).max() <= 1


@pytest.mark.parametrize(
    ("wanted", "names", "ids"),
    [
        ([], ["car", "Bird", "kite"], [0, 1, 2]),
        (["drone=kite,bird"], ["drone"], [-1, 0, 0]),
        (["drone"], ["drone"], [-1, 0, 0]),
        (["kite,car", "animal=bird"], ["kite", "car", "animal"], [1, 2, 0]),
    ],
)
def test_class_mapping(wanted, names, ids):
    found = map_classes(wanted, ["car", "Bird", "kite"])
    assert (found[0], found[1].tolist()) == (names, ids)


def test_a_misspelt_class_or_detector_is_named(pair):
    with pytest.raises(EvdataError, match="did you mean 'kite'"):
        map_classes(["drone=kyte"], ["car", "kite"])
    with pytest.raises(EvdataError, match="did you mean 'motion'"):
        stages.label_detect(pair, detector="moton")
    with pytest.raises(EvdataError, match="no file or folder"):
        stages.label_detect(pair, detector="yolo:missing.pt")


def test_yolo_weights_give_their_boxes_in_frame_pixels(tmp_path, dataset):
    """The head is set to report one class, from its coarsest cells, as boxes of two strides."""
    network = ultralytics("nn.tasks").DetectionModel("yolov8n.yaml", nc=2, verbose=False)
    network.names, head = {0: "car", 1: "kite"}, network.model[-1]
    with torch.no_grad():
        for branch in (*head.cv2, *head.cv3):
            branch[-1].weight.zero_()
            branch[-1].bias.fill_(-20)
        head.cv3[2][-1].bias[1] = 2
        head.cv2[2][-1].bias.view(4, 16)[:, :2] = 0
    torch.save({"model": network, "train_args": {"imgsz": 64}}, tmp_path / "w.pt")
    frames = square_frames([None] * 4, (128, 128))
    labels, _ = detect(
        tmp_path, dataset, frames, detector=f"yolo:{tmp_path / 'w.pt'}", classes="drone"
    )
    assert labels.classes == ("drone",)
    quadrants = [[x, y, x + 64, y + 64] for x in (0, 64) for y in (0, 64)]
    np.testing.assert_allclose(sorted(corners(labels.at(0)).round(2).tolist()), quadrants, atol=0.1)
    assert tmp_path.name not in str(evdata.open(dataset)["take"].record.provenance)


def test_detr_finds_a_real_drone(tmp_path, dataset):
    stages.ingest(dataset, "clip", real("drones/drone_025.mp4"))
    clip = evdata.open(dataset)["clip"]["rgb"]
    stages.ingest(
        dataset, "take", video_file(tmp_path / "a.mp4", [clip[n] for n in range(140, 157)])
    )
    stages.label_detect(
        dataset, "take", detector="hf:facebook/detr-resnet-50", classes="drone=airplane,kite,bird"
    )
    boxes = evdata.open(dataset)["take"].labels["rgb"].boxes
    x, y, w, h = np.loadtxt(real("drones/drone_025.txt"), delimiter=",")[140:157, 2:6].T
    assert len(boxes) == 17
    assert (np.abs(boxes["x"] + boxes["w"] / 2 - x - w / 2) < w / 2).all()
    assert (np.abs(boxes["y"] + boxes["h"] / 2 - y - h / 2) < h / 2).all()
