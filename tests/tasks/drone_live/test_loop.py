"""A trained model labels, and sends what it disputes to review."""

import numpy as np
import pytest

import evdata
from evdata import EvdataError, stages
from evdata.core.labels import Labels
from evdata.review.choosing import candidates, choose
from evdata.review.stages import ReviewPush
from evdata.store.change import Change
from tests.support import raw_file
from tests.tasks.drone_live.square import SIDE, START_US, TOP, left_at, square_events

TIMES = START_US + 20_000 + 40_000 * np.arange(24)


def store_labels(dataset, kept=slice(None), shift=0, doubt=0):
    recording = evdata.open(dataset)["take"]
    boxes = evdata.make_boxes(
        t=TIMES, x=left_at(TIMES) + shift, y=TOP, w=SIDE, h=SIDE, track_id=1, doubt=doubt
    )
    layer = recording.labels.store("events", Labels.of("events", ["square"], boxes[kept], TIMES))
    recording.dataset.commit(Change({"take": {"labels/events": layer}}), "label")


def queue(dataset):
    """Each clip's number, in the order of sending, and whether it is disputed."""
    found = candidates(evdata.open(dataset)["take"], [], ReviewPush(dataset=dataset, frames=4))
    return [(found.index(each), each.disputed > 0) for each in choose(found, 6, 0, seed=0)]


def test_a_model_labels_a_recording_that_has_only_events(dataset, clip, model):
    stages.ingest(dataset, "take", [clip])
    options = {"detector": f"events:{model}", "classes": "uav=square"}
    stages.label_detect(dataset, **options)
    labels = evdata.open(dataset)["take"].labels["events"]
    assert (labels.classes, set(labels.boxes["track_id"]), len(labels.boxes)) == (("uav",), {1}, 30)
    np.testing.assert_allclose(labels.boxes["x"], left_at(labels.boxes["t"]), atol=1)
    assert stages.label_detect(dataset, **options).status == "unchanged"
    stages.label_detect(dataset, detector=f"events:{model}")
    assert list(evdata.open(dataset)["take"].labels) == ["events"]
    with pytest.raises(EvdataError, match="leave out --tiles"):
        stages.label_detect(dataset, tiles=2, **options)


def test_a_model_never_writes_the_labels_that_it_is_scored_against(filmed, model, tmp_path):
    stages.ingest(filmed, "held", [raw_file(tmp_path / "a.raw", square_events(0.5))])
    stages.split(filmed, val="held")
    stages.label_detect(filmed, detector=f"events:{model}")
    sets = {name: list(recording.labels) for name, recording in evdata.open(filmed).items()}
    assert sets == {"take": ["events"], "held": ["events.model"]}


def test_scoring_refuses_a_models_labels_unless_they_are_named(dataset, clip, model):
    stages.ingest(dataset, "take", [clip])
    stages.label_detect(dataset, detector=f"events:{model}")
    with pytest.raises(EvdataError, match="an event model wrote the labels of take"):
        stages.eval_drone(dataset, weights=model)
    assert stages.eval_drone(dataset, weights=model, labels="events")["map50"] > 0.95


def test_disputed_clips_go_first_and_the_labels_stay(filmed, model):
    clip = np.arange(24) // 4
    store_labels(filmed, kept=clip != 4, shift=np.where(clip == 2, 30, 0), doubt=clip == 0)
    before = evdata.open(filmed)["take"].fingerprint("labels/events")
    assert queue(filmed)[:2] == [(0, False), (1, False)]
    assert "events.model" in stages.label_detect(filmed, detector=f"events:{model}").summary
    assert evdata.open(filmed)["take"].fingerprint("labels/events") == before
    assert queue(filmed)[:4] == [(2, True), (4, True), (0, False), (1, False)]


def test_a_box_without_events_is_not_disputed(dataset, model, tmp_path):
    stages.ingest(dataset, "take", [raw_file(tmp_path / "a.raw", square_events(hidden=(0.2, 0.8)))])
    store_labels(dataset)
    stages.label_detect(dataset, detector=f"events:{model}")
    assert len(evdata.open(dataset)["take"].labels["events.model"].boxes) < 15
    assert not any(is_disputed for _, is_disputed in queue(dataset))
