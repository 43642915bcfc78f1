"""Which answers go into the labels. These need no server."""

import pytest

import evdata
from evdata import EvdataError, make_boxes, stages
from evdata.review.board import Answer, SentClip, Task
from evdata.review.choosing import candidates, cut
from evdata.review.keyframes import regions
from evdata.review.pull import committing
from evdata.review.stages import ReviewPush
from evdata.review.verdicts import OTHER_EDIT, Verdicts
from tests.review.scene import drawn, keyframe, shifted, take


def clips_of(dataset):
    found = candidates(take(dataset), [], ReviewPush(dataset=dataset, frames=10))
    return cut(evdata.open(dataset), found, None)


def pull(dataset, clip, prefer=None, **answers):
    """Each author's answer is a result, or how many pixels they moved the track down."""
    results = (r if isinstance(r, list) else shifted(regions(clip), r) for r in answers.values())
    given = [Answer(*pair, "link") for pair in zip(answers, "123", results, strict=False)]
    recording = take(dataset)
    sent = SentClip(clip, [Task(1, "", given, False, True)])
    verdicts = Verdicts(recording, "events", [sent], prefer)
    if change := committing([verdicts]):
        recording.dataset.commit(change, "pull")
    return verdicts


def state(dataset):
    """The first box's top edge, whether it counts as reviewed, and each author's standing."""
    labels = take(dataset).labels
    standings = {review.author: review.state for review in labels.review_log("events").reviews}
    return round(float(labels["events"].boxes["y"][0])), "reviewed" in labels, standings


def test_the_first_answer_stays_until_somebody_is_preferred(labelled):
    clip = clips_of(labelled)[0]
    (found,) = pull(labelled, clip, a=10, b=20, c=11).disagreements
    assert (found["kept"], found["others"]) == ("a", ["b"])
    assert state(labelled) == (60, False, {"a": "accepted", "b": "disputed", "c": "agrees"})
    assert not pull(labelled, clip, "b", a=10, b=20, c=11).disagreements
    version = evdata.open(labelled).version
    assert not pull(labelled, clip, a=10, b=20, c=11).disagreements
    assert state(labelled) == (70, True, {"a": "overruled", "b": "accepted", "c": "overruled"})
    assert evdata.open(labelled).version == version


@pytest.mark.parametrize(
    ("later", "top"), [({"a": 20, "b": 20}, 70), ({"a": 10, "b": 10}, 60), ({"a": 10}, 60)]
)
def test_a_disagreement_ends_when_one_side_gives_way(labelled, later, top):
    clip = clips_of(labelled)[0]
    pull(labelled, clip, a=10, b=20)
    assert not pull(labelled, clip, **later).disagreements
    assert state(labelled)[:2] == (top, True)


def test_rewriting_another_persons_answer_is_a_disagreement(labelled):
    clip = clips_of(labelled)[0]
    pull(labelled, clip, a=10)
    assert pull(labelled, clip, b=20).disagreements
    assert not pull(labelled, clip, "a", b=20).disagreements
    assert state(labelled) == (60, True, {"a": "accepted", "b": "overruled"})


@pytest.mark.parametrize("was_pulled", [False, True])
def test_an_edit_from_python_after_the_push_is_not_overwritten(labelled, was_pulled):
    clip = clips_of(labelled)[0]
    if was_pulled:
        pull(labelled, clip, a=10)
    box = make_boxes(t=clip.times[0], x=1, y=3, w=5, h=5)
    take(labelled).write_labels("events", box, times=box["t"])
    for _ in range(2):
        assert pull(labelled, clip, a=20).disagreements[0]["kept"] == OTHER_EDIT
        assert state(labelled)[0] == 3
    pull(labelled, clip, "a", a=20)
    assert state(labelled) == (70, True, {"a": "accepted"})


def test_a_box_with_no_class_is_reported_and_nothing_is_lost(labelled):
    clip = clips_of(labelled)[0]
    (problem,) = pull(labelled, clip, a=[drawn(keyframe(1, 5, 5, 9, 9), label=None)]).problems
    assert "no class" in problem
    assert state(labelled) == (50, False, {})


def test_a_reopened_clip_keeps_its_boxes_and_ignores_late_answers(labelled):
    with pytest.raises(EvdataError, match="nothing in that stretch"):
        stages.review_reopen(labelled, "take 1")
    first, second, _ = clips_of(labelled)
    pull(labelled, first, a=10)
    pull(labelled, second, a=10)
    before = take(labelled).labels.fingerprint("reviewed")
    assert stages.review_reopen(labelled, "take 1", end_s=0.1).status == "done"
    assert stages.review_reopen(labelled, "take 1", end_s=0.1).status == "unchanged"
    assert pull(labelled, first, a=10, b=30).counts["outdated"] == 1
    labels = take(labelled).labels
    assert labels["reviewed"].times.tolist() == list(second.times)
    assert labels.fingerprint("reviewed") != before
    again = clips_of(labelled)[0]
    assert again.times == first.times
    assert again.boxes["y"] == pytest.approx([60] * 10, abs=0.5)


def test_a_class_renamed_after_the_push_does_not_come_back(labelled):
    clip = clips_of(labelled)[0]
    stages.label_rename(labelled, old="drone", new="quad")
    pull(labelled, clip, a=10)
    labels = take(labelled).labels["reviewed"]
    assert "drone" not in labels.classes
    assert [labels.classes[n] for n in labels.boxes["class_id"]] == ["quad"] * 10
