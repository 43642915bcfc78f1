import numpy as np
import pytest

import evdata
from evdata import EvdataError, make_boxes, stages
from evdata.core.clock import Clock
from evdata.store.change import Change
from evdata.store.reviews import as_spans, intersect, subtract


def take(dataset):
    return evdata.open(dataset)["take"]


def test_written_boxes_read_back_at_once_and_after_reopening(pair):
    recording = take(pair)
    boxes = make_boxes(t=recording["rgb"].times[:3], x=[1, 2, 3], y=4, w=5, h=6, class_id=[0, 1, 0])
    recording.write_labels("rgb", boxes, ["drone", "bird"])
    for labels in (recording.labels["rgb"], take(pair).labels["rgb"]):
        assert labels.classes == ("drone", "bird")
        assert np.array_equal(labels.boxes, boxes)


@pytest.mark.parametrize("drift", [0, 150, -150])
def test_a_new_sync_leaves_labels_on_their_frames(pair, drift):
    stages.sync(pair, offset_us=5_000_000)
    take(pair).write_labels("rgb", make_boxes(t=take(pair)["rgb"].times[5:], x=1, y=1, w=5, h=5))
    clock = Clock(method="zncc", offset_us=5_123_456, drift_ppm=drift)
    evdata.open(pair).commit(Change({"take": {"clocks/rgb": clock}}), "test")
    assert take(pair).labels["rgb"].boxes["t"].tolist() == take(pair)["rgb"].times[5:].tolist()


def test_an_edit_outlives_labelling_again(pair):
    stages.label_detect(pair, classes="drone")
    times = take(pair)["rgb"].times
    take(pair).write_labels("rgb", make_boxes(t=times[4], x=99, y=9, w=9, h=9), times=times[4:5])
    take(pair).write_labels("rgb", make_boxes(t=[], x=0, y=0, w=0, h=0), times=times[7:8])
    stages.label_detect(pair, classes="drone", min_score=0.2)
    labels = take(pair).labels["rgb"]
    assert labels.at(times[4])["x"].tolist() == [99]
    assert labels.covers(times[7])
    assert [len(labels.at(t)) for t in times] == [1] * 7 + [0] + [1] * 17


def test_writing_back_fewer_boxes_deletes_the_rest(pair):
    stages.label_detect(pair)
    kept = take(pair).labels["rgb"].boxes[5:10]
    take(pair).write_labels("rgb", kept)
    assert np.array_equal(take(pair).labels["rgb"].boxes, kept)
    assert len(take(pair).labels["rgb"].times) == 25


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"w": 0}, "size above zero"),
        ({"x": np.nan}, "finite"),
        ({"class_id": 3}, "no name"),
        ({"t": 0.5}, "microseconds"),
        ({"t": 7}, "no frame"),
    ],
)
def test_impossible_boxes_are_refused(pair, fields, message):
    with pytest.raises(EvdataError, match=message):
        take(pair).write_labels("rgb", {"t": 0, "x": 1, "y": 1, "w": 5, "h": 5} | fields, ["drone"])
    assert evdata.open(pair).version == 1


def test_reviewed_labels_hold_takes_declared_empty_but_not_boxes_from_python(pair):
    times = 5_000_000 + 40_000 * np.arange(5)
    take(pair).write_labels("events", make_boxes(t=times, x=1, y=1, w=5, h=5))
    assert "reviewed" not in take(pair).labels
    take(pair).write_labels("events", take(pair).labels["events"].boxes[:0])
    labels = take(pair).labels
    assert list(labels) == ["events"]
    assert np.array_equal(labels["reviewed"].times, times)
    with pytest.raises(EvdataError, match="choose another name"):
        take(pair).write_labels("events", make_boxes(t=0, x=1, y=1, w=5, h=5), name="reviewed")


@pytest.mark.parametrize("seed", range(20))
def test_span_arithmetic_equals_that_of_sets(seed):
    random = np.random.default_rng(seed)
    starts = random.integers(0, 40, (2, seed % 6))
    a, b = (as_spans((t, t + random.integers(1, 9)) for t in row) for row in starts)

    def instants(spans):
        return {t for t0, t1 in spans for t in range(t0, t1)}

    assert instants(subtract(a, b)) == instants(a) - instants(b)
    assert instants(intersect(a, b)) == instants(a) & instants(b)


def test_an_instant_needs_a_sync_and_then_holds_all_streams(pair):
    with pytest.raises(EvdataError, match="not synced"):
        take(pair).at(5_400_000)
    stages.sync(pair, offset_us=5_000_000)
    stages.label_detect(pair)
    recording = take(pair)
    instant = recording.at(5_410_000, window_us=10_000)
    assert instant.events == recording["events"].window(5_405_000, 5_415_000)
    assert instant.frame_t == 5_400_000
    assert np.array_equal(instant.frame, recording["rgb"][10])
    assert instant.labels["rgb"]["x"].tolist() == [51]  # a quarter of the way from 50 to 54
    outside = recording.at(9_000_000)
    assert (outside.frame, outside.frame_t, outside.labels) == (None, None, {})


def test_a_small_edit_does_not_rewrite_the_earlier_ones(pair):
    recording, random = evdata.open(pair)["take"], np.random.default_rng(0)
    times, x = 5_000_000 + 1000 * np.arange(900), np.zeros(900)
    recording.write_labels("events", make_boxes(t=times, x=x, y=0, w=4, h=4), ["ball"])
    first = recording.record.edits["events"].part
    for number, size in enumerate([1, 1, 200, 100, 1, 1], 1):
        chosen = np.sort(random.choice(900, size, replace=False))
        x[chosen], boxes = number, make_boxes(t=times[chosen], x=number, y=0, w=4, h=4)
        recording.write_labels("events", boxes, ["bat"], times[chosen])
        assert first in recording.record.parts
    assert recording.record.edits["events"].part.count == 2
    labels = evdata.open(pair)["take"].labels["events"]
    assert np.array_equal(labels.boxes["x"], x)
    assert np.array_equal(np.array(labels.classes)[labels.boxes["class_id"]] == "bat", x > 0)
    assert "900 boxes on events (bat, ball)" in stages.info(pair).summary
    stages.gc(pair)
    stages.verify(pair)
