import csv
import json
import re
import shutil
import subprocess
import sys

import av
import cv2
import numpy as np
import pytest
import torch

import evdata
from evdata import EvdataError, stages
from evdata.formats.prophesee.raw import write_raw
from evdata.recipe.document import load_steps
from evdata.store.change import Change
from evdata.tasks.avoid.stages import SHIPPED
from evdata.tasks.checkpoint import Checkpoint
from tests.support import ROOT, random_events, raw_file


def state_of(run, part):
    state = Checkpoint.load(run, "avoid").state
    return torch.cat(
        [each.flatten().float() for key, each in state.items() if key.startswith(part)]
    )


def test_the_shipped_policy_is_small_and_made_by_the_shipped_recipe():
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 5e6
    simulate, _, _, train, _ = (step.options for step in load_steps("avoid-pretrain", {}))
    card = Checkpoint.load(SHIPPED, "avoid").card
    assert card.options == train.model_dump(exclude={"dataset", "out"})
    assert {int(name[7:]) - simulate.seed for name in card.train_recordings} < set(range(61))


def test_the_shipped_policy_flies_without_torch_and_shows_how(tmp_path):
    plot, video = tmp_path / "paths.png", tmp_path / "flight.mp4"
    program = "import sys; sys.modules['torch'] = None; from evdata.cli.main import main; main()"
    words = "eval", "avoid", "--forests", "4", "--seed", "2", "--distance", "10", "--json"
    done = subprocess.run(
        [sys.executable, "-c", program, *words, "--plot", plot, "--video", video],
        capture_output=True,
        check=True,
    )
    facts = json.loads(done.stdout)
    assert facts["success"] == facts["expert_success"] == {"10m": 1}
    assert facts["blind_success"]["10m"] <= 0.5
    assert cv2.imread(str(plot)).std() > 5
    with av.open(str(video)) as container:
        assert container.streams.video[0].frames > 90


def test_a_run_flies_again_only_if_its_plot_is_not_of_these_flights(tmp_path):
    run, plot = shutil.copytree(SHIPPED, tmp_path / "run"), tmp_path / "paths.png"
    (run / "run.json").write_text(Checkpoint.load(run, "avoid").card.model_dump_json())
    options = {"weights": run, "forests": 1, "distance": 1, "blank": True, "plot": plot}
    assert [stages.eval_avoid(**options).status for _ in range(2)] == ["done", "unchanged"]
    plot.write_bytes(b"another picture")
    assert stages.eval_avoid(**options).status == "done"


def test_with_no_events_the_policy_crashes():
    facts = stages.eval_avoid(forests=6, blank=True).facts
    assert facts["success"]["60m"] == facts["blind_success"]["60m"] == 0
    assert facts["success"]["10m"] < facts["expert_success"]["10m"]


def test_fine_tuning_improves_depth_and_leaves_the_head(forests, tmp_path):
    before = stages.eval_avoid(forests).facts["depth"]
    options = {"out": tmp_path, "steps": 40, "batch_size": 4}
    stages.train_avoid(forests, **options)
    after = stages.eval_avoid(forests, weights=tmp_path).facts["depth"]
    assert list(after["by_recording"]) == ["forest-003"]
    assert after["mae"] < 0.9 * before["mae"]
    assert torch.equal(state_of(tmp_path, "head"), state_of(SHIPPED, "head"))
    assert stages.train_avoid(forests, **options).status == "unchanged"
    assert stages.eval_avoid(forests, weights=tmp_path).status == "unchanged"
    assert not (SHIPPED / "eval.json").exists()

    unsplit = tmp_path / "unsplit"
    stages.simulate_forest(unsplit, flights=1, seconds=1.5, trees="birches")
    with pytest.raises(EvdataError, match="trained on the data of forest-001"):
        stages.eval_avoid(unsplit, weights=tmp_path)


def test_depth_errors_are_those_of_the_predictions(forests, tmp_path):
    stages.predict_avoid(forests, "forest-003", depth=tmp_path / "depth")
    stages.ingest(tmp_path / "predicted", "take", [tmp_path / "depth"])
    predicted = evdata.open(tmp_path / "predicted")["take"]["depth"]
    true = evdata.open(forests)["forest-003"]["depth"]
    np.testing.assert_allclose(predicted.times, true.times, atol=500)
    errors = [(cv2.resize(p, (346, 260)) - t)[t <= 5] for p, t in zip(predicted, true, strict=True)]
    found = stages.eval_avoid(forests).facts["depth"]["mae_5m"]
    assert found == pytest.approx(np.abs(np.concatenate(errors)).mean(), rel=0.05)


def test_dagger_adds_flights_to_learn_from(forests, tmp_path):
    options = {"preset": "small", "head": "conv", "steps": 4, "batch_size": 8}
    for name, flights in (("first", 0), ("again", 0), ("dagger", 1)):
        stages.train_avoid(forests, out=tmp_path / name, dagger=flights, **options)
    first, again, dagger = (state_of(tmp_path / n, "head") for n in ("first", "again", "dagger"))
    assert torch.equal(first, again)
    assert not torch.equal(first, dagger)


def test_a_file_a_recording_and_int8_give_like_commands(forests, tmp_path):
    events = evdata.open(forests)["forest-001"]["events"]
    write_raw(raw := tmp_path / "flight.raw", events.blocks(), events.size)
    stored = stages.predict_avoid(forests, "forest-001", speed=2).facts["commands"]
    stages.predict_avoid(raw, speed=2, commands=tmp_path / "commands.csv")
    with (tmp_path / "commands.csv").open() as file:
        assert [{k: float(v) for k, v in row.items()} for row in csv.DictReader(file)] == stored
    assert [np.hypot(c["vx"], c["vy"]) for c in stored] == pytest.approx([2] * 45, abs=0.01)
    with pytest.raises(EvdataError, match="exists"):
        stages.predict_avoid(raw, commands=tmp_path / "commands.csv")

    stages.deploy_avoid(out=tmp_path / "int8.onnx", int8=forests)
    small = stages.predict_avoid(raw, speed=2, weights=tmp_path / "int8.onnx").facts["commands"]
    assert np.median([abs(a["vy"] - b["vy"]) for a, b in zip(stored, small, strict=True)]) < 0.1


def test_a_device_of_another_size_streams_commands(tmp_path):
    raw = raw_file(tmp_path / "hd.raw", random_events(0, 30_000, (1280, 720), 400_000))
    facts = stages.predict_avoid(f"replay:{raw}").facts
    assert len(facts["commands"]) + facts["dropped_windows"] == pytest.approx(12, abs=1)


def test_the_studies_compare_their_models(forests, tmp_path):
    result = stages.study_transfer(forests, out=tmp_path / "transfer", steps=2)
    assert list(result.facts["depth"]) == ["pretrained", "finetuned", "scratch"]
    assert len({each["mae"] for each in result.facts["depth"].values()}) == 3
    with pytest.raises(EvdataError, match="cannot steer"):
        stages.eval_avoid(weights=tmp_path / "transfer/scratch")

    options = {"out": tmp_path / "ablation", "steps": 1, "forests": 1, "distance": 1}
    facts = stages.study_ablation(forests, **options).facts
    assert list(facts["ablations"]) == ["joint", "independent", "no-depth", "blind", "expert"]
    assert [each["expert"] for each in facts["speeds"].values()] == [{"1m": 1}] * 5
    assert stages.study_ablation(forests, **options).status == "unchanged"


@pytest.mark.parametrize(
    ("without", "options", "message"),
    [
        ("streams/depth", {}, "run `evdata label depth`"),
        ("streams/commands", {"preset": "small"}, "no commands"),
        ("meta/speed", {"dagger": 4}, "give --learn joint"),
        ("meta/speed", {"head": "vit"}, "give --preset"),
        ("meta/speed", {"preset": "small", "weights": SHIPPED}, "leave it or --weights out"),
    ],
)
def test_training_says_what_is_missing(forests, dataset, tmp_path, without, options, message):
    opened = evdata.open(shutil.copytree(forests, dataset))
    opened.commit(Change({name: {without: None} for name in opened}), "remove")
    with pytest.raises(EvdataError, match=message):
        stages.train_avoid(dataset, out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_the_guides_examples_run(forests, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(forests, "flights")
    shutil.copy(SHIPPED / "model.onnx", "policy.onnx")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/avoid.md").read_text(), re.S)
    names = {}
    exec("\n".join(examples), names)
    assert not names["flight"].has_crashed
    assert names["depth"].shape == (1, 32, 40)
