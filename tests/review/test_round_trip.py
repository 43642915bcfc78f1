"""Push and pull, on a real Label Studio."""

import io
import json
import shutil

import av
import httpx
import numpy as np
import pytest

import evdata
from evdata import EvdataError, stages
from evdata.core.boxes import Origin, corners
from evdata.core.clock import Clock
from evdata.review.studio import Studio
from evdata.store.change import Change
from evdata.store.records import Block
from evdata.tasks.samples import Samples
from tests.review.scene import (
    FRAMES,
    OFFSET_US,
    SIDE,
    TIMES_MS,
    auto_label,
    drawn,
    keyframe,
    left_edge,
    record,
    shifted,
    take,
)
from tests.support import command


def push(owner, dataset, **options):
    return owner.tasks(stages.review_push(dataset, **options)["links"]["anyone"])


def download(owner, path):
    headers = {"Authorization": f"Token {owner.token}"}
    answer = httpx.get(owner.url + path, headers=headers, trust_env=False, timeout=120)
    with av.open(io.BytesIO(answer.raise_for_status().content)) as video:
        codec = video.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        return [frame.to_ndarray(format="gray") for frame in video.decode(video=0)]


@pytest.mark.parametrize("stream", ["events", "rgb"])
def test_tracks_return_to_their_pixels_and_their_own_times(tmp_path, owner, stream):
    dataset = record(tmp_path)
    sent = auto_label(dataset, stream)
    for task in push(owner, dataset, labels=stream, frames=15):
        assert len(task["predictions"][0]["result"][0]["value"]["sequence"]) == 2
        owner.submit(task)
    assert stages.review_pull(dataset)["accepted"] == 2
    boxes = take(dataset).labels[stream].boxes
    assert boxes["t"].tolist() == (OFFSET_US + 1000 * TIMES_MS).tolist()
    assert np.abs(corners(boxes) - corners(sent)).max() < 0.01
    assert set(boxes[["track_id", "origin"]].tolist()) == {(7, Origin.REVIEWED)}
    assert stages.review_pull(dataset).status == "unchanged"


@pytest.mark.parametrize(("codec", "with_rgb"), [("libx265", True), (None, False)])
def test_both_videos_are_playable_and_show_the_clips_instants(tmp_path, owner, codec, with_rgb):
    dataset = record(tmp_path, codec, with_rgb)
    auto_label(dataset)
    task = push(owner, dataset, frames=15)[1]
    events, other = (download(owner, task["data"][key]) for key in ("video", "companion"))
    assert len(events) == len(other) == 15
    for frame, picture, beside in zip(range(15, 30), events, other, strict=True):
        assert np.flatnonzero(picture[232] > 128)[0] / 4 == pytest.approx(left_edge(frame), abs=0.5)
        if with_rgb:
            found = np.flatnonzero(beside[232] < 100)[0] / 4
            assert found == pytest.approx(left_edge(frame), abs=0.5)


def test_drawn_tracks_keep_their_gaps_and_turned_boxes_become_hulls(owner, labelled):
    (task,) = push(owner, labelled)
    keys = [(1, 10, True), (5, 50, False), (9, 20, True), (12, 80, False)]
    track = drawn(*(keyframe(n, x, 10.25, 8, 6, enabled) for n, x, enabled in keys))
    turned = drawn(keyframe(30, 60, 40, 20, 10, False, rotation=90), label="bird")
    owner.submit(task, [track, turned])
    stages.review_pull(labelled)
    labels = take(labelled).labels["events"]
    frames = np.searchsorted(labels.times, labels.boxes["t"]) + 1
    assert frames.tolist() == [1, 2, 3, 4, 5, 9, 10, 11, 12, 30]
    assert labels.boxes["x"][:-1] == pytest.approx([10, 20, 30, 40, 50, 20, 40, 60, 80], abs=0.01)
    assert corners(labels.boxes)[-1] == pytest.approx([50, 40, 60, 60], abs=0.01)
    assert labels.boxes["track_id"].tolist() == [8] * 9 + [9]
    assert labels.classes[labels.boxes["class_id"][-1]] == "bird"


def test_an_edit_and_its_author_outlive_new_labels_and_a_new_sync(owner, labelled):
    person = owner.invite()
    first, second, _ = push(owner, labelled, frames=10)
    person.submit(first, shifted(first["predictions"][0]["result"], 20))
    person.submit(second, [])
    assert stages.review_pull(labelled)["empty"] == 1
    before = take(labelled).labels["reviewed"]
    assert before.boxes["y"] == pytest.approx([70] * 10, abs=0.5)
    clock = Clock(method="given", offset_us=OFFSET_US + 9_000, drift_ppm=80)
    entries = {"clocks/rgb": clock, "split": (Block(split="train"),)}
    evdata.open(labelled).commit(Change({"take 1": entries}), "sync and split")
    again = auto_label(labelled, seed=1)

    labels = take(labelled).labels
    assert np.array_equal(labels["events"].boxes, np.concatenate([before.boxes, again[20:]]))
    assert {review.author for review in labels.review_log("events").reviews} == {person.email}
    samples = Samples(evdata.open(labelled), "train", "reviewed")
    assert [len(samples[n].boxes) for n in range(len(samples))] == [1] * 10 + [0] * 10


def test_the_most_doubtful_go_first_and_never_twice(owner, labelled):
    auto_label(labelled, doubt=np.repeat([0.1, 0.9, 0.0, 0.5, 0.2], 6))
    tasks = push(owner, labelled, frames=6, clips=2)
    assert [task["data"]["doubt"] for task in tasks] == pytest.approx([5.4, 3])
    assert stages.review_push(labelled, frames=6, clips=2).status == "unchanged"
    owner.submit(tasks[0])
    moved = shutil.move(labelled, labelled.with_name("moved"))
    stages.review_pull(moved)
    assert [t["data"]["doubt"] for t in push(owner, moved, frames=6, clips=2)][2:] == [1.2]
    tasks = push(owner, moved, frames=4)
    instants = [t for task in tasks for t in task["meta"]["evdata"]["times"]]
    assert sorted(instants) == take(moved)["rgb"].times.tolist()


def test_a_random_sample_estimates_the_rest(owner, labelled):
    tasks = push(owner, labelled, frames=6, clips=1, sample=2)
    assert stages.review_push(labelled, frames=6, clips=1, sample=2)["pushed"] == 0
    for task, result in zip(tasks, ([], None, []), strict=True):
        owner.submit(task, result)
    quality = stages.review_pull(labelled)["quality"]["events"]
    assert quality["clips"] == 2
    assert (quality["precision"]["value"], quality["recall"]["value"]) == (0.5, 1)
    auto_label(labelled, seed=1)
    assert stages.review_status(labelled)["quality"] == {}


def test_a_team_shares_clips_and_a_disagreement_is_listed_then_reopened(owner, labelled):
    links = stages.review_push(labelled, frames=10, reviewers="a,b,c", copies=2)["links"]
    a, b, c = (owner.tasks(links[name]) for name in "abc")
    assert [len(a), len(b), len(c)] == [2, 2, 2]
    assert a[0]["data"] == b[0]["data"]
    owner.submit(a[0])
    stages.review_pull(labelled)
    owner.submit(b[0], [])
    owner.submit(c[0], [], was_cancelled=True)

    status = json.loads(command("review", "status", labelled, "--json").stdout)
    progress = [(each["done"], each["skipped"]) for each in status["reviewers"].values()]
    assert progress == [(1, 0), (1, 0), (0, 1)]
    (found,) = stages.review_pull(labelled)["disagreements"]
    assert (found["kept"], found["others"], [found]) == ("a", ["b"], status["disagreements"])
    assert len(take(labelled).labels["events"].boxes) == FRAMES
    assert "reviewed" not in take(labelled).labels

    stages.review_reopen(labelled, "take 1", start_s=0.1, end_s=0.11)
    (task,) = push(owner, labelled, clips=0)
    assert task["meta"]["evdata"]["times"] == a[0]["meta"]["evdata"]["times"]
    owner.submit(task, [drawn(keyframe(1, 5, 5, SIDE, SIDE))])
    assert stages.review_pull(labelled)["disagreements"] == []
    assert take(labelled).labels["reviewed"].boxes["x"] == pytest.approx([5] * 10)


def test_a_token_that_lapses_during_a_push_costs_nothing(owner, labelled, monkeypatch):
    person, upload, uploads, renewed = owner.invite(), Studio.upload, [], {}

    def upload_then_lapse(studio, project, video):
        uploads.append(upload(studio, project, video))
        if len(uploads) == 3:
            renewed.update(person.call("POST", "current-user/reset-token/"))
        return uploads[-1]

    monkeypatch.setattr(Studio, "upload", upload_then_lapse)
    with pytest.raises(EvdataError, match="refused the token") as refusal:
        stages.review_push(labelled, frames=10, url=owner.url, token=person.token)
    assert person.token not in str(refusal.value)
    tasks = push(owner, labelled, frames=10, url=owner.url, token=renewed["token"])
    assert len(tasks) == len({task["data"]["title"] for task in tasks}) == 3
    assert len(uploads) == 6


def test_names_stay_text_and_new_classes_join_the_page(owner, labelled):
    push(owner, labelled, frames=15, clips=1)
    odd = '<a> & "b" {c}\'s'
    auto_label(labelled, classes=[odd])
    owner.submit(push(owner, labelled, frames=15)[1])
    stages.review_pull(labelled)
    labels = take(labelled).labels["reviewed"]
    assert {labels.classes[n] for n in labels.boxes["class_id"]} == {odd}


def test_what_cannot_be_reviewed_is_named(tmp_path, owner):
    dataset = record(tmp_path)
    with pytest.raises(EvdataError, match=r"no labels 'events'.*label detect"):
        stages.review_push(dataset)
    auto_label(dataset, classes=["$video"])
    with pytest.raises(EvdataError, match="cannot show the class"):
        stages.review_push(dataset)
    with pytest.raises(EvdataError, match="--copies 2 needs"):
        stages.review_push(dataset, copies=2)
    assert stages.review_status(dataset)["clips"] == 0
