"""What the three tasks share: runs, checkpoints, ONNX and feeds."""

import csv
import os
import subprocess
import sys
import time

import numpy as np
import pytest
import torch

import evdata
from evdata import EvdataError, Events
from evdata.tasks import training
from evdata.tasks.checkpoint import Checkpoint
from evdata.tasks.feed import opened
from evdata.tasks.onnx_export import deployed, to_int8, to_onnx
from evdata.tasks.options import PredictOptions, TrainOptions
from evdata.tasks.run import Run
from evdata.tasks.runtime import OnnxModel
from tests.support import random_events, raw_file

IMAGES = torch.randn(30, 4, 2, 8, 8, generator=torch.Generator().manual_seed(0))


def network():
    layers = torch.nn.Conv2d(2, 8, 3), torch.nn.ReLU(), torch.nn.Dropout(), torch.nn.Conv2d(8, 1, 3)
    return torch.nn.Sequential(*layers)


def export(checkpoint):
    model = network()
    model.load_state_dict(checkpoint.state)
    return to_onnx(model, checkpoint.card, {"x": IMAGES[0]}, ["y"], {"x": {0: "batch"}})


def train(dataset, out, seen, stop_at=None):
    """Two phases of 15 steps. `seen` gets the number of each batch."""
    run = Run("toy", evdata.open(dataset), TrainOptions(dataset=dataset, out=out), "data")
    if outcome := run.already_done():
        return outcome
    model = network()

    def loss(batch):
        value = (model(batch["x"]) - 1).square().mean()
        return value, {"loss": value}

    for first in (0, 15):

        def batches(taken, first=first):
            for number in range(first + taken, first + 15):
                if number == stop_at:
                    raise KeyboardInterrupt
                seen.append(number)
                yield {"x": IMAGES[number]}

        run.fit(model, batches, 15, loss)
    card = run.card([], None, representation="none", window_us=1, train_recordings=[])
    return run.finish(Checkpoint(card, {}, model.state_dict()), export)


@pytest.fixture
def run(pair, tmp_path):
    train(pair, tmp_path / "run", [])
    return tmp_path / "run"


def test_a_stopped_run_resumes_to_the_same_weights(pair, run, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_SNAPSHOT_EVERY_S", 0)
    folder, seen = tmp_path / "stopped", []
    with pytest.raises(KeyboardInterrupt):
        train(pair, folder, seen, stop_at=22)
    with pytest.raises(EvdataError, match="has not ended"):
        Checkpoint.load(folder, "toy")
    train(pair, folder, seen)
    assert seen == list(range(30))
    whole, resumed = (Checkpoint.load(each, "toy") for each in (run, folder))
    torch.testing.assert_close(resumed.state, whole.state, atol=0, rtol=0)
    with (folder / "curves.csv").open() as file:
        assert [float(row["step"]) for row in csv.DictReader(file)] == list(range(1, 31))
    assert sorted(path.name for path in folder.iterdir()) == [
        "curves.csv",
        "model.onnx",
        "model.pt",
        "run.json",
    ]
    assert train(pair, folder, seen).unchanged


def test_info_describes_a_run(run):
    described = evdata.stages.info(run)
    assert (described["task"], described["scores"]) == ("toy", {})
    assert "learnt in 30 steps on version 1" in described.summary


def test_onnx_gives_the_checkpoints_output_and_int8_nearly_so(run):
    model, x = network().eval(), IMAGES[:, 0]
    model.load_state_dict(Checkpoint.load(run, "toy").state)
    expected = model(x).detach().numpy()
    exported = OnnxModel.open(run, "toy", "unused:unused")
    np.testing.assert_allclose(exported(x=x.numpy())[0], expected, atol=1e-5)
    whole = (run / "model.onnx").read_bytes()
    assert os.fsencode(sys.prefix) not in whole
    small = OnnxModel(to_int8(whole, [{"x": x.numpy()}]))
    assert small.card == exported.card
    assert 0 < np.abs(small(x=x.numpy())[0] - expected).mean() < 0.02


def test_wrong_models_are_named_and_none_is_overwritten(run, tmp_path):
    (tmp_path / "text.onnx").write_text("hello")
    for weights, message in (
        (run, "a model for the task toy"),
        (run / "model.pt", "a model for the task toy"),
        (tmp_path / "text.onnx", "not written by evdata"),
    ):
        with pytest.raises(EvdataError, match=message):
            OnnxModel.open(weights, "drone", "unused:unused")
    with pytest.raises(EvdataError, match="holds another model"):
        deployed(b"other", run / "model.onnx")


def test_onnxruntime_is_told_not_to_report_its_use():
    script = "import os, evdata.tasks; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    clean = {key: value for key, value in os.environ.items() if not key.startswith("ORT_")}
    assert subprocess.check_output([sys.executable, "-c", script], env=clean).strip() == b"1"


@pytest.fixture
def clip(tmp_path):
    events = random_events(3, 4000, (160, 120), span_us=400_000, start=7_000_000)
    return events, raw_file(tmp_path / "clip.raw", events)


@pytest.mark.parametrize("prefix", ["", "replay:"])
def test_a_file_and_a_device_give_every_event(clip, prefix):
    events, path = clip
    options = PredictOptions(source=f"{prefix}{path}")
    with opened(options) as feed:
        assert feed.cameras == {"events": (160, 120)}
        assert Events.concatenate([each for _, each in feed.packets()], events.size) == events
    with opened(options) as feed:
        windows = list(feed.windows(50_000))
    assert len(windows) + feed.skipped == 8
    for t0, t1, found, _ in windows:
        assert found == events[(events.t >= t0) & (events.t < t1)]


def test_a_slow_model_skips_a_devices_stale_windows(clip):
    with opened(PredictOptions(source=f"replay:{clip[1]}")) as feed:
        starts = []
        for window in feed.windows(10_000):
            starts.append(window.t0)
            time.sleep(0.05)
    assert feed.skipped > 20
    assert len(starts) + feed.skipped == 40
    assert starts[-1] == clip[0].t[0] + 390_000


def test_a_source_without_events_is_named(pair, tmp_path):
    for source, message in (
        (tmp_path / "take.mp4", "take.mp4 holds no events"),
        (pair, "choose from take"),
        ("evk5", "the devices are evk4"),
    ):
        with pytest.raises(EvdataError, match=message), opened(PredictOptions(source=source)):
            pass
