import json

import numpy as np
import pytest

import evdata
from evdata import EvdataError, make_boxes, stages
from evdata.core.boxes import corners
from tests.label.test_transfer import prepare
from tests.support import command, snapshot


def imported(pair, x=10):
    """A drone at the top left and a bird at the bottom right, in frames 1 to 5."""
    rows = [f"{n},1,{x},11,20,20,1,1,1\n{n},2,111,81,20,20,1,2,1\n" for n in range(1, 6)]
    (file := pair.parent / "two.txt").write_text("".join(rows))
    stages.label_import(pair, "take", file, on="rgb", names="drone,bird")


@pytest.fixture
def labelled(pair):
    """With the labels transferred, and a person's bird in frame 20."""
    prepare(pair, [(1, 1, 1, 1, 5, 5)])
    imported(pair)
    recording = evdata.open(pair)["take"]
    t = recording["rgb"].times[20]
    recording.write_labels("rgb", make_boxes(t=t, x=120, y=90, w=9, h=9, class_id=1), times=[t])
    stages.label_transfer(pair, tighten=False)
    return pair


def counts(dataset, name):
    labels = evdata.open(dataset)["take"].labels[name]
    names, numbers = np.unique(
        [labels.classes[i] for i in labels.boxes["class_id"]], return_counts=True
    )
    return dict(zip(names.tolist(), numbers.tolist(), strict=True))


@pytest.mark.parametrize(
    ("fixes", "expected"),
    [
        ([("rename", "bird", "crow")], {"crow": 6, "drone": 5}),
        ([("rename", "bird", "drone")], {"drone": 11}),
        ([("drop", "bird")], {"drone": 5}),
        ([("drop", "bird"), ("drop", "drone")], {}),
        (
            [("rename", "bird", "x"), ("rename", "drone", "bird"), ("rename", "x", "drone")],
            {"bird": 5, "drone": 6},
        ),
    ],
)
def test_a_class_fix_reaches_every_layer_and_outlives_recomputing(labelled, fixes, expected):
    for word, *names in fixes:
        getattr(stages, f"label_{word}")(labelled, *names)
    assert counts(labelled, "rgb") == counts(labelled, "events") == expected
    assert stages.label_transfer(labelled, tighten=False).status == "unchanged"
    imported(labelled, x=12)
    assert stages.label_transfer(labelled, max_gap_ms=200, tighten=False).status == "done"
    assert counts(labelled, "rgb") == counts(labelled, "events") == expected


def test_a_mask_is_for_one_cameras_pixels_and_can_be_taken_back(labelled):
    finished = command("label", "mask", labelled, "100,70,60,50", "--json")
    assert json.loads(finished.stdout)["boxes"] == 6
    assert counts(labelled, "rgb") == {"drone": 5}
    assert evdata.open(labelled)["take"].labels.stale("events") == ["labels/rgb"]
    assert stages.label_mask(labelled, (100, 70, 60, 50)).status == "unchanged"
    imported(labelled, x=12)
    assert counts(labelled, "rgb") == {"drone": 5}
    stages.label_unfix(labelled)
    imported(labelled, x=12)
    assert counts(labelled, "rgb") == {"bird": 5, "drone": 5}


def test_a_take_declared_empty_stays_empty_and_counts_as_labelled(pair):
    stages.label_empty(pair, "take")
    assert stages.label_empty(pair, "take").status == "unchanged"
    prepare(pair, [(2, 1, 10, 20, 30, 40)])
    stages.label_transfer(pair)
    for labels in evdata.open(pair)["take"].labels.values():
        assert len(labels.boxes) == 0
        assert len(labels.times) >= 25
        assert labels.covers(np.arange(5_020_000, 5_970_000, 10_000)).all()


def test_a_stretch_can_be_declared_empty(labelled):
    stages.label_empty(labelled, "take", start_s=0.07, end_s=0.5)
    recording = evdata.open(labelled)["take"]
    for labels in recording.labels.values():
        assert np.unique(labels.boxes["t"]).tolist() == recording["rgb"].times[[0, 1, 20]].tolist()
        assert corners(labels.boxes)[-1] == pytest.approx([120, 90, 129, 99], abs=0.01)
    assert recording.labels.stale("events") == []


@pytest.mark.parametrize(
    ("word", "arguments", "options", "message"),
    [
        ("rename", ("brid", "crow"), {}, "did you mean 'bird'"),
        ("rename", ("bird", " "), {}, "new is"),
        ("drop", ("bird",), {"labels": "event"}, "did you mean 'events'"),
        ("mask", ("1,2,3",), {}, "X,Y,W,H"),
        ("mask", ("500,0,10,10",), {}, "160x120"),
        ("mask", ("0,0,10,10",), {"on": "rbg"}, "did you mean 'rgb'"),
        ("empty", (), {}, "name the recordings"),
        ("empty", ("take",), {"start_s": 5}, "nothing at that time"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(labelled, word, arguments, options, message):
    before = snapshot(labelled)
    with pytest.raises(EvdataError, match=message):
        getattr(stages, f"label_{word}")(labelled, *arguments, **options)
    assert snapshot(labelled) == before
