"""`review status`."""

from collections import Counter

from evdata.review.board import Board
from evdata.review.connection import connect
from evdata.review.findings import findings
from evdata.review.stages import ReviewStatus
from evdata.review.verdicts import Verdicts, by_label_set, is_current
from evdata.store.change import Outcome
from evdata.store.dataset import Dataset


def status(dataset: Dataset, options: ReviewStatus) -> Outcome:
    recordings = dataset.select(options.recording, options.where)
    with connect(dataset, options.url, options.token) as studio:
        board = Board(studio, dataset)
        groups = by_label_set(recordings, board.sent())
    judged = [Verdicts(*group) for group in groups]
    clips = [c for recording, _, sent in groups for c in sent if is_current(recording, c.clip)]
    reviewers, lines = {}, []
    for reviewer, link in board.links.items():
        tasks = [task for clip in clips for task in clip.tasks if task.reviewer == reviewer]
        done, skipped = sum(bool(t.answers) for t in tasks), sum(t.is_skipped for t in tasks)
        name = reviewer or "anyone"
        reviewers[name] = {"clips": len(tasks), "done": done, "skipped": skipped, "link": link}
        note = f", {skipped} skipped" if skipped else ""
        lines.append(f"{name}: {done} of {len(tasks)} clips done{note}  {link}")
    authors = Counter(answer.author for clip in clips for answer in clip.answers)
    if authors:
        lines.append(f"answers: {', '.join(f'{n} by {author}' for author, n in authors.items())}")
    to_pull = sum(each.counts["answers"] for each in judged)
    if to_pull:
        lines.append(f"{to_pull} answers are new; commit them with `evdata review pull`")
    more_lines, more_facts = findings(judged)
    facts = {
        "url": studio.link,
        "clips": len(clips),
        "done": sum(bool(clip.answers) for clip in clips),
        "to_pull": to_pull,
        "reviewers": reviewers,
        "authors": dict(authors),
    }
    summary = "\n".join(lines + more_lines) or "no clips yet; send some with `evdata review push`"
    return Outcome(summary, facts | more_facts)
