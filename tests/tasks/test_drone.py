import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch

import evdata
from evdata import EvdataError, Events, make_boxes, stages
from evdata.core.boxes import corners, iou
from evdata.formats.yolo_weights import ultralytics
from evdata.tasks import training
from evdata.tasks.checkpoint import Checkpoint
from evdata.tasks.drone import architecture
from evdata.tasks.drone.detector import Detector
from evdata.tasks.drone.frames import Framing
from evdata.tasks.drone.model import Network
from evdata.tasks.drone.presets import PRESETS
from evdata.tasks.samples import Samples
from tests.support import ROOT, raw_file

QUICK = {"steps": 2, "batch_size": 4, "crop": 64}
SIZE, FRAMES, PERIOD, HOVERING = (320, 200), 40, 33_333, 4
CLASSES = ["ring", "bar"]


def shapes(seed, zoom=1):
    """A ring and a bar in boxes, and a cross that is nothing. At first the ring gives no events."""
    random, times = np.random.default_rng(seed), (np.arange(FRAMES) + 1) * PERIOD
    size, columns, boxes = (SIZE[0] * zoom, SIZE[1] * zoom), [], []
    for number, t in enumerate(times):
        picture = (random.random(size[::-1]) < 0.002).astype(np.uint8)
        ring, bar, cross = (
            (zoom * (x + random.integers(-20, 20)), zoom * random.integers(40, 160))
            for x in random.permutation([55, 160, 265])
        )
        if number >= HOVERING:
            cv2.circle(picture, ring, 11 * zoom, 1, 2)
        cv2.line(picture, np.subtract(bar, (16 * zoom, 0)), np.add(bar, (16 * zoom, 0)), 1, 5)
        cv2.drawMarker(picture, cross, 1, cv2.MARKER_TILTED_CROSS, 20, 2)
        y, x = np.nonzero(picture)
        when = t + random.integers(-9000, 9000, len(x))
        columns.append([when, x, y, random.integers(0, 2, len(x))])
        w, h = zoom * np.array([[26, 38], [26, 16]])
        x, y = np.transpose([ring, bar]) + 0.5 - [w / 2, h / 2]
        boxes.append(make_boxes(t=t, x=x, y=y, w=w, h=h, class_id=[0, 1]))
    return Events(*np.concatenate(columns, axis=1), size).in_time_order(), np.concatenate(boxes)


def stored(location, seeds=(1, 2, 3), zoom=1):
    """The last recording is for validation."""
    for seed in seeds:
        events, boxes = shapes(seed, zoom)
        stages.ingest(location, f"take-{seed}", raw_file(location.parent / f"{seed}.raw", events))
        evdata.open(location)[f"take-{seed}"].write_labels("events", boxes, CLASSES)
    stages.split(location, val=f"take-{seeds[-1]}")
    return location


@pytest.fixture(scope="module")
def takes(tmp_path_factory):
    return stored(tmp_path_factory.mktemp("shapes") / "dataset")


@pytest.fixture(scope="module")
def run(takes):
    stages.train_drone(takes, out=takes.parent / "run", steps=400, batch_size=16, crop=64)
    return takes.parent / "run"


@pytest.fixture(scope="module")
def scores(takes, run):
    return stages.eval_drone(takes, weights=run)


def card_of(run):
    return json.loads((run / "run.json").read_text())


def crops_of(takes, preset="default"):
    return PRESETS[preset].crops(Samples(evdata.open(takes), "train"), Framing(), (64, 64), seed=0)


def test_two_classes_are_learnt_and_scored_by_size_class_and_recording(scores):
    assert scores["map50"] > 0.9
    assert scores["centre_ap"] >= scores["map50"] > scores["map50_95"]
    assert all(scores["by_class"][name]["map50"] > 0.85 for name in CLASSES)
    assert scores["by_recording"]["take-3"]["map50"] == scores["map50"]
    assert [each["boxes"] for each in scores["by_size"].values()] == [2 * FRAMES - HOVERING, 0, 0]
    assert (scores["ignored_boxes"], scores["ignored_share"]) == (HOVERING, HOVERING / 2 / FRAMES)


def test_exports_and_whole_frames_score_as_the_checkpoint_does(takes, run, scores, tmp_path):
    stages.deploy_drone(weights=run, out=tmp_path / "int8.onnx", int8=takes)
    assert (tmp_path / "int8.onnx").stat().st_size < (run / "model.onnx").stat().st_size / 2
    for weights, options, tolerance in [
        (run / "model.onnx", {}, 0.002),
        (run / "model.onnx", {"skip_empty": False}, 0.02),
        (tmp_path / "int8.onnx", {}, 0.02),
    ]:
        result = stages.eval_drone(takes, weights=weights, **options)
        assert result["map50"] == pytest.approx(scores["map50"], abs=tolerance)
    assert stages.eval_drone(takes, weights=run).status == "unchanged"


def test_a_run_is_scored_without_torch(takes, run, scores, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("eval.json"))
    program = (
        "import sys; from evdata import stages; from evdata.core import lazy;"
        "lazy._EXTRA_MODULES['train'] = ['not_installed'];"
        "print(stages.eval_drone(sys.argv[1], weights=sys.argv[2])['map50']);"
        "assert 'torch' not in sys.modules"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, takes, copy])
    assert float(printed) == pytest.approx(scores["map50"], abs=0.002)


def test_objects_are_found_anywhere_on_a_larger_sensor_singly_and_in_batches(run):
    events, boxes = shapes(9)
    t, x, y, p = events[np.abs(events.t - 10 * PERIOD) < PERIOD / 2].columns
    detector, truth = Detector.open(run), corners(boxes[boxes["t"] == 10 * PERIOD])
    frame = detector.render(Events(t, x + 955, y + 517, p, (1275, 717)))
    for found in detector.detect(frame, 7), detector.detect_batch([0 * frame, frame], [6, 7])[1]:
        found = np.sort(found, order="class_id")
        assert (found["class_id"].tolist(), set(found["t"])) == ([0, 1], {7})
        assert iou(corners(found), truth + np.tile([955, 517], 2)).diagonal().min() > 0.6
    assert len(detector.find(Events([], [], [], [], SIZE), 0, min_score=0)) == 0


def test_the_manuals_example_runs(run, monkeypatch):
    example = (ROOT / "docs/drone-training.md").read_text().split("```")[1].removeprefix("python")
    monkeypatch.chdir(run.parent)
    exec(example.replace("drones", "dataset").replace("flight-02", "take-3"), names := {})
    assert names["boxes"].dtype.names[:5] == tuple("txywh")


def test_the_gallery_shows_where_labels_and_detections_disagree(takes, run, dataset, tmp_path):
    recording = evdata.open(shutil.copytree(takes, dataset))["take-3"]
    boxes = recording.labels["events"].boxes.copy()
    ring, bar = (np.flatnonzero(boxes["class_id"] == class_id) for class_id in (0, 1))
    boxes["class_id"][ring[10]], boxes["h"][bar[20]] = 1, 90
    recording.write_labels("events", boxes, CLASSES)
    result = stages.eval_drone(dataset, weights=run / "model.onnx", gallery=tmp_path / "a/b.png")
    worst = {each["kind"]: each["t"] // PERIOD - 1 for each in reversed(result["worst"])}
    assert worst == {"missed": 10, "false alarm": 10, "misplaced": 20}
    assert cv2.imread(result["gallery"])[200:400, :200].std() > 10


def test_augmented_boxes_stay_on_their_events(takes):
    errors = []
    for batch in crops_of(takes).batches(8, 24):
        chosen = batch["box_counts"] & (batch["box_class"] == 0)
        for sample, edges in zip(
            batch["box_sample"][chosen], batch["box_edges"][chosen], strict=True
        ):
            if edges.min() > 0 and edges.max() < 64:
                rows, columns = np.nonzero(batch["events"][sample].sum(0).numpy())
                middle = np.median([columns, rows], axis=1) + 0.5
                errors.append(np.abs(middle - edges.view(2, 2).mean(0).numpy()).max())
    assert len(errors) > 30
    assert np.median(errors) < 3


def test_crops_without_an_object_show_clutter_and_not_empty_sky(takes):
    filled = [
        int(frame.sum()) > 30
        for batch in crops_of(takes).batches(16, 24)
        for number, frame in enumerate(batch["events"])
        if number not in batch["box_sample"]
    ]
    assert len(filled) > 25
    assert np.mean(filled) > 0.85


def test_no_score_is_learnt_within_a_box_that_has_no_events():
    network, gradients = Network(architecture.named("compact", 30), 1), []
    network.head.cv3[0].register_full_backward_hook(lambda _, __, out: gradients.append(out[0]))
    batch = {
        "events": torch.randint(0, 2, (2, 2, 64, 64)),
        "box_edges": torch.tensor([[8.0, 16, 32, 32]]),
        "box_class": torch.tensor([0]),
        "box_sample": torch.tensor([1]),
        "box_counts": torch.tensor([False]),
    }
    network.loss(batch)[0].backward()
    expected = torch.ones(2, 1, 8, 8, dtype=torch.bool)
    expected[1, 0, 2:4, 1:4] = False
    assert torch.equal(gradients[0] != 0, expected)


def test_a_stopped_run_ends_as_one_that_was_not(takes, tmp_path, monkeypatch):
    options, real, calls = QUICK | {"steps": 12}, Network.loss, []
    stages.train_drone(takes, out=tmp_path / "whole", workers=2, **options)

    def stopping(network, batch, **how):
        calls.append(None)
        if len(calls) == 11:
            raise KeyboardInterrupt
        return real(network, batch, **how)

    monkeypatch.setattr(training, "_SNAPSHOT_EVERY_S", 0)
    monkeypatch.setattr(Network, "loss", stopping)
    with pytest.raises(KeyboardInterrupt):
        stages.train_drone(takes, out=tmp_path / "parts", **options)
    stages.train_drone(takes, out=tmp_path / "parts", **options)
    assert len(calls) == 13
    whole, parts = (Checkpoint.load(tmp_path / name, "drone").state for name in ("whole", "parts"))
    torch.testing.assert_close(parts, whole)


def test_a_run_names_its_data_and_repeats_only_when_something_changed(takes, dataset, tmp_path):
    ready, run = shutil.copytree(takes, dataset), tmp_path / "run"
    stages.tag(ready, "v1")
    stages.train_drone(f"{ready}@v1", out=run, **QUICK)
    card = torch.load(run / "model.pt", weights_only=True)["card"]
    assert card == card_of(run)
    assert (card["dataset_tags"], card["train_recordings"]) == (["v1"], ["take-1", "take-2"])
    assert (card["classes"], card["representation"]) == (CLASSES, "histogram")
    assert tmp_path.name not in json.dumps(card)
    assert stages.train_drone(ready, out=run, **QUICK).status == "unchanged"

    recording = evdata.open(ready)["take-1"]
    recording.write_labels("events", recording.labels["events"].boxes, ["uav", "bar"])
    assert stages.train_drone(ready, out=run, **QUICK)["classes"] == ["uav", "bar", "ring"]
    assert torch.load(run / "earlier-1" / "model.pt", weights_only=True)["card"] == card
    for bins in (2, 3):
        stages.train_drone(ready, out=run, representation=f"voxels:bins={bins}", **QUICK)
        assert len(Detector.open(run).render(shapes(0)[0])) == bins


@pytest.mark.parametrize(
    ("kind", "model", "representation", "channels"),
    [
        ("DetectionModel", "yolov5n", "histogram", 2),
        ("SegmentationModel", "yolo26n-seg", "stacked:bins=5", 10),
    ],
)
def test_fine_tuning_adapts_rgb_weights_and_says_so(
    takes, tmp_path, kind, model, representation, channels
):
    source = getattr(ultralytics("nn.tasks"), kind)(f"{model}.yaml", verbose=False)
    torch.save({"model": source}, tmp_path / "rgb.pt")
    options = QUICK | {"learning_rate": 1e-9, "representation": representation}
    result = stages.train_drone(takes, out=tmp_path / "a", weights=tmp_path / "rgb.pt", **options)
    assert f"first layer was adapted from 3 to {channels} channels" in result.summary
    ours, theirs = Checkpoint.load(tmp_path / "a", "drone").state, source.state_dict()
    first, later = "model.0.conv.weight", "model.5.conv.weight"
    torch.testing.assert_close(ours[first].sum(1), theirs[first].sum(1), atol=1e-3, rtol=0)
    torch.testing.assert_close(ours[later], theirs[later], atol=1e-3, rtol=0)
    assert len(Detector.open(tmp_path / "a").find(shapes(0)[0][:900], 0, min_score=0))


def test_fine_tuning_keeps_a_runs_frames_and_the_scores_of_its_classes(run, dataset, tmp_path):
    stored(dataset, (4, 5))
    recording = evdata.open(dataset)["take-4"]
    recording.write_labels("events", recording.labels["events"].boxes, ["kite", "ring"])
    options = QUICK | {"learning_rate": 1e-9}
    result = stages.train_drone(dataset, out=tmp_path / "a", weights=run, window_ms=20, **options)
    assert "start afresh, for kite" in result.summary
    stages.train_drone(dataset, out=tmp_path / "b", weights=tmp_path / "a", **options)
    (_, _, before), (card, _, after) = (
        Checkpoint.load(each, "drone") for each in (run, tmp_path / "b")
    )
    key = next(key for key in before if key.endswith("cv3.0.2.weight"))
    torch.testing.assert_close(after[key][1], before[key][0])
    assert (card.window_us, len(card.train_content)) == (20_000, 3)


@pytest.mark.parametrize("name", ["time-surface:tau_us=1e4", "mask", "intensity", "eros", "tos"])
def test_every_representation_is_blank_without_events_and_gives_crops(takes, name):
    framing, samples = Framing(name, scale=0.5), Samples(evdata.open(takes), "train")
    (batch,) = PRESETS["default"].crops(samples, framing, (64, 64), 0).batches(4, 1)
    assert batch["events"].flatten(1).any(1).all()
    assert not framing.representation()(Events([], [], [], [], SIZE)).any()


def test_large_boxes_get_a_deeper_network_or_smaller_frames(run, dataset, tmp_path):
    stored(dataset, (4, 5), zoom=6)
    stages.train_drone(dataset, out=tmp_path / "new", **QUICK)
    stages.train_drone(dataset, out=tmp_path / "tuned", weights=run, **QUICK)
    new, tuned = (card_of(tmp_path / name)["settings"] for name in ("new", "tuned"))
    assert (new["stride"], new["scale"], tuned["stride"], tuned["scale"]) == (32, 1, 16, 0.74)


def test_boxes_in_a_shrunk_frame_come_back_in_the_sensors_pixels():
    def forward(frames):
        rows, columns = np.nonzero(frames[0].sum(0))
        return np.float32([[[columns.mean() + 0.5], [rows.mean() + 0.5], [4], [4], [0.9]]])

    y, x = np.mgrid[100:108, 200:208].reshape(2, -1)
    detector = Detector(forward, Framing(scale=0.5, margin=16, stride=16))
    found = detector.find(Events(0 * x, x, y, 0 * x, SIZE), 0)
    assert corners(found).tolist() == [[200, 100, 208, 108]]


def test_a_speck_is_reported_once_and_its_neighbours_are_kept():
    # Centre, sides and the scores of two classes: a speck, its double, and two others.
    output = [
        [20, 20, 4, 3, 0.9, 0],
        [22, 20, 4, 4, 0.8, 0],
        [30, 20, 4, 3, 0.7, 0],
        [20, 20, 4, 3, 0, 0.6],
    ]
    detector = Detector(lambda frames: np.float32(output).T[None], Framing())
    assert detector.detect(np.zeros((2, 64, 64)), 0)["score"] == pytest.approx([0.9, 0.7, 0.6])


def test_the_paper_preset_is_yolov5n_on_whole_frames(takes, tmp_path):
    stages.train_drone(takes, out=tmp_path, preset="paper", steps=2, batch_size=2)
    card, config, _ = Checkpoint.load(tmp_path, "drone")
    assert (card.options["model"], card.options["learning_rate"]) == ("yolov5n", 0.01)
    assert (config["scaling"], config["channels"]) == ("byte", 2)
    assert Detector.open(tmp_path).regions(np.zeros((2, *SIZE[::-1]))) == [(0, 0, 320, 224)]


def test_a_checkpoint_that_names_no_settings_sees_whole_frames(takes, run, scores, tmp_path):
    stored = torch.load(run / "model.pt", weights_only=True)
    del stored["card"]["settings"], stored["architecture"]["scaling"]
    torch.save(stored, tmp_path / "old.pt")
    assert Detector.open(tmp_path / "old.pt").regions(np.zeros((2, 64, 64))) == [(0, 0, 64, 64)]
    result = stages.eval_drone(takes, weights=tmp_path / "old.pt")
    assert result["map50"] == pytest.approx(scores["map50"], abs=0.02)


def test_scoring_refuses_data_that_was_trained_on(run, dataset):
    with pytest.raises(EvdataError, match="was trained on the data of take-1"):
        stages.eval_drone(stored(dataset, (4, 1)), weights=run / "model.onnx")


def test_training_names_what_is_missing_or_stale(flights, tmp_path):
    def refusal():
        with pytest.raises(EvdataError) as failure:
            stages.train_drone(flights, out=tmp_path / "run")
        return str(failure.value)

    assert "evdata split" in refusal()
    stages.split(flights, val="flight-42")
    assert "evdata label transfer" in refusal()
    offset = evdata.open(flights)["flight-41"].record.true_clocks["rgb"].offset_us
    stages.sync(flights, "flight-41", offset_us=offset)
    stages.label_transfer(flights, "flight-41", source="truth.rgb")
    stages.sync(flights, "flight-41", offset_us=offset + 1000)
    assert "stale, since clocks/rgb changed" in refusal()
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"representation": "voxel"}, "did you mean 'voxels'"),
        ({"representation": "stacked:bin=5"}, "unknown or no number"),
        ({"representation": "stacked:bins=0"}, "bins is 0"),
        ({"model": "yolov99n"}, "has no model"),
        ({"model": "yolov8n-cls"}, "give a YOLO for boxes"),
        ({"model": "yolov8n-world"}, "give a YOLO for boxes"),
    ],
)
def test_a_wrong_option_is_named(takes, tmp_path, options, message):
    with pytest.raises(EvdataError, match=message):
        stages.train_drone(takes, out=tmp_path / "run", **QUICK, **options)
    assert not (tmp_path / "run").exists()


def test_a_file_that_is_no_checkpoint_is_named(takes, tmp_path):
    (tmp_path / "w.pt").write_text("hello")
    with pytest.raises(EvdataError, match="not written by"):
        stages.eval_drone(takes, weights=tmp_path / "w.pt")
    for name, message in (("w.pt", "not an ultralytics checkpoint"), ("w.onnx", "only be run")):
        with pytest.raises(EvdataError, match=message):
            stages.train_drone(takes, out=tmp_path / "run", weights=tmp_path / name, **QUICK)
