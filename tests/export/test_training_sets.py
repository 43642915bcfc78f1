import configparser
import importlib.util
import json
import os
import subprocess
import sys

import cv2
import h5py
import numpy as np
import pytest

import evdata
from evdata import EvdataError, stages
from evdata.store.records import Block
from tests.export.stored import in_split, names_in, store
from tests.support import mot_file, random_events, snapshot

SIZE, START = (160, 120), 6_437_104
TIMES = START + 100_000 + 33_333 * np.r_[0:7, 21:24]
"""With an unlabelled gap of 500 ms. The second instant is empty."""
BOXED = np.delete(TIMES, 1)


def labelled(dataset, name, entries, classes=("drone", "bird"), start=START, size=SIZE):
    events = random_events(len(name), 20_000, size, 1_000_000, start)
    recording = store(dataset, name, entries=entries, events=events)
    t = BOXED - START + start
    boxes = evdata.make_boxes(t=t, x=150 - np.arange(9), y=20.5, w=30, h=10, class_id=1, track_id=0)
    recording.write_labels("events", boxes, classes, TIMES - START + start)
    return events


@pytest.fixture
def events(dataset):
    """`a` trains on birds, and `bb` validates on drones under the same class id."""
    events = labelled(dataset, "a", in_split("train"))
    labelled(dataset, "bb", in_split("val"), ("bird", "drone"))
    return events


LOAD_IN_ULTRALYTICS = """
import json, sys
from ultralytics.data.dataset import YOLODataset
from ultralytics.data import utils
utils.check_font = lambda *_: None  # it would download one
data = utils.check_det_dataset(sys.argv[1], autodownload=False)
found = {"names": data["names"]}
for split in ("train", "val"):
    labels = YOLODataset(data[split], data=data, augment=False).labels
    found[split] = [[x["shape"], x["cls"].tolist(), x["bboxes"].tolist()] for x in labels]
print(json.dumps(found))
"""


def test_yolo_loads_in_ultralytics_after_a_move(dataset, events, out, tmp_path):
    if importlib.util.find_spec("ultralytics") is None:
        pytest.skip("needs ultralytics")
    stages.export(dataset, out, format="yolo")
    settings = out.rename(tmp_path / "moved") / "data.yaml"
    offline = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(tmp_path)}
    words = [sys.executable, "-c", LOAD_IN_ULTRALYTICS, settings]
    output = subprocess.check_output(words, env=os.environ | offline, cwd=tmp_path, text=True)
    found = json.loads(output.splitlines()[-1])
    assert found["names"] == {"0": "drone", "1": "bird"}
    assert [classes for _, classes, _ in found["train"]] == [[[1]], [], *[[[1]]] * 8]
    assert (found["val"][0][:2], len(found["val"])) == ([[120, 160], [[0]]], 10)
    np.testing.assert_allclose(
        found["train"][0][2][0], np.divide([155, 25.5, 10, 10], SIZE * 2), 1e-5
    )


def test_coco_loads_in_pycocotools_and_pictures_show_their_windows(dataset, events, out):
    coco = pytest.importorskip("pycocotools.coco")
    stages.export(dataset, out, format="coco", window_us=10_000)
    train = coco.COCO(out / "annotations/instances_train.json")
    assert [image["t_us"] for image in train.imgs.values()] == TIMES.tolist()
    assert [len(train.imgToAnns[number]) for number in train.imgs] == [1, 0, *[1] * 8]
    box = train.anns[1]
    assert (box["bbox"], train.cats[box["category_id"]]["name"]) == ([150, 20.5, 10, 10], "bird")
    picture = cv2.imread(out / "images/train" / train.imgs[1]["file_name"])
    shown = events[(events.t >= TIMES[0] - 5000) & (events.t < TIMES[0] + 5000)]
    lit = np.zeros(SIZE[::-1], bool)
    lit[shown.y, shown.x] = True
    assert ((picture.max(-1) > 60) == lit).all()


def test_mot_loads_in_motmetrics(dataset, events, out):
    peer = pytest.importorskip("motmetrics")
    stages.export(dataset, out, format="mot")
    table = peer.io.loadtxt(out / "train/a~002/gt/gt.txt", fmt="mot16", min_confidence=1)
    assert table.index.tolist() == [(1, 1), (2, 1), (3, 1)]
    assert table.to_numpy()[0].tolist() == [144, 20.5, 16, 10, 1, 2, 1]


def test_mot_starts_a_new_sequence_after_unlabelled_time(dataset, events, out):
    stages.export(dataset, out, format="mot")
    for name, frames, length in (("a~001", [1, 3, 4, 5, 6, 7], 7), ("a~002", [1, 2, 3], 3)):
        info, folder = configparser.ConfigParser(), out / "train" / name
        info.read(folder / "seqinfo.ini")
        assert (info["Sequence"]["seqLength"], info["Sequence"]["frameRate"]) == (str(length), "30")
        assert names_in(folder / "img1") == [f"{n + 1:06d}.png" for n in range(length)]
        truth = np.loadtxt(folder / "gt/gt.txt", delimiter=",")
        assert truth[:, 0].tolist() == frames


@pytest.mark.parametrize("start", [START, 1_700_000_000_000_000])
def test_prophesee_keeps_boxes_and_events_on_one_clock(dataset, out, start):
    peer = pytest.importorskip("faery")
    events = labelled(dataset, "a", {}, start=start)
    result = stages.export(dataset, out, format="prophesee")
    origin = 0 if start == START else int(events.t[0])
    assert result["time_origins_us"].get("train/a", 0) == origin
    read = peer.events_stream_from_file(out / "train/a_td.dat").to_array()
    assert evdata.Events(read["t"] + origin, read["x"], read["y"], read["on"], SIZE) == events
    boxes = np.load(out / "train/a_bbox.npy")
    assert (boxes["t"] + origin - start).tolist() == (BOXED - START).tolist()
    assert (boxes.itemsize, boxes[0].tolist()[1:]) == (40, (150, 20.5, 10, 10, 1, 0, 1))
    assert np.loadtxt(out / "train/a_empty_us.txt") + origin - start == TIMES[1] - START


def stacked(events, end):
    """RVT's histogram, from its description: ten bins from the first event to the last."""
    window = events[(events.t >= end - 50_000) & (events.t <= end)]
    elapsed = (window.t - window.t[0]).astype("f4")
    bins = np.minimum(elapsed / elapsed[-1] * 10, 9).astype(int)
    counts = np.zeros((2, 10, *events.size[::-1]), "u1")
    np.add.at(counts, (window.p, bins, window.y, window.x), 1)
    return counts.clip(0, 10).reshape(20, *counts.shape[2:])


@pytest.mark.parametrize(
    ("size", "suffix", "taken"),
    [((160, 120), "", slice(None)), ((1280, 720), "_ds2_nearest", slice(1, None, 2))],
)
def test_rvt_meets_what_its_loader_asserts(dataset, out, size, suffix, taken):
    events = labelled(dataset, "a", in_split("test"), size=size)
    stages.export(dataset, out, format="rvt")
    folder = out / "test/a/event_representations_v2/stacked_histogram_dt=50_nbins=10"
    saved = np.load(out / "test/a/labels_v2/labels.npz")
    boxes, firsts = saved["labels"], saved["objframe_idx_2_label_idx"]
    ends = np.load(folder / "timestamps_us.npy")
    places = np.load(folder / "objframe_idx_2_repr_idx.npy")
    times = np.load(out / "test/a/labels_v2/timestamps_us.npy")
    assert times.tolist() == TIMES[[0, 3, 6, 7]].tolist()
    assert boxes["t"][firsts].tolist() == ends[places].tolist() == np.unique(boxes["t"]).tolist()
    assert (boxes["x"] + boxes["w"]).max() <= size[0] - 1
    assert np.abs(np.diff(ends) - 50_000).max() < 2 and ends[0] < START + 100_000
    with h5py.File(folder / f"event_representations{suffix}.h5") as file:
        assert (len(file["data"]), file["data"].dtype) == (len(ends), "u1")
        for n in (0, places[1], len(ends) - 1):
            assert (file["data"][n] == stacked(events, ends[n])[:, taken, taken]).all()


@pytest.mark.parametrize(
    ("kind", "path"),
    [("yolo", "."), ("coco", "annotations/instances_train.json"), ("mot", "train/take/gt/gt.txt")],
)
def test_labels_come_back_to_their_frames_after_a_new_sync(pair, out, tmp_path, kind, path):
    rows = [(1, 3, 10.25, 50, 16, 16), (25, 3, 106, 50, 16, 16)]
    stages.label_import(pair, "take", mot_file(tmp_path / "a.txt", rows), on="rgb", names="drone")
    stages.export(pair, out, format=kind)
    stages.sync(pair, offset_us=5_000_123)
    stages.label_import(pair, "take", out / path, on="rgb", name="back")
    first, back = (evdata.open(pair)["take"].labels[name] for name in ("rgb", "back"))
    assert (back.classes, back.times.tolist()) == (("drone",), first.times.tolist())
    fields = ["t", *"xywh"]
    np.testing.assert_allclose(back.boxes[fields].tolist(), first.boxes[fields].tolist(), 0, 1e-3)
    last = cv2.imread(sorted(out.rglob("*.jpg"))[-1])
    assert last[52:64, 108:120].max() < 60 < last[52:64, 88:100].min()


def test_a_recording_split_in_time_shares_nothing_between_splits(dataset, out):
    blocks = Block(split="train", t1=START + 400_000), Block(split="val", t0=START + 600_000)
    labelled(dataset, "a", {"split": blocks})
    assert stages.export(dataset, out, format="prophesee")["instants"] == {"train": 7, "val": 3}
    train, val = (evdata.read_events(out / split / "a_td.dat").t for split in ("train", "val"))
    assert START + 399_000 < train[-1] < START + 400_000 < START + 600_000 <= val[0]


def test_what_cannot_be_trained_on_is_left_out_and_listed(dataset, events, out):
    labelled(dataset, "board", {"meta/take": "calibration", **in_split("train")})
    labelled(dataset, "new", {})
    store(dataset, "raw", events=events)
    result = stages.export(dataset, out, format="yolo", classes="drone", every=5)
    assert [note.split(":")[0] for note in result["notes"]] == [
        f"left out {name}" for name in ("board", "raw", "new")
    ]
    assert (result["instants"], result["classes"]) == ({"train": 2, "val": 2}, ["drone"])
    assert not any(file.read_text() for file in (out / "labels/train").iterdir())


@pytest.mark.parametrize("kind", ["yolo", "coco", "mot", "prophesee", "rvt"])
def test_stale_labels_are_refused(pair, out, tmp_path, kind):
    stages.sync(pair, offset_us=5_000_000)
    path = mot_file(tmp_path / "a.txt", [(1, 1, 5, 5, 9, 9)])
    stages.label_import(pair, "take", path, on="events")
    stages.sync(pair, offset_us=5_010_000)
    before = snapshot(tmp_path)
    with pytest.raises(EvdataError, match="stale"):
        stages.export(pair, out, format=kind)
    assert snapshot(tmp_path) == before


def test_a_set_is_made_once_and_never_mixed_with_another(dataset, events, out):
    assert stages.export(dataset, out, format="coco").status == "done"
    evdata.open(dataset)["a"].write_labels(
        "events", evdata.make_boxes(t=START, x=0, y=0, w=1, h=1), name="other"
    )
    assert stages.export(dataset, out, format="coco").status == "unchanged"
    before = snapshot(out)
    with pytest.raises(EvdataError, match="already holds"):
        stages.export(dataset, out, format="coco", window_us=1000)
    assert snapshot(out) == before
    next(out.rglob("*.png")).unlink()
    with pytest.raises(EvdataError, match="already holds"):
        stages.export(dataset, out, format="coco")
