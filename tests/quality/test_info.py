import evdata
from evdata import stages
from evdata.core.clock import Clock
from evdata.store.change import Change
from tests.support import real


def test_info_agrees_on_a_file_and_on_its_stored_stream(pair, tmp_path):
    events = evdata.read_events(tmp_path / "take.raw")
    expected = {"size": (160, 120), "count": 3000, "t_first": events.t[0], "t_last": events.t[-1]}
    for facts in (stages.info(tmp_path / "take.raw"), stages.info(pair)["recordings"]["take"]):
        assert facts["streams"]["events"].items() >= expected.items()


def test_columns_line_up_under_a_long_name(pair, tmp_path):
    stages.ingest(pair, "take", [f"the-left-event-camera={tmp_path / 'take.raw'}"])
    lines = [line for line in stages.info(pair).summary.splitlines() if "160x120" in line]
    assert (len(lines), len({line.index("160x120") for line in lines})) == (3, 1)


def test_a_hosts_clock_is_no_sync(pair):
    evdata.open(pair).commit(Change({"take": {"clocks/rgb": Clock(method="host")}}), "guess")
    assert "roughly aligned, but not synced" in stages.info(pair).summary


def test_a_files_own_rig_is_shown_before_and_after_ingest(dataset):
    stages.ingest(dataset, "take", [file := real("depth/realsense.bag")])
    for path in (file, dataset):
        assert "own rig: rgb (radtan), depth (radtan)" in stages.info(path).summary
