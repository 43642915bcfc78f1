"""The demo, from a wheel that is installed outside the checkout."""

import json
import os
import re
import shlex
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hatchling.builders.wheel import WheelBuilder

import evdata
from evdata import make_boxes, stages
from evdata.core.boxes import corners, iou
from evdata.simulate.flight import Flight
from evdata.simulate.stages import FlightOptions
from tests.support import ROOT, command


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside")
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(folder / "site")
    environment = os.environ | {
        "PYTHONPATH": str(folder / "site"),
        "HF_HUB_OFFLINE": "1",
        "NUMBA_CACHE_DIR": "",
    }

    def run():
        finished = command("demo", "--json", cwd=folder, env=environment)
        assert finished.returncode == 0, finished.stderr
        return finished

    return folder / "demo", json.loads(run().stdout), run


def test_the_demo_reaches_its_figures(demo):
    folder, facts, _ = demo
    assert facts["sync_error_ms"] < 2
    assert facts["label_iou"] > 0.85
    assert facts["map50"] > 0.8
    assert (
        facts["held_out"]
        not in json.loads((folder / "run/run.json").read_text())["train_recordings"]
    )
    assert list(folder.parent.glob("site/evdata/**/*.nbi")), "the wheel's kernels did not run"


def test_a_second_demo_repeats_no_work(demo):
    folder, facts, run = demo
    written = (folder / "run/model.pt").stat().st_mtime_ns
    assert json.loads(run().stdout)["map50"] == facts["map50"]
    assert (folder / "run/model.pt").stat().st_mtime_ns == written


def test_its_detector_finds_the_true_boxes_of_a_new_flight(demo, tmp_path, dataset):
    flight = Flight(FlightOptions(seed=77, seconds=2))
    flight.write(tmp_path / "a.raw", tmp_path / "a.mp4")
    stages.ingest(dataset, "new", [tmp_path / "a.raw", tmp_path / "a.mp4"])
    stages.sync(dataset, offset_us=flight.true_clock.offset_us)
    found = stages.predict_drone(dataset, "new", weights=demo[0] / "run")["detections"]
    truth = flight.true_labels("events")
    overlaps = [
        iou(corners(make_boxes(**{k: d[k] for k in "txywh"})), corners(truth.at(d["t"]))).item()
        for d in found
    ]
    assert len(found) > 50
    assert np.mean(np.array(overlaps) > 0.5) > 0.9
    assert len(stages.predict_drone(tmp_path / "a.raw", weights=demo[0] / "run")["detections"]) > 50


@pytest.mark.parametrize(
    "page", ["README.md", "docs/guide.md", "docs/loading.md", "docs/storage.md"]
)
def test_the_examples_in_the_docs_run(demo, page, monkeypatch):
    monkeypatch.chdir(demo[0].parent)
    examples = re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert examples
    names = {}
    for language, text in examples:
        if language == "python":
            exec(text, names)
        elif language == "yaml":
            Path("example.yaml").write_text(text)
            assert evdata.run("example.yaml", release="v1").status == "done"
        else:
            for line in text.splitlines():
                finished = command(*shlex.split(line)[1:])
                assert finished.returncode == 0, finished.stderr
