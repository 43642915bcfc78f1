import json

import pytest

import evdata
from evdata import stages
from tests.support import real

FILES = [
    "driving_evt3.raw",
    "sparklers_evt2.raw",
    "room_evt3.raw",
    "room_davis346.aedat4",
    "road_davis346.aedat4",
    "slider_depth.txt",
    "edge/evt2_wrap34.raw",
    "edge/evt3_odd_tail.raw",
    "edge/evt3_percent_first_no_end.raw",
]


@pytest.mark.parametrize("name", FILES)
def test_read_and_stored_events_equal_the_independent_truth(name, dataset):
    path, truth = real(f"events/{name}"), json.loads(real("events/truth.json").read_text())[name]
    events = evdata.read_events(path)
    stages.ingest(dataset, "take", path)
    recording = evdata.open(dataset)["take"]
    assert recording["events"].window(*recording["events"].span) == events
    found = {
        "size": list(events.size),
        "n": len(events),
        "t_first": events.t[0],
        "t_last": events.t[-1],
        "sum_t": sum(events.t.tolist()),
        "sum_x": events.x.sum(),
        "sum_y": events.y.sum(),
        "n_pos": events.p.sum(),
        "frames": len(recording.get("rgb", ())),
        "imu": len(recording.get("imu", ())),
        "triggers": len(recording.get("triggers", ())),
    }
    expected = {key: truth[key] for key in found if truth.get(key) is not None}
    assert {key: found[key] for key in expected} == expected


def test_the_rpg_folder_keeps_its_frames_on_the_events_clock(dataset):
    stages.ingest(dataset, "take", real("paired/monitor_davis240"))
    recording = evdata.open(dataset)["take"]
    assert (len(recording["rgb"]), recording["rgb"].times[0]) == (41, 54_239)
    assert recording["events"].size == (240, 180)
    assert recording.share_pixels("events", "rgb")
