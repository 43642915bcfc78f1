"""`review pull`."""

from collections import Counter
from typing import Any

from evdata.core.errors import not_found
from evdata.review.board import Board
from evdata.review.connection import connect
from evdata.review.findings import findings
from evdata.review.stages import ReviewPull
from evdata.review.verdicts import Verdicts, by_label_set
from evdata.store.change import Change, Outcome
from evdata.store.dataset import Dataset


def pull(dataset: Dataset, options: ReviewPull) -> Outcome:
    recordings = dataset.select(options.recording, options.where)
    with connect(dataset, options.url, options.token) as studio:
        sent = Board(studio, dataset).sent()
    judged = [Verdicts(*group, options.prefer) for group in by_label_set(recordings, sent)]
    authors = sorted({review.author for each in judged for review in each.log.reviews})
    if options.prefer is not None and options.prefer not in authors:
        raise not_found("author", options.prefer, authors)
    change = committing(judged)
    counts = sum((each.counts for each in judged), Counter[str]())
    facts = {key: counts[key] for key in ("answers", "accepted", "empty", "settled", "outdated")}
    summary = "pulled {answers} new answers: {accepted} clips committed, {empty} of them empty"
    lines = [summary.format(**facts) if counts["answers"] or change else "no new answers"]
    if counts["settled"]:
        lines.append(f"settled {counts['settled']} disagreements for {options.prefer}")
    more_lines, more_facts = findings(judged)
    return Outcome("\n".join(lines + more_lines), facts | more_facts, change, unchanged=not change)


def committing(judged: list[Verdicts]) -> Change | None:
    entries: dict[str, dict[str, Any]] = {}
    for each in judged:
        labels, name = each.recording.labels, each.name
        if each.log != labels.review_log(name):
            changed = entries.setdefault(each.recording.name, {})
            changed[f"reviews/{name}"] = each.log
            if edits := each.edits():
                changed[f"edits/{name}"] = labels.store_own(name, edits)
                # Whichever stage wrote the edits before is no longer their only source.
                changed[f"provenance/edits/{name}"] = None
    return Change(entries) if entries else None
