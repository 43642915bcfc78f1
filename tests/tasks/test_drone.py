import json

import numpy as np
import pytest
import torch

import evdata
from evdata import EvdataError, stages
from evdata.formats.yolo_weights import ultralytics
from evdata.tasks.drone.crops import crops
from evdata.tasks.samples import Samples

QUICK = {"labels": "truth.events", "steps": 3, "batch_size": 4, "crop": 64}


@pytest.fixture
def ready(flights):
    stages.split(flights, val="flight-42")
    return flights


def test_augmented_boxes_stay_on_their_events(ready):
    samples, errors = Samples(evdata.open(ready), "train", "truth.events"), []
    for batch in crops(samples, 128, 33_333, seed=0).loader(steps=60):
        for x, y, w, h in batch["boxes"].tolist():
            if min(x, y) > 6 and max(x + w, y + h) < 122:
                rows, columns = np.nonzero(batch["events"][0].sum(0).numpy() > 1)
                middle = np.percentile([columns, rows], [3, 97], axis=1).mean(0) + 0.5
                errors.append(np.abs(middle - [x + w / 2, y + h / 2]).max())
    assert len(errors) > 15
    assert np.median(errors) < 2


def test_a_run_names_its_data_and_repeats_only_when_something_changed(ready, tmp_path):
    run = tmp_path / "run"
    stages.tag(ready, "v1")
    stages.train_drone(f"{ready}@v1", out=run, **QUICK)
    card = torch.load(run / "model.pt", weights_only=True)["card"]
    assert card == json.loads((run / "run.json").read_text())
    assert (card["dataset_tags"], card["train_recordings"], card["classes"]) == (
        ["v1"],
        ["flight-41"],
        ["drone"],
    )
    assert tmp_path.name not in json.dumps(card)
    assert stages.train_drone(ready, out=run, **QUICK).status == "unchanged"

    recording = evdata.open(ready)["flight-41"]
    recording.write_labels(
        "events", recording.labels["truth.events"].boxes, ["uav"], name="truth.events"
    )
    assert stages.train_drone(ready, out=run, **QUICK)["classes"] == ["uav"]
    assert torch.load(run / "earlier-1" / "model.pt", weights_only=True)["card"] == card


def test_fine_tuning_adapts_rgb_weights_and_says_so(ready, tmp_path):
    source = ultralytics("nn.tasks").DetectionModel("yolov8n.yaml", verbose=False)
    torch.save({"model": source}, tmp_path / "rgb.pt")
    options = QUICK | {"learning_rate": 1e-9}
    result = stages.train_drone(
        ready, out=tmp_path / "a", weights=tmp_path / "rgb.pt", window_ms=20, **options
    )
    assert "first layer was adapted from 3 to 2 channels" in result.summary
    stages.train_drone(ready, out=tmp_path / "b", weights=tmp_path / "a", seed=5, **options)
    stored, theirs = torch.load(tmp_path / "b" / "model.pt", weights_only=True), source.state_dict()
    assert stored["card"]["window_us"] == 20_000
    first, later = "model.0.conv.weight", "model.5.conv.weight"
    torch.testing.assert_close(
        stored["state"][first].sum(1), theirs[first].sum(1), atol=1e-3, rtol=0
    )
    torch.testing.assert_close(stored["state"][later], theirs[later], atol=1e-3, rtol=0)


def test_scoring_refuses_data_that_was_trained_on(ready, tmp_path):
    stages.train_drone(ready, out=tmp_path / "run", **QUICK)
    other = tmp_path / "other"
    stages.simulate_drone(other, flights=1, seconds=3, seed=40)
    stages.split(other, val="flight-41")
    with pytest.raises(EvdataError, match="was trained on the data of flight-41"):
        stages.eval_drone(other, weights=tmp_path / "run")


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


def test_a_file_that_is_no_checkpoint_is_named(ready, tmp_path):
    (tmp_path / "w.pt").write_text("hello")
    with pytest.raises(EvdataError, match="not written by"):
        stages.eval_drone(ready, weights=tmp_path / "w.pt")
    with pytest.raises(EvdataError, match="not an ultralytics checkpoint"):
        stages.train_drone(ready, out=tmp_path / "run", weights=tmp_path / "w.pt", **QUICK)
