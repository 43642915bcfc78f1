"""Two CPU processes under torchrun, on loopback."""

import json
import os
import socket
import subprocess
import sys

import pytest
import torch

from evdata import stages

SCRIPT = """
import os, sys, torch
from evdata.tasks import team
from evdata.tasks.training import fit

with team.joined():
    torch.manual_seed(0)
    model, rank = torch.nn.Linear(4, 1), int(os.environ.get("RANK", 0))
    batches = [{"x": x[rank :: team.size()]} for x in torch.randn(20, 8, 4)]
    loss = lambda batch: ((model(batch["x"]) - batch["x"][:, :1]).square().mean(), {})
    fit(model, lambda taken: batches[taken:], 20, 0.05, loss)
    torch.save(model.weight, f"{sys.argv[1]}-{rank}.pt")
"""


def torchrun(*words):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = (
        f"--nproc-per-node 2 --master-addr 127.0.0.1 --local-addr 127.0.0.1 --master-port {port}"
    )
    words = [sys.executable, "-m", "torch.distributed.run", *flags.split(), *map(str, words)]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    run = subprocess.run(words, capture_output=True, text=True, env=environment, timeout=300)
    assert run.returncode == 0, run.stderr
    return run.stdout


def test_two_processes_take_the_same_steps_as_one(tmp_path, monkeypatch):
    (tmp_path / "fit.py").write_text(SCRIPT)
    torchrun(tmp_path / "fit.py", tmp_path / "two")
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "one")])
    exec(SCRIPT, {})
    one, first, second = (torch.load(tmp_path / f"{n}.pt") for n in ("one-0", "two-0", "two-1"))
    assert torch.equal(first, second)
    assert first.flatten().tolist() == pytest.approx(one.flatten().tolist(), abs=1e-5)


def test_a_team_writes_one_run_and_prints_one_document(flights, tmp_path):
    stages.split(flights, val="flight-42")
    options = {"labels": "truth.events", "steps": 3, "batch_size": 4, "crop": 64}
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    run = tmp_path / "run"
    printed = torchrun("-m", "evdata", "train", "drone", flights, "--out", run, "--json", *flags)
    assert json.loads(printed)["steps"] == 3
    assert sorted(path.name for path in run.iterdir()) == [
        "curves.csv",
        "model.onnx",
        "model.pt",
        "run.json",
    ]
    assert stages.train_drone(flights, out=run, **options).status == "unchanged"
