import numpy as np
import pytest

import evdata
from evdata import EvdataError, make_boxes, stages
from evdata.tasks.samples import Samples
from tests.support import random_events, raw_file


def add(dataset, name, seed, **meta):
    events = random_events(seed, 200, span_us=10_000_000)
    stages.ingest(dataset, name, raw_file(dataset.parent / f"{name}.raw", events), meta=meta)


def sides(dataset):
    return {name: recording.split for name, recording in evdata.open(dataset).items()}


def test_shares_are_met_and_later_recordings_move_nothing(dataset):
    for seed in range(10):
        add(dataset, f"r{seed}", seed)
    first = stages.split(dataset, test_share=0.1)
    assert [len(first[side]) for side in ("train", "val", "test")] == [7, 2, 1]
    before = sides(dataset)
    for seed in range(10, 20):
        add(dataset, f"r{seed}", seed)
    assert len(stages.split(dataset)["val"]) == 4
    assert sides(dataset).items() >= before.items()
    assert stages.split(dataset).status == "unchanged"
    with pytest.raises(EvdataError, match="never moves"):
        stages.split(dataset, val=first["train"][0])


def test_groups_stay_together_even_when_they_grow(dataset):
    for seed, day in enumerate(["mon", "mon", "tue", "tue", "wed"]):
        add(dataset, f"r{seed}", seed, day=day)
    stages.split(dataset, group_by="day", val="tue", test="r0")
    add(dataset, "late", 9, day="tue")
    stages.split(dataset, group_by="day")
    assert sides(dataset) == {
        "r0": "test",
        "r1": "test",
        "r2": "val",
        "r3": "val",
        "r4": "train",
        "late": "val",
    }


def test_one_recording_under_two_names_cannot_cross_splits(dataset):
    for name, seed in (("a", 1), ("copy", 1), ("b", 2)):
        add(dataset, name, seed)
    with pytest.raises(EvdataError, match="same data"):
        stages.split(dataset, val="a", test="copy")
    stages.split(dataset, val="a")
    assert sides(dataset) == {"a": "val", "copy": "val", "b": "train"}


def test_one_measured_flight_under_two_names_cannot_cross_splits(dataset, tmp_path):
    (tmp_path / "a.csv").write_text("t,x,y,z\n0.01,0,0,0.3\n0.02,0.05,0,0.31\n0.03,0.1,0,0.32\n")
    for name in ("a", "copy"):
        stages.ingest(dataset, name, [tmp_path / "a.csv"])
    with pytest.raises(EvdataError, match="same data"):
        stages.split(dataset, val="a", test="copy")


def test_a_lone_recording_is_split_in_time_with_a_gap(dataset):
    add(dataset, "only", 0)
    evdata.open(dataset)["only"].write_labels(
        "events", make_boxes(t=np.arange(100) * 100_000, x=0, y=0, w=5, h=5)
    )
    stages.split(dataset)
    train, val = (
        [s.t for s in Samples(evdata.open(dataset), side, "events")] for side in ("train", "val")
    )
    assert len(train) > 3 * len(val) > 45
    assert min(val) - max(train) > 900_000


def test_unlabelled_time_is_skipped_and_a_confirmed_empty_frame_is_a_negative(dataset):
    add(dataset, "only", 0)
    times = np.r_[0:30, 60:90] * 16_667
    boxes = make_boxes(t=np.delete(times, 10), x=0, y=0, w=5, h=5)
    recording = evdata.open(dataset)["only"]
    recording.write_labels("events", boxes, times=times)
    stages.split(dataset, val_share=0)
    samples = Samples(evdata.open(dataset), "train", "events")
    assert [(s.t, len(s.boxes)) for s in samples] == [
        (t, int(n != 10)) for n, t in enumerate(times)
    ]
    assert not recording.labels["events"].covers(750_000)
