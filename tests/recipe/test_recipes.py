import json
import re

import jsonschema
import pytest
import yaml

import evdata
from evdata import EvdataError
from evdata.cli.generate import generated_files
from tests.support import ROOT, mot_file, random_events, raw_file, real, square_frames, video_file

RECIPE = """
params: {folder: null, gap: 250, extra: null}
dataset: ${folder}/dataset
steps:
  - simulate video: {recording: clip, video: "${folder}/clip.mp4"}
  - label import: {recording: clip, file: "${folder}/gt.txt", on: rgb}
  - label transfer: {from: rgb, max_gap_ms: "${gap}", tighten: false}
  - tag
  - tag: {name: "${extra}"}
    when: extra
"""


@pytest.fixture
def recipe(tmp_path):
    video_file(tmp_path / "clip.mp4", square_frames([(4 * n, 50) for n in range(10)]))
    mot_file(tmp_path / "gt.txt", [(1, 1, 0, 50, 16, 16), (3, 1, 8, 50, 16, 16)])
    (tmp_path / "r.yaml").write_text(RECIPE)
    return tmp_path / "r.yaml"


def steps_run(recipe, **params):
    steps = evdata.run(recipe, folder=recipe.parent, **params)["steps"]
    return [step["stage"] for step in steps if step["status"] == "done"]


def test_a_rerun_does_only_what_changed(recipe):
    assert steps_run(recipe) == ["simulate video", "label import", "label transfer", "tag"]
    assert steps_run(recipe) == []
    assert steps_run(recipe, gap=0) == ["label transfer", "tag"]
    mot_file(recipe.parent / "gt.txt", [(2, 1, 4, 50, 16, 16)])
    assert steps_run(recipe, gap=0) == ["label import", "label transfer", "tag"]
    assert steps_run(recipe, gap=0, extra="paper") == ["tag"]
    counts = [
        len(evdata.open(f"{recipe.parent}/dataset@{tag}")["clip"].labels["events"].boxes)
        for tag in ("v1", "v2", "paper")
    ]
    assert counts == [3, 2, 1]


@pytest.mark.parametrize(
    ("wrong", "right", "message"),
    [
        (
            "tihgten",
            "tighten",
            "step 3: label transfer has no option 'tihgten'; did you mean 'tighten'",
        ),
        ("label tranfser", "label transfer", "did you mean 'label transfer'"),
        ("stepz:", "steps:", "unknown key 'stepz'; did you mean 'steps'"),
        ("{nmae:", "{name:", "step 5: tag has no option 'nmae'"),
        ("wen:", "when:", "did you mean 'when'"),
        ("${gapp}", "${gap}", "no parameter 'gapp'"),
        ("tighten: maybe", "tighten: false", "tighten is 'maybe'"),
        ("tighten: false, tighten: true", "tighten: false", "line 7 .* given twice"),
        ("  - tag: [\n", "  - tag\n", "not valid YAML"),
    ],
)
def test_a_mistake_anywhere_stops_the_recipe_before_any_work(recipe, wrong, right, message):
    recipe.write_text(RECIPE.replace(right, wrong))
    with pytest.raises(EvdataError, match=message):
        steps_run(recipe)
    assert not (recipe.parent / "dataset").exists()


def test_one_bad_recording_does_not_stop_the_others(tmp_path):
    raw_file(tmp_path / "good.raw", random_events(0))
    (tmp_path / "bad.raw").touch()
    steps = [{"ingest": {"recording": "{name}", "files": f"{tmp_path}/*.raw"}}, "tag"]
    (tmp_path / "r.yaml").write_text(yaml.safe_dump({"dataset": f"{tmp_path}/d", "steps": steps}))
    with pytest.raises(EvdataError, match=r"step 1, ingest: 1 of 2 .* is empty"):
        evdata.run(tmp_path / "r.yaml")
    assert list(evdata.open(f"{tmp_path}/d@v1")) == ["good"]


def test_generated_files_are_current():
    on_disk = [*(ROOT / "schemas").iterdir(), ROOT / "docs/reference.md"]
    assert {str(p.relative_to(ROOT)): p.read_text() for p in on_disk} == generated_files(), (
        "run `make generate`"
    )


@pytest.mark.parametrize("path", sorted((ROOT / "recipes").iterdir()), ids=lambda path: path.name)
def test_the_schema_accepts_shipped_recipes_and_rejects_typos(path):
    schema = json.loads((ROOT / "schemas/recipe.json").read_text())
    jsonschema.validate(yaml.safe_load(path.read_text()), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(
            yaml.safe_load(re.sub(r"(?m)^      (\w)", r"      \1\1", path.read_text())), schema
        )


@pytest.mark.parametrize("kind", ["davis", "videos", "simulation"])
def test_shipped_recipes_end_in_a_tag_a_checkpoint_and_a_report(tmp_path, kind):
    if kind == "davis":
        name, params = "drone", {"events": real("paired/cradle_davis346.aedat4")}
    elif kind == "videos":
        for seed in (1, 2):
            video_file(
                tmp_path / f"{seed}.mp4", square_frames([(5 * n, 30 * seed) for n in range(20)])
            )
        name, params = "drone", {"video": tmp_path / "*.mp4"}
    else:
        name, params = "drone-sim", {"flights": 2, "seconds": 2}
    out = tmp_path / "out"
    evdata.run(name, out=out, steps=2, **params)
    assert (
        json.loads((out / "run/run.json").read_text())["dataset_version"]
        == evdata.open(f"{out}/dataset@v1").version
    )
    assert "mAP50 on val" in (out / "report.html").read_text()
    assert evdata.run(name, out=out, steps=2, **params).status == "unchanged"
