"""Releases and datasets on S3, HTTP and the Hub, each a server on loopback."""

import multiprocessing
import os
import pickle

import numpy as np
import pytest

import evdata
from benchmarks.versions import contents, events_file, race
from evdata import EvdataError, stages
from evdata.store.storage import BULK_BYTES, storage_at
from tests.publish.servers import Files, serving
from tests.support import command, random_events, raw_file

HUB = "hf://datasets/lab/drones"


def everything(location):
    take = evdata.open(location)["take"]
    events = take["events"].window(0, 10**8)
    return pickle.dumps([events.t, events.x, take["rgb"][7], take.labels["events"].boxes])


@pytest.fixture(params=["folder", "memory", "s3"])
def storage(request, tmp_path):
    if request.param == "s3":
        return storage_at(f"{request.getfixturevalue('bucket')}/{tmp_path.name}")
    return storage_at(("memory://" if request.param == "memory" else "") + str(tmp_path / "root"))


def test_every_writable_storage_behaves_alike(storage):
    assert (storage.files(""), storage.names("a"), storage.exists("a/b")) == ({}, [], False)
    assert [storage.create("a/b", data) for data in (b"0123456789", b"other")] == [True, False]
    spans = [(0, None), (2, 5), (-3, None), (8, 99), (10, 20)]
    assert [storage.read("a/b", *s) for s in spans] == [b"0123456789", b"234", b"789", b"89", b""]

    def failing():
        yield bytes(BULK_BYTES + 1)
        raise EvdataError("damaged")

    with pytest.raises(EvdataError):
        storage.store("a/c/d", failing())
    assert not storage.exists("a/c/d")
    for blocks in ([bytes(BULK_BYTES), b"1"], [b"1", b"23"]):
        assert storage.store("a/c/d", blocks) == len(storage.read("a/c/d")) == len(b"".join(blocks))
    storage.create("ab/empty", b"")
    assert {key: file.size for key, file in storage.files("a").items()} == {"a/b": 10, "a/c/d": 3}
    assert storage.names("a") == ["b", "c"]
    for key in ("a/c", "a/b"):
        storage.remove(key)
    assert list(storage.files("")) == ["ab/empty"]
    with pytest.raises(FileNotFoundError):
        storage.read("a/b")


def test_racing_processes_lose_no_commit_on_s3(bucket, tmp_path):
    stages.ingest(f"{bucket}/race", "take", [events_file(tmp_path / "take.npy")])
    assert race(f"{bucket}/race", 3, 6) == 18


def test_a_dataset_on_s3_is_copied_to_and_cleaned(bucket, tagged):
    stages.copy(tagged, remote := f"{bucket}/working")
    assert contents(remote) == contents(tagged)
    stages.remove(remote, "take")
    assert stages.gc(remote, expire_days=0)["deleted"] == []
    assert len(stages.gc(remote, grace_hours=0)["deleted"]) == 4
    assert storage_at(remote).files("recordings") == {}


def _check_in_child(dataset, expected):
    assert len(dataset["take"]["events"].window(0, 10**8)) == expected


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_release_on_s3_streams_to_forked_workers_and_to_strangers(bucket, tagged, monkeypatch):
    stages.publish(tagged, release := "s3://public/drones")
    assert stages.publish(tagged, release).status == "unchanged"
    dataset = pickle.loads(pickle.dumps(evdata.open(f"{release}@v1")))
    child = multiprocessing.get_context("fork").Process(
        target=_check_in_child, args=(dataset, 3000)
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
    assert everything(f"{release}@v1") == everything(tagged)
    keys = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"
    stranger = {key: value for key, value in os.environ.items() if key not in keys}
    assert command("verify", f"{release}@v1", env=stranger).returncode == 0
    (line,) = command("log", f"{bucket}/race", env=stranger).stderr.splitlines()
    assert "check your credentials" in line


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_release_streams_over_http_and_then_from_the_cache(tagged, tmp_path, cache, has_ranges):
    stages.publish(tagged, tmp_path / "www" / "a release")
    with serving(Files(tmp_path / "www", has_ranges)) as site:
        url, site.busy = f"{site.url}/a release", 2
        assert everything(f"{url}@v1") == everything(tagged)
        site.requests.clear()
        assert everything(url) == everything(tagged)
        assert not [path for _, path, _ in site.requests if "/record" in path]
        for block in cache.rglob("*.block"):
            block.write_bytes(block.read_bytes()[:-1])
        assert everything(url) == everything(tagged)
        assert evdata.open(url).tags == ["v1"]
        stages.copy(url, tmp_path / "mine", "take")
        assert contents(str(tmp_path / "mine")) == contents(tagged)
        with pytest.raises(EvdataError, match="can only be read"):
            stages.remove(url, "take")
        next(tmp_path.glob("www/*/recordings/take/events/*/step/c.*")).write_bytes(b"damaged")
        with pytest.raises(EvdataError, match="is damaged"):
            stages.verify(url)


def test_the_cache_gives_any_range_and_keeps_to_its_limit(tmp_path, cache, monkeypatch):
    monkeypatch.setenv("EVDATA_CACHE_GB", "0.003")
    random, key = np.random.default_rng(0), "recordings/a/b/c/d/c.0"
    storage_at(str(tmp_path)).store(key, [data := random.bytes(5_500_000)])
    with serving(Files(tmp_path)) as site:
        storage = storage_at(site.url)
        for start, stop in np.sort(random.integers(0, 7_000_000, (12, 2))).tolist():
            assert storage.read(key, start, stop) == data[start:stop]
    assert 0 < sum(block.stat().st_size for block in cache.rglob("*.block")) <= 3e6


def test_a_hub_release_is_private_resumes_and_appears_at_once(hub, pair, tagged, monkeypatch):
    monkeypatch.setattr("evdata.publish.hub._BATCH_FILES", 20)
    hub.commits_allowed = 1
    with pytest.raises(EvdataError, match=r"rate limit.*resume"):
        stages.publish(tagged, HUB)
    with pytest.raises(EvdataError, match="no dataset"):
        evdata.open(HUB)
    hub.commits_allowed, total = (
        100,
        sum(len(p.files) for p in evdata.open(pair)["take"].record.parts),
    )
    assert 0 < stages.publish(tagged, HUB)["files"] < total
    assert hub.private
    assert hub.history[-1].keys() - hub.history[-2].keys() >= {
        "README.md",
        "tags/v1.json",
        "versions/00000001.json",
    }
    assert everything(f"{HUB}@v1") == everything(tagged)
    assert contents(HUB) == contents(tagged)
    assert {token for *_, token in hub.large_files.requests} == {None}

    commits = len(hub.history)
    assert stages.publish(tagged, HUB).status == "unchanged"
    stages.ingest(pair, "more", [raw_file(pair.parent / "more.raw", random_events(1))])
    stages.tag(pair, "v2")
    assert stages.publish(pair, HUB)["files"] == 7
    assert len(hub.history) == commits + 1
    assert evdata.open(HUB).history.tags() == {"v1": 1, "v2": 2}
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(PermissionError, match="hf auth login"):
        evdata.open(HUB)


def test_a_public_repository_takes_a_release_only_when_asked(hub, tagged, monkeypatch):
    hub.private = False
    with pytest.raises(EvdataError, match="is public; give --public"):
        stages.publish(tagged, HUB)
    assert len(hub.history) == 1
    stages.publish(tagged, HUB, public=True)
    monkeypatch.delenv("HF_TOKEN")
    assert everything(HUB) == everything(tagged)
