import errno
import json
import multiprocessing
import os

import pytest

import evdata
from evdata import EvdataError, stages
from evdata.store.change import Change


def set_meta(dataset, key, value):
    return dataset.commit(Change({"take": {f"meta/{key}": value}}), f"set {key}")


def test_a_tag_keeps_its_version_and_never_moves(pair):
    stages.tag(pair, "v1")
    set_meta(evdata.open(pair), "day", "tue")
    assert evdata.open(f"{pair}@v1")["take"].meta == evdata.open(f"{pair}@1")["take"].meta == {}
    with pytest.raises(EvdataError, match="never move"):
        stages.tag(pair, "v1")
    with pytest.raises(EvdataError, match="fixed version"):
        set_meta(evdata.open(f"{pair}@v1"), "day", "wed")
    assert [stages.tag(pair)["tag"], stages.tag(pair).status] == ["v2", "unchanged"]
    log = [(v["version"], v["message"], v["tags"]) for v in stages.log(pair)["versions"]]
    assert log == [(2, "set day", ["v2"]), (1, "ingest: take", ["v1"])]


def test_an_at_sign_in_a_folders_name_is_no_tag(pair):
    moved = pair.rename(pair.with_name("lab@home"))
    stages.tag(moved, "v1")
    assert evdata.open(moved).pin is None
    assert list(evdata.open(f"{moved}@v1")) == ["take"]


def test_commits_merge_unless_they_set_one_entry_differently(pair):
    first, second, third = (evdata.open(pair) for _ in range(3))
    set_meta(first, "day", "tue")
    set_meta(second, "light", "low")
    with pytest.raises(EvdataError, match="another writer changed meta/day"):
        set_meta(third, "day", "wed")
    assert not set_meta(third, "day", "tue")
    assert evdata.open(pair)["take"].meta == {"day": "tue", "light": "low"}


def commit_many(arguments):
    location, worker = arguments
    for number in range(15):
        set_meta(evdata.open(location), f"{worker}-{number}", "x")


def test_racing_processes_lose_no_commit(pair):
    with multiprocessing.get_context("spawn").Pool(4) as pool:
        pool.map(commit_many, [(pair, worker) for worker in range(4)], chunksize=1)
    dataset = evdata.open(pair)
    assert (dataset.version, len(dataset["take"].meta)) == (61, 60)


def test_a_later_format_is_refused_by_name(pair):
    root = pair / "versions" / "00000001.json"
    root.write_text(json.dumps(json.loads(root.read_text()) | {"format": 2, "new": 1}))
    with pytest.raises(EvdataError, match="upgrade evdata"):
        evdata.open(pair)


def test_an_edited_record_is_noticed(pair):
    record = max((pair / "records").iterdir(), key=lambda path: path.stat().st_size)
    record.write_text(record.read_text().replace('"count":25', '"count":24'))
    with pytest.raises(EvdataError, match="is damaged"):
        evdata.open(pair)["take"]


@pytest.mark.parametrize("code", [errno.EPERM, errno.ENOTSUP], ids=["Linux", "macOS"])
def test_a_drive_without_links_takes_commits_and_never_replaces_one(pair, monkeypatch, code):
    def link(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "link", link)
    first, second = evdata.open(pair), evdata.open(pair)
    first.commit(Change({"take": {"meta/day": "tue"}}), "first")
    assert second.history.advance(second.root, "second") is None
    assert evdata.open(pair)["take"].meta == {"day": "tue"}
