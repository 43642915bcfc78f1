"""Decides which answers go into the labels. `pull` commits the result, and `status` previews it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import TypedDict

import numpy as np

from evdata.core.boxes import NO_TRACK, sort_boxes
from evdata.core.errors import FormatError
from evdata.core.labels import Labels
from evdata.core.model import digest
from evdata.review import keyframes
from evdata.review.agreement import agree, tally
from evdata.review.board import Answer, SentClip
from evdata.review.clips import Clip, between, edits_digest, place
from evdata.store.labelled import standing_fixes
from evdata.store.recording import Recording
from evdata.store.records import Review, ReviewState
from evdata.store.reviews import as_spans, is_reopened

OTHER_EDIT = "an edit made after the push"


class Disagreement(TypedDict):
    recording: str
    labels: str
    start_s: float
    end_s: float
    kept: str
    others: list[str]
    links: list[str]


def is_current(recording: Recording, clip: Clip) -> bool:
    """Whether answers to a clip still count."""
    return (
        clip.labels in recording.labels
        and recording.fingerprint(f"streams/{clip.stream}") == clip.content
        and not is_reopened(recording.labels.review_log(clip.labels), clip.span, clip.round)
    )


def by_label_set(
    recordings: Iterable[Recording], sent: Iterable[SentClip]
) -> list[tuple[Recording, str, list[SentClip]]]:
    by_name = {recording.name: recording for recording in recordings}
    groups = defaultdict(list)
    for each in sent:
        if each.clip.recording in by_name:
            groups[each.clip.recording, each.clip.labels].append(each)
    return [(by_name[name], labels, clips) for (name, labels), clips in sorted(groups.items())]


class Verdicts:
    """The answers for one label set.

    A clip's first answer is accepted, and only its author can change it. One that differs from it
    is a disagreement until they agree, somebody is preferred, or the clip is reopened.
    """

    def __init__(
        self, recording: Recording, name: str, sent: list[SentClip], prefer: str | None = None
    ) -> None:
        self.recording, self.name, self._prefer = recording, name, prefer
        self.counts: Counter[str] = Counter()
        self.disagreements: list[Disagreement] = []
        self.problems: list[str] = []
        self._edits = recording.labels.own_edits(name)
        self._accepted: dict[str, Labels] = {}
        log = recording.labels.review_log(name)
        self._reviews: dict[str, dict[str, Review]] = defaultdict(dict)
        for review in log.reviews:
            self._reviews[review.clip][review.author] = review
        for each in sent:
            if is_current(recording, each.clip):
                self._judge(each.clip, each.answers)
            else:
                known = self._reviews[each.clip.key]
                self.counts["outdated"] += any(a.author not in known for a in each.answers)
        reviews = tuple(review for clip in self._reviews.values() for review in clip.values())
        self.counts["accepted"] = len(self._accepted)
        self.counts["empty"] = sum(not len(each.boxes) for each in self._accepted.values())
        self.log = log.model_copy(update={"reviews": reviews})

    def edits(self) -> Labels | None:
        """The set's edits with the newly accepted answers, if there are any."""
        if not self._accepted:
            return None
        current, accepted = self._current, self._accepted.values()
        named = (name for labels in (current, *accepted) for name in labels.classes)
        classes = tuple(dict.fromkeys(named))
        pieces = []
        last_track = max(
            int(each.boxes["track_id"].max(initial=0)) for each in (current, *accepted)
        )
        for labels in accepted:
            pieces.append(boxes := labels.with_classes(classes).boxes)
            is_drawn = boxes["track_id"] < NO_TRACK
            drawn, numbers = np.unique(-boxes["track_id"][is_drawn], return_inverse=True)
            boxes["track_id"][is_drawn] = last_track + 1 + numbers
            last_track += len(drawn)
        new = Labels(
            current.stream,
            classes,
            sort_boxes(np.concatenate(pieces)),
            np.unique(np.concatenate([labels.times for labels in accepted])),
            as_spans(labels.spans[0] for labels in accepted),
        )
        return self._edits.overlaid(new) if self._edits else new

    @cached_property
    def _current(self) -> Labels:
        return self.recording.labels.own(self.name)

    def _judge(self, clip: Clip, answers: list[Answer]) -> None:
        known, given = self._reviews[clip.key], self._readable(clip, answers)
        for withdrawn in known.keys() - {answer.author for answer in answers}:
            if known[withdrawn].state != "accepted":
                del known[withdrawn]
        if not given:
            self._list_disagreement(clip, answers)
            return
        changed = [
            author
            for author, (answer, _) in given.items()
            if author not in known or known[author].result != digest(answer.result)
        ]
        self.counts["answers"] += len(changed)
        holder = _holder(known)
        leader = holder.author if holder else next(iter(given))
        in_place = between(self._current, clip.span)
        if leader in changed:
            expected = holder.edits if holder else clip.edits
            is_free = edits_digest(self._edits, clip.span) == expected
            if is_free or agree(in_place, given[leader][1]):
                self._accept(clip, *given[leader])
                changed = [author for author in given if author != leader]
        holder = _holder(known)
        if holder and holder.author in given and holder.author not in changed:
            in_place = given[holder.author][1]
        for author in changed:
            self._note(clip, *given[author], in_place)
        if self._prefer in known and any(r.state == "disputed" for r in known.values()):
            self._settle(clip, self._prefer, given)
        self._list_disagreement(clip, answers)

    def _settle(self, clip: Clip, winner: str, given: dict[str, tuple[Answer, Labels]]) -> None:
        known = self._reviews[clip.key]
        if known[winner].state != "accepted" and winner not in given:
            return
        for author, review in known.items():
            if author != winner and (review.state != "agrees" or known[winner].state != "accepted"):
                known[author] = review.model_copy(update={"state": "overruled"})
        if known[winner].state != "accepted":
            self._accept(clip, *given[winner])
        self.counts["settled"] += 1

    def _accept(self, clip: Clip, answer: Answer, labels: Labels) -> None:
        self._accepted[clip.key] = labels
        self._reviews[clip.key][answer.author] = _review(clip, answer, labels, "accepted")

    def _note(self, clip: Clip, answer: Answer, labels: Labels, in_place: Labels) -> None:
        state: ReviewState = "agrees" if agree(in_place, labels) else "disputed"
        self._reviews[clip.key][answer.author] = _review(clip, answer, labels, state)

    def _readable(self, clip: Clip, answers: list[Answer]) -> dict[str, tuple[Answer, Labels]]:
        given = {}
        for answer in answers:
            try:
                labels = keyframes.answered(clip, answer.result, answer.link)
            except FormatError as error:
                self.problems.append(f"{answer.author}: {error}")
                continue
            # Otherwise a class that was renamed or dropped since the push would come back.
            for fix in standing_fixes(self.recording).values():
                is_new = digest(fix) not in clip.fixes
                if is_new and fix.concerns(self.recording, self.name, clip.stream):
                    labels = fix.applied(labels)
            given[answer.author] = answer, labels
        return given

    def _list_disagreement(self, clip: Clip, answers: list[Answer]) -> None:
        known = self._reviews[clip.key]
        if others := [author for author, review in known.items() if review.state == "disputed"]:
            start, end = place(self.recording, clip.stream, clip.span)
            holder = _holder(known)
            self.disagreements.append(
                Disagreement(
                    recording=clip.recording,
                    labels=clip.labels,
                    start_s=start,
                    end_s=end,
                    kept=holder.author if holder else OTHER_EDIT,
                    others=others,
                    links=list(dict.fromkeys(answer.link for answer in answers)),
                )
            )


def _holder(reviews: dict[str, Review]) -> Review | None:
    return next((review for review in reviews.values() if review.state == "accepted"), None)


def _review(clip: Clip, answer: Answer, labels: Labels, state: ReviewState) -> Review:
    return Review(
        clip=clip.key,
        span=clip.span,
        round=clip.round,
        author=answer.author,
        time=answer.time,
        state=state,
        result=digest(answer.result),
        edits=edits_digest(labels, clip.span) if state == "accepted" else None,
        sample=tally(clip, labels) if state == "accepted" else None,
    )
