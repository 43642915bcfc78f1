"""A real scheduler with two worker processes, on loopback."""

import json
import os
import signal
import threading
import time

import pytest

import evdata
from evdata import EvdataError, stages
from evdata.recipe.catalog import STAGES
from evdata.recipe.cluster import connected
from evdata.recipe.runner import run_stage
from tests.support import command, random_events, raw_file, square_frames, video_file

distributed = pytest.importorskip("distributed")

RECIPE = """
params: {out: null}
dataset: ${out}
steps:
  - simulate video: {recording: "{name}", video: "clips/{name}.mp4"}
  - label detect
  - label transfer
  - split
"""


@pytest.fixture(scope="module")
def client():
    loopback = {"dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            **loopback,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def address(client):
    return client.scheduler.address


@pytest.fixture
def recipe(client, tmp_path, monkeypatch):
    """Its paths are relative to a folder that is not the workers'."""
    monkeypatch.chdir(tmp_path)
    for n in range(4):
        frames = square_frames([(4 * i, 20 + 10 * n) for i in range(25)])
        video_file(tmp_path / "clips" / f"clip-{n}.mp4", frames)
    (tmp_path / "r.yaml").write_text(RECIPE)
    return "r.yaml"


def digests(location):
    assert stages.verify(location).status == "done"
    return {
        name: (
            [part.digest for part in recording.record.parts],
            recording.split,
            recording.record.provenance,
        )
        for name, recording in evdata.open(location).items()
    }


def test_a_cluster_gives_the_same_digests_also_when_a_worker_is_killed(
    client, address, recipe, tmp_path
):
    evdata.run(recipe, out="here")
    evdata.run(recipe, out="there", scheduler=address)
    assert digests("there") == digests("here")
    assert evdata.run(recipe, out="there", scheduler=address).status == "unchanged"

    pids, killed = client.run(os.getpid), []

    def kill_one_while_it_writes():
        deadline = time.monotonic() + 60
        while not (tmp_path / "killed/recordings").exists() and time.monotonic() < deadline:
            time.sleep(0.002)
        killed.append(next(pids[worker] for worker, tasks in client.processing().items() if tasks))
        os.kill(killed[0], signal.SIGKILL)

    killer = threading.Thread(target=kill_one_while_it_writes)
    killer.start()
    evdata.run(recipe, out="killed", scheduler=address)
    killer.join()
    assert killed[0] not in client.run(os.getpid).values()
    assert digests("killed") == digests("here")


def test_a_bad_recording_fails_alone(address, tmp_path):
    for seed in range(3):
        raw_file(tmp_path / f"{seed}.raw", random_events(seed))
    (tmp_path / "1.raw").write_bytes(bytes(range(256)))
    run = command(
        "ingest", "data", "{n}", "{n}.raw", "--scheduler", address, "--json", cwd=tmp_path
    )
    states = [each["status"] for each in json.loads(run.stdout)["recordings"].values()]
    assert (run.returncode, states) == (1, ["done", "failed", "done"])
    assert "unknown format" in run.stderr
    assert sorted(path.name for path in (tmp_path / "data/recordings").iterdir()) == ["0", "2"]
    assert command("check", tmp_path / "data", "--scheduler", address).stdout.endswith("2 ok\n")


def test_storage_that_workers_do_not_share_gets_no_commit(address, tmp_path):
    files = [raw_file(tmp_path / "a.raw", random_events(0))]
    stage, location = STAGES["ingest"], f"memory://{tmp_path.name}"
    options = stage.options.parse({"dataset": location, "recording": "a", "files": files})
    with connected(address) as cluster:
        assert "storage that the workers" in run_stage(stage, options, cluster).error
    with pytest.raises(EvdataError, match="no dataset"):
        evdata.open(location)


def test_an_address_that_is_none_gets_one_line(pair):
    run = command("sync", pair, "--scheduler", "nonsense://")
    assert (run.returncode, len(run.stderr.splitlines())) == (1, 1)
    assert "no Dask scheduler" in run.stderr
