import json
import subprocess
import sys

import pytest

import evdata
from evdata.cli import progress
from tests.support import command, snapshot


@pytest.mark.parametrize(
    "words", [["--help"], ["train", "drone", "--help"], ["info", "dataset"], ["log", "dataset"]]
)
def test_light_commands_load_neither_torch_nor_numba(pair, words):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "evdata", *words],
        capture_output=True,
        text=True,
        check=True,
        cwd=pair.parent,
    )
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "evdata.cli.main" in imported
    assert not imported & {"torch", "numba", "cv2", "scipy", "av"}
    assert "--help" not in words or "numpy" not in imported


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("ingest dataset new empty.raw", "empty.raw is empty"),
        ("ingest dataset new noise.raw", "unknown format"),
        ("ingest dataset new header.raw", "holds no data"),
        ("ingest dataset new tkae.raw", "did you mean 'take.raw'"),
        ("ingest fresh new noise.raw", "unknown format"),
        ("ingest dataset@1 new take.raw", "fixed version"),
        ("sync dataset tkae", "did you mean 'take'"),
        ("sync dataste", "no dataset at dataste"),
        ("sync dataset --where day=tue", "no metadata key 'day'"),
        ("info dataset@v9", "no tag 'v9'"),
        ("label detect dataset --on rbg", "'rbg'"),
        ("label detect dataset --min-score high", "min_score is 'high'"),
        ("label detect dataset --detectr motion", "--detector"),
        ("lable detect dataset", "No such command"),
        ("train drone dataset", "--out"),
        ("train dataset --out run", "choose from drone, avoid, ball"),
        ("run drone take.raw", "is 'take.raw': write KEY=VALUE"),
        ("predict ball take.raw --plane 1.2", "as x=1.2"),
        ("run drones", "did you mean 'drone'"),
        ("run drone", "give events=... or video=..."),
        ("run drone vidoe=take.mp4", "did you mean 'video'"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(pair, tmp_path, words, message):
    (tmp_path / "empty.raw").touch()
    (tmp_path / "noise.raw").write_bytes(bytes(range(256)))
    (tmp_path / "header.raw").write_text("% evt 3.0\n% end\n")
    before = snapshot(tmp_path)
    run = command(*words.split(), cwd=tmp_path)
    assert run.returncode != 0
    assert (run.stdout, len(run.stderr.splitlines())) == ("", 1)
    assert message in run.stderr
    assert snapshot(tmp_path) == before


def test_json_is_one_document_on_success_and_on_failure(pair):
    done = command("sync", pair, "--offset-us", "-5", "--json")
    assert json.loads(done.stdout)["recordings"]["take"]["streams"]["rgb"]["offset_us"] == -5
    for words in (["sync", pair, "nobody"], ["label", "transfer", pair]):
        failed = command(*words, "--json")
        assert (failed.returncode, json.loads(failed.stdout)["status"]) == (1, "failed")


def test_flags_aliases_and_lists_reach_the_stage(tmp_path, dataset, pair):
    assert (
        command(
            "simulate",
            "video",
            dataset,
            "sim",
            tmp_path / "take.mp4",
            "--meta",
            "a=1",
            "--meta",
            "b=2",
        ).returncode
        == 0
    )
    assert command("label", "detect", dataset, "--where", "a=1", "--name", "found").returncode == 0
    assert (
        command("label", "transfer", dataset, "sim", "--from", "found", "--no-tighten").returncode
        == 0
    )
    options = evdata.open(dataset)["sim"].record.provenance["labels/events"].options
    assert (options["source"], options["tighten"]) == ("found", False)
    assert not evdata.open(dataset)["take"].labels


def test_help_lists_the_values_of_a_choice():
    assert "--only network|filter" in command("train", "ball", "--help").stdout


def test_a_terminal_shows_the_command_while_there_is_no_bar(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_PATIENCE_S", -1)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with progress.terminal_progress("train drone"):
        pass
    assert "train drone" in capsys.readouterr().err
