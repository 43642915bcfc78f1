import json

import numpy as np
import pytest

import evdata
from evdata import stages
from tests.support import real

FILES = [
    "room_evt21_legacy.raw",
    "room_ecf.hdf5",
    "ncars.dat",
    "nmnist.bin",
    "edge/dat_wrap32.dat",
    "edge/evt21_little.raw",
    "disk_davis240.aedat",
    "box_dvs128.aedat",
    "object.es",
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


def as_stored(name, events):
    """The truth sums each file's own bits, before the picture is made upright."""
    x, y, p = events.x, events.y, events.p
    if name.endswith(".aedat"):
        x = events.size[0] - 1 - x
    if name.endswith((".aedat", ".es")):
        y = events.size[1] - 1 - y
    return x, y, 1 - p if "dvs128" in name else p


@pytest.mark.filterwarnings("ignore:.*odd_tail.raw is partial")
@pytest.mark.parametrize("name", FILES)
def test_read_and_stored_events_equal_the_independent_truth(name, dataset):
    path, truth = real(f"events/{name}"), json.loads(real("events/truth.json").read_text())[name]
    events = evdata.read_events(path)
    stages.ingest(dataset, "take", path)
    recording = evdata.open(dataset)["take"]
    assert recording["events"].window(*recording["events"].span) == events
    x, y, p = as_stored(name, events)
    found = {
        "size": list(events.size),
        "n": len(events),
        "t_first": events.t[0],
        "t_last": events.t[-1],
        "sum_t": sum(events.t.tolist()),
        "sum_x": x.sum(),
        "sum_y": y.sum(),
        "n_pos": p.sum(),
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


def test_a_dark_box_darkens_what_it_moves_onto():
    """The DVS128's polarity bit is documented one way round, and read by jAER the other."""
    events = evdata.read_events(real("events/box_dvs128.aedat"))[100_000:109_000]
    travel = np.sign(events.y[-1000:].mean() - events.y[:1000].mean())
    assert travel * (events.y[events.p == 0].mean() - events.y[events.p == 1].mean()) > 5
